package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// idlePause lets a queue store the last job's acknowledgement and come to rest.
	idlePause      = 5 * time.Millisecond
	idleQueueCount = 10
)

func (b *bench) queueLatency(ctx context.Context) ([]row, error) {
	r := row{title: "From Enqueue to the handler when idle, median", peer: "JetStream work queue with sync", unit: "µs", goal: atMost(0.83)}
	return b.compareAtRest(ctx, r, func(ctx context.Context, s spec) (figure float64, err error) {
		err = b.withQueue(ctx, s, func(q jobQueue) error {
			figure, err = b.timeToHandler(ctx, q, s.Size)
			return err
		})
		return figure, err
	})
}

func (b *bench) idleQueues(ctx context.Context) ([]row, error) {
	r := row{title: "CPU of ten idle queues", peer: "JetStream, ten idle consumers", unit: "µs/s", goal: atMost(0.5)}
	return b.compareAtRest(ctx, r, func(ctx context.Context, s spec) (figure float64, err error) {
		err = b.inNewDir(s, func(s spec) error {
			s.Partitions = idleQueueCount
			used, err := runChild(ctx, job{Task: taskIdleQueues, Spec: s, Length: 4 * b.duration})
			figure = used.Figure
			return err
		})
		return figure, err
	})
}

// compareAtRest fills in a row against JetStream, at the smallest size.
func (b *bench) compareAtRest(ctx context.Context, r row, measure func(context.Context, spec) (float64, error)) ([]row, error) {
	r.size = slices.Min(b.sizes)
	enter := func(kind string) *side {
		s := queueSpec(kind, r.size, plainJobs)
		return &side{spec: s, run: func(ctx context.Context) (float64, error) { return measure(ctx, s) }}
	}
	us, them := enter(kindRillog), enter(kindJetStream)
	if err := b.interleave(ctx, r.title, us, them); err != nil {
		return nil, err
	}
	r.ours, r.theirs = us.figures, them.figures
	return []row{r}, nil
}

func (b *bench) timeToHandler(ctx context.Context, q jobQueue, size int) (float64, error) {
	sent, started := newTally(size), make(chan time.Time, 1)
	c := startWorkers(ctx, q, sent, func() {
		select {
		case started <- time.Now():
		default: // a job that runs twice, which finish reports
		}
	})
	defer c.stop()
	latency, err := b.timeToArrival(ctx, q, sent, started, c.ended)
	return latency, errors.Join(err, c.finish())
}

// measureIdleQueues reports the CPU time of this process while workers wait on each of several queues.
func measureIdleQueues(ctx context.Context, j job, tell func(report) error) error {
	return j.Spec.with(ctx, func(st store) error {
		var pools []*workerPool
		for i := range j.Spec.Partitions {
			q, err := nthQueue(ctx, st, i, j.Spec)
			if err != nil {
				return err
			}
			c := startWorkers(ctx, q, newTally(j.Spec.Size), nil)
			defer c.stop()
			pools = append(pools, c)
			// One job shows that the workers are in place.
			p := c.sent.generator()
			err = q.send(ctx, p.next())
			if p.commit(); err != nil {
				return err
			}
			if err := c.catchUp(); err != nil {
				return err
			}
		}
		runtime.GC()
		time.Sleep(j.Length)
		before, err := ownCPUTime()
		time.Sleep(j.Length)
		after, errAfter := ownCPUTime()
		for _, c := range pools {
			err = errors.Join(err, c.finish())
		}
		if err = errors.Join(err, errAfter); err != nil {
			return err
		}
		return tell(report{Figure: 1e6 * (after - before).Seconds() / j.Length.Seconds()})
	})
}

// nthQueue opens a queue on the server of another, with which it ends.
func nthQueue(ctx context.Context, st store, n int, s spec) (jobQueue, error) {
	if j, ok := st.(*jetStreamQueue); ok {
		own := *j.jetStreamStore
		own.streams = own.streams[n : n+1]
		return own.queue(ctx)
	}
	if n == 0 {
		return st.(jobQueue), nil
	}
	return queueOnConn(ctx, st.(*rillogQueue).conn, fmt.Sprint(topic, n), s)
}

func ownCPUTime() (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used)
	return time.Duration(used.Nano()), err
}
