package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/backoff"
	"github.com/rillog/rillog/internal/chans"
)

const (
	// queueCapacity bounds the events that wait. Past it, their senders wait.
	queueCapacity = 256
	// retryInterval is the time between tries of a failed step, and the longest pause.
	retryInterval = time.Second
)

var retryBackoff = backoff.Exponential{First: 10 * time.Millisecond, Max: retryInterval}

// Engine is one broker's controller. It holds the broker's session with the
// coordinator, and makes the cluster's decisions while it is the active one.
// It is safe for concurrent use. Its methods but Close are wiring, and may change.
type Engine struct {
	coord coordinator.Coordinator
	cfg   Config

	// mu orders Attach and Close. host is set before attached is closed.
	mu       sync.Mutex
	host     Host
	attached chan none

	queue chan queued
	// lifetime ends at Close, and membership also at Leave.
	lifetime, membership context.Context
	stop                 context.CancelFunc
	endMembership        context.CancelCauseFunc
	running              sync.WaitGroup
	stopped              chan none
	// failures holds the first error that should end a wait to be ready.
	failures chan error
	// leaving passes the last session from its goroutine to Close.
	leaving chan coordinator.Session

	// endedSessions counts the coordinator sessions that have ended. Raising it voids the events in the queue.
	endedSessions atomic.Int64
	// quit ends the latest session.
	quit atomic.Pointer[context.CancelCauseFunc]
	// isActive is for other goroutines. It is set once a term has begun.
	isActive atomic.Bool

	// The rest belongs to the event loop.

	// cluster follows every update from the coordinator, also between terms, so
	// that a standby which gets every update has nothing to load when it wins.
	cluster          *cluster
	active           *activeController // nil unless this broker is the active controller
	clusterSession   int64             // endedSessions when cluster and active were built
	lastEnd          error             // why the last term ended
	timings          timings
	retry, rebalance *time.Timer
	tokenExpiry      *time.Timer
}

// queued is an event that waits.
type queued struct {
	event
	at time.Time
	// endedSessions is the engine's count when the event was queued.
	endedSessions int64
}

// runEventLoop takes turns between all the events that wait and one slice of the
// active controller's backlog, so that neither starves the other.
func (e *Engine) runEventLoop() {
	defer e.retry.Stop()
	defer e.rebalance.Stop()
	defer e.tokenExpiry.Stop()
	always := make(chan none)
	close(always)
	for e.lifetime.Err() == nil {
		var backlog chan none
		if e.active != nil && e.active.hasBacklog() {
			backlog = always
		}
		select {
		case next := <-e.queue:
			e.handle(next)
		case <-e.retry.C:
			e.handle(e.newQueued(retryDue{}))
		case <-e.rebalance.C:
			e.handle(e.newQueued(rebalanceDue{}))
		case <-e.tokenExpiry.C:
			e.handle(e.newQueued(tokenExpiryDue{}))
		case <-backlog:
			for waiting := len(e.queue); waiting > 0 && e.lifetime.Err() == nil; waiting-- {
				e.handle(<-e.queue)
			}
			e.handle(e.newQueued(backlogDue{}))
		case <-e.lifetime.Done():
		}
	}
	e.stepDown(rillog.ErrClosed)
}

func (e *Engine) newQueued(ev event) queued { return queued{ev, time.Now(), e.endedSessions.Load()} }

// handle runs one event, unless its session has ended, and then sends brokers and callers what came of it.
func (e *Engine) handle(q queued) {
	sessions := e.endedSessions.Load()
	if e.clusterSession != sessions {
		e.clusterSession = sessions
		e.forgetCluster(coordinator.ErrSessionExpired)
	}
	if q.endedSessions != sessions {
		if req, ok := q.event.(refusable); ok {
			req.refuse(notController(coordinator.ErrSessionExpired))
		}
		return
	}
	began := time.Now()
	q.handle(e)
	if e.active != nil {
		e.active.finalizeLevel()
	}
	if ac := e.active; ac != nil && ac.mustResign != nil {
		e.resign(ac.mustResign)
	} else if ac != nil {
		ac.dispatchUpdates()
		ac.wakeWaiters()
	}
	e.timings.record(q.name(), began.Sub(q.at), time.Since(began))
}

func (e *Engine) takeOver(term coordinator.Term) {
	e.stepDown(coordinator.ErrFenced)
	e.active = newActiveController(e, term)
	err := e.active.begin()
	if err == nil {
		e.isActive.Store(true)
		e.cfg.Logger.Info("became the controller", "epoch", term.Epoch(), "topics", len(e.cluster.topics))
		return
	}
	if !isFenced(e.active.mustResign) {
		e.failReady(fmt.Errorf("take over as controller: %w", err))
		// A lone broker is elected again at once, and would spin on the same failure.
		chans.Sleep(e.lifetime, retryInterval)
	}
	e.resign(err)
}

// forgetCluster drops the state that was read in the last session.
func (e *Engine) forgetCluster(cause error) {
	e.cluster = newCluster(e.cfg.TopicDefaults)
	e.stepDown(cause)
}

// resign makes way for a term that starts from what is really stored.
func (e *Engine) resign(cause error) {
	term := e.active.term
	e.stepDown(cause)
	if err := term.Resign(e.lifetime); err != nil && e.lifetime.Err() == nil && !errors.Is(err, coordinator.ErrFenced) {
		e.cfg.Logger.Error("controller could not resign", "epoch", term.Epoch(), "error", err)
	}
}

func (e *Engine) stepDown(cause error) {
	if e.active == nil {
		return
	}
	if e.lifetime.Err() == nil {
		e.cfg.Logger.Warn("no longer the controller", "epoch", e.active.term.Epoch(), "cause", cause)
	}
	e.isActive.Store(false)
	e.active.end(cause)
	e.active, e.lastEnd = nil, cause
	e.retry.Stop()
	e.rebalance.Stop()
	e.tokenExpiry.Stop()
	if e.lifetime.Err() == nil {
		e.cluster = e.cluster.asObserved()
		e.cluster.resetPhases()
	}
}

// failReady makes Ready return err, unless an earlier error is waiting. The engine goes on.
func (e *Engine) failReady(err error) {
	select {
	case e.failures <- err:
	default:
	}
}

// enqueue reports false if ctx or the engine ended first.
func (e *Engine) enqueue(ctx context.Context, ev event) bool {
	if ctx.Err() != nil || e.lifetime.Err() != nil {
		return false
	}
	select {
	case e.queue <- e.newQueued(ev):
		return true
	case <-ctx.Done():
	case <-e.lifetime.Done():
	}
	return false
}

// await reports false if ctx or the engine ended first.
func (e *Engine) await(ctx context.Context, s *signal) bool {
	select {
	case <-s.done:
		return true
	case <-ctx.Done():
	case <-e.lifetime.Done():
	}
	return false
}

// interruption says why enqueue or await gave up.
func (e *Engine) interruption(ctx context.Context) error {
	return cmp.Or(ctx.Err(), rillog.ErrClosed)
}
