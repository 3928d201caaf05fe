package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/chans"
)

// worker is one call of Work. One goroutine polls the queue, and others run the handlers.
type worker struct {
	*handle
	cfg   WorkConfig
	kinds map[string]*KindHandler
	// onlyKind is nil if there are several.
	onlyKind *KindHandler
	// polls has a link to itself, since they wait in the broker.
	polls, calls *caller
	// values is the parent of the handlers' contexts, and never ends.
	values context.Context
	// polling ends when the worker gives up on the queue.
	polling     context.Context
	stopPolling context.CancelFunc
	wakes       sync.WaitGroup
	// quiet gets a signal when the last run has been settled.
	quiet chan struct{}

	mu sync.Mutex
	session
	// runs has those whose outcomes are not settled.
	runs map[*run]struct{}
	// busy counts the handlers that have not returned, and stuck those of them that were given up.
	busy, stuck int
	stopping    bool
	// lost counts the jobs of a session that was found to have ended while it was stopping.
	lost int
	// ready has the runs that no goroutine has taken, and called says that one is on its way.
	ready  []*run
	called bool
	// idle counts the goroutines that wait for hasReady. Their stacks have grown, which a new one's must do again.
	idle     int
	hasReady sync.Cond
	// patrol gives up handlers. It is set for patrolAt, unless that is zero.
	patrol   *time.Timer
	patrolAt time.Time
}

func newWorker(ctx context.Context, h *handle, calls *caller, cfg WorkConfig, kinds map[string]*KindHandler) *worker {
	w := &worker{
		handle: h, cfg: cfg, kinds: kinds, calls: calls, polls: calls.callerOn(calls.client.Dedicated(cfg.SessionTimeout)),
		values: context.WithoutCancel(ctx), quiet: make(chan struct{}, 1), session: newSession(), runs: map[*run]struct{}{},
	}
	for _, h := range kinds {
		if len(kinds) == 1 {
			w.onlyKind = h
		}
	}
	w.hasReady.L = &w.mu
	w.polling, w.stopPolling = context.WithCancel(w.values)
	w.patrol = time.AfterFunc(forever, w.giveUpOverdue)
	return w
}

// work returns once open has ended and the handlers have too, or after a failure.
func (w *worker) work(open context.Context) error {
	defer w.polls.client.Close()
	defer w.patrol.Stop()
	defer w.wakes.Wait()
	defer w.stopPolling()
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = w.pollUntilLeft()
	}()
	select {
	case <-open.Done():
	case <-ended:
	}

	w.update(func() {
		w.stopping, w.idle = true, 0
		w.hasReady.Broadcast()
	})
	grace := time.NewTimer(w.cfg.Grace)
	defer grace.Stop()
	for failed := ended; w.hasRuns(); {
		select {
		case <-w.quiet:
			continue
		case <-grace.C:
		case <-failed:
			failed = nil
		}
		w.update(w.interruptAll)
	}

	patience := flushTimeout
	if w.unrecorded() == 0 {
		patience = min(patience, w.cfg.SessionTimeout)
	}
	defer time.AfterFunc(patience, w.stopPolling).Stop()
	<-ended
	if n := w.unrecorded(); n > 0 && (err == nil || errors.Is(err, context.Canceled)) {
		err = fmt.Errorf("%w: the outcomes of %d jobs were not recorded, so those jobs will run again", rillog.ErrTimeout, n)
	} else if errors.Is(err, context.Canceled) {
		err = nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stuck > 0 {
		return errors.Join(err, fmt.Errorf("%d handlers ignored the end of their contexts, and are still running", w.stuck))
	}
	return err
}

func (w *worker) hasRuns() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.runs) > 0
}

func (w *worker) unrecorded() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.outcomes) + w.lost
}

// update makes a change with mu held, and then ends the poll that waits, so that the next can tell the queue.
func (w *worker) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change(); len(w.runs) == 0 && w.stopping {
		chans.Nudge(w.quiet)
	}
	if w.waiting {
		w.waiting = false
		id, serial := w.id, w.serial
		w.wakes.Go(func() { w.calls.wake(w.polling, id, serial) })
	}
}

// describe is the worker as its session stores it.
func (w *worker) describe() protocol.Worker {
	host := w.calls.conn.Dialer().Host()
	about := protocol.Worker{TimeoutMillis: w.cfg.SessionTimeout.Milliseconds(), MaxCrashes: w.cfg.MaxCrashes, Broker: host.Broker, Run: host.Run}
	for name, h := range w.kinds {
		about.Kinds = append(about.Kinds, protocol.Kind{Name: name, MaxAttempts: h.cfg.MaxAttempts})
	}
	return about
}
