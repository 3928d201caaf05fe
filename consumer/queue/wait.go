package queue

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/chans"
)

// watchWait is how long one request waits in the broker.
const watchWait = 10 * time.Second

var errForgotten = fmt.Errorf("%w: the job finished, and was forgotten before it could be read; SetHistory keeps jobs for longer", ErrNotFound)

// Wait returns the newest job with an id once it is done, dead or cancelled. It rides through changes of leader until ctx ends.
//
// It fails with [ErrNotFound] for an unknown job, and for one that finishes and leaves the [History] before Wait has read it.
func (a *Admin) Wait(ctx context.Context, id string) (info Info, err error) {
	err = a.visit(fmt.Sprintf("wait for job %.255q", id), func(c *caller) error {
		j, err := c.get(ctx, id)
		if err == nil && !j.State.Finished() {
			c.waits.CompareAndSwap(nil, &watcher{calls: c, id: rand.Int64(), waiters: map[int64]*waiters{}})
			j, err = c.waits.Load().await(ctx, j.Seq)
		}
		if err == nil && j.ID() != id { // the queue was deleted and made again
			err = ErrNotFound
		}
		if err == nil {
			info = infoOf(j)
		}
		return err
	})
	return info, err
}

// watcher serves any number of Waits with one request at a time, on a link of its own. Its goroutine runs only while there are any.
type watcher struct {
	calls *caller
	id    int64

	mu      sync.Mutex
	waiters map[int64]*waiters
	serial  int64
	// waiting says that a request may be waiting in the broker, and has not been woken.
	waiting bool
	// stop is nil, or ends the goroutine that is in charge. Running counts those that have not returned.
	stop    context.CancelFunc
	running sync.WaitGroup
}

// waiters are those of one job.
type waiters struct {
	count int
	done  chan struct{}
	job   *protocol.Job
	err   error
}

func (w *watcher) await(ctx context.Context, seq int64) (*protocol.Job, error) {
	w.mu.Lock()
	if err := w.calls.client.Err(); err != nil {
		w.mu.Unlock()
		return nil, err
	}
	these, wake, serial := w.waiters[seq], false, w.serial
	if these == nil {
		if len(w.waiters) == protocol.MaxWatched {
			w.mu.Unlock()
			return nil, fmt.Errorf("%w: %d jobs are being waited for already", rillog.ErrPolicyViolation, protocol.MaxWatched)
		}
		these, wake, w.waiting = &waiters{done: make(chan struct{})}, w.waiting, false
		w.waiters[seq] = these
	}
	if these.count++; w.stop == nil {
		var life context.Context
		life, w.stop = context.WithCancel(context.WithoutCancel(ctx))
		w.running.Go(func() { w.run(life) })
	}
	w.mu.Unlock()

	if wake {
		w.calls.wake(ctx, w.id, serial)
	}
	if err := chans.Await(ctx, these.done); err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		if these.count--; these.count == 0 && w.waiters[seq] == these {
			w.finish(seq, nil, err)
		}
		return nil, err
	}
	return these.job, these.err
}

// finish needs mu.
func (w *watcher) finish(seq int64, j *protocol.Job, err error) {
	these := w.waiters[seq]
	if these == nil {
		return
	}
	these.job, these.err = j, err
	close(these.done)
	if delete(w.waiters, seq); len(w.waiters) == 0 {
		w.stop()
		w.stop, w.waiting = nil, false
	}
}

func (w *watcher) run(ctx context.Context) {
	polls := w.calls.callerOn(w.calls.client.Dedicated(watchWait))
	defer polls.client.Close()
	for failures := 0; ; {
		w.mu.Lock()
		if ctx.Err() != nil {
			w.mu.Unlock()
			return
		}
		w.serial, w.waiting = w.serial+1, true
		req := &protocol.Request{Op: protocol.OpWatch, Caller: w.id, Serial: w.serial, WaitMillis: watchWait.Milliseconds(), Seqs: slices.Sorted(maps.Keys(w.waiters))}
		w.mu.Unlock()

		resp, _, err := polls.attempt(ctx, req)
		if failures++; err == nil {
			failures = 0
		} else if mayPass(err) {
			retryBackoff.Sleep(ctx, failures-1)
			continue
		}
		w.hand(ctx, resp, err)
	}
}

// hand gives the waiters what a request brought.
func (w *watcher) hand(ctx context.Context, resp *protocol.Response, err error) {
	var jobs []protocol.Job
	if err == nil {
		jobs, err = decodeJobs(resp.Jobs)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	w.waiting = false
	for i := range jobs {
		w.finish(jobs[i].Seq, &jobs[i], nil)
	}
	for _, seq := range resp.Missing {
		w.finish(seq, nil, errForgotten)
	}
	for seq := range w.waiters {
		if err == nil {
			break
		}
		w.finish(seq, nil, err)
	}
}

// awaitIdle follows the closing of the client, after which no goroutine starts.
func (w *watcher) awaitIdle() {
	w.mu.Lock()
	for seq := range w.waiters {
		w.finish(seq, nil, rillog.ErrClosed)
	}
	w.mu.Unlock()
	w.running.Wait()
}
