package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const queueWorkers = 64

// jobQueue is Rillog's queue or a peer's. Its send enqueues.
type jobQueue interface {
	store
	// work runs handle on queueWorkers workers until ctx ends, and returns once every acknowledgement is stored.
	work(ctx context.Context, handle func(value []byte)) error
}

// backlogQueue is a queue that can be filled in bulk.
type backlogQueue interface {
	jobQueue
	bulkStore
	// first runs a job, and returns when it started. It leaves nearly all the others.
	first(ctx context.Context) (time.Time, error)
}

// openRiver is nil without the build tag river, which spares other builds River and its databases.
var openRiver func(context.Context, spec) (store, error)

func queueSpec(kind string, size int, jobs jobShape) spec {
	return spec{Kind: kind, Size: size, Partitions: 1, Jobs: jobs}
}

func openQueue(ctx context.Context, s spec) (store, error) {
	switch s.Kind {
	case kindRillog:
		return openRillogQueue(ctx, s)
	case kindJetStream:
		return openJetStreamQueue(ctx, s)
	default:
		return openRiver(ctx, s)
	}
}

// withQueue opens a new queue for as long as f runs.
func (b *bench) withQueue(ctx context.Context, s spec, f func(jobQueue) error) error {
	return b.inNewDir(s, func(s spec) error {
		return s.with(ctx, func(st store) error {
			if c, ok := st.(*clusterStore); ok {
				st = c.store
			}
			return f(st.(jobQueue))
		})
	})
}

// workerPool works a queue, and sums up the jobs that ran.
type workerPool struct {
	sent       *tally
	count, sum atomic.Uint64
	cancel     context.CancelFunc
	ended      chan struct{}
	err        error
}

// startWorkers calls onJob, if there is one, as each job starts.
func startWorkers(ctx context.Context, q jobQueue, sent *tally, onJob func()) *workerPool {
	c := &workerPool{sent: sent, ended: make(chan struct{})}
	ctx, c.cancel = context.WithCancel(ctx)
	go func() {
		defer close(c.ended)
		c.err = q.work(ctx, func(value []byte) {
			if onJob != nil {
				onJob()
			}
			if len(value) == len(sent.pattern) && bytes.Equal(value[stampBytes:], sent.pattern[stampBytes:]) {
				c.sum.Add(scramble(stampOf(value)))
			}
			c.count.Add(1)
		})
	}()
	return c
}

func (c *workerPool) stop() {
	c.cancel()
	<-c.ended
}

func (c *workerPool) catchUp() error {
	for deadline := time.Now().Add(waitTimeout); c.count.Load() < c.sent.count.Load(); {
		select {
		case <-c.ended:
			return errors.Join(errors.New("the workers stopped early"), c.err)
		case now := <-time.After(time.Millisecond):
			if now.After(deadline) {
				return fmt.Errorf("only %d of %d jobs ran", c.count.Load(), c.sent.count.Load())
			}
		}
	}
	return nil
}

// finish wants each job to have run once, byte for byte.
func (c *workerPool) finish() error {
	if err := c.catchUp(); err != nil {
		return err
	}
	if c.stop(); c.count.Load() != c.sent.count.Load() || c.sum.Load() != c.sent.sum.Load() {
		return fmt.Errorf("the %d jobs that ran are not the %d enqueued", c.count.Load(), c.sent.count.Load())
	}
	return c.err
}
