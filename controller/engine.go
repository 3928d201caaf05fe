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
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/chans"
)

const (
	// queueCapacity bounds the events that wait. Past it, their senders wait.
	queueCapacity = 256
	// retryInterval is the time between tries of a failed step, and the longest pause.
	retryInterval = time.Second
	firstPause    = 10 * time.Millisecond
)

// engine runs on every broker, and is the controller while it has a reign.
type engine struct {
	host  metadata.Candidate
	queue chan queued
	// life ends at Close.
	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	stopped chan none
	// failures holds the first error that should end a wait to be ready.
	failures chan error
	// leaving passes the last session from its goroutine to Close.
	leaving chan coordinator.Session

	// sessions counts those that have ended. Raising it clears the queue.
	sessions atomic.Int64
	// quit ends the latest session.
	quit atomic.Pointer[context.CancelCauseFunc]

	// The rest belongs to the goroutine that drains the queue.

	// cluster follows all that the coordinator tells, also between reigns, so
	// that a standby which is told everything has nothing to load when it wins.
	cluster          *cluster
	reign            *reign
	session          int64 // the count of sessions that cluster and reign belong to
	lastEnd          error // why the last reign ended
	timings          timings
	retry, rebalance *time.Timer
}

// queued is an event that waits.
type queued struct {
	event
	at time.Time
	// sessions is the engine's count when the event was queued.
	sessions int64
}

// drain takes turns between all the events that wait and one slice of the
// reign's backlog, so that neither starves the other.
func (e *engine) drain() {
	defer e.retry.Stop()
	defer e.rebalance.Stop()
	always := make(chan none)
	close(always)
	for e.life.Err() == nil {
		var backlog chan none
		if e.reign != nil && e.reign.hasBacklog() {
			backlog = always
		}
		select {
		case next := <-e.queue:
			e.handle(next)
		case <-e.retry.C:
			e.handle(e.stamp(retryDue{}))
		case <-e.rebalance.C:
			e.handle(e.stamp(rebalanceDue{}))
		case <-backlog:
			for waiting := len(e.queue); waiting > 0 && e.life.Err() == nil; waiting-- {
				e.handle(<-e.queue)
			}
			e.handle(e.stamp(backlogDue{}))
		case <-e.life.Done():
		}
	}
	e.stepDown(rillog.ErrClosed)
}

func (e *engine) stamp(ev event) queued { return queued{ev, time.Now(), e.sessions.Load()} }

func (e *engine) handle(q queued) {
	sessions := e.sessions.Load()
	if e.session != sessions {
		e.session = sessions
		e.forget(coordinator.ErrSessionExpired)
	}
	if q.sessions != sessions {
		if r, ok := q.event.(refusable); ok {
			r.refuse(notController(coordinator.ErrSessionExpired))
		}
		return
	}
	began := time.Now()
	q.handle(e)
	if e.reign != nil {
		e.reign.finalizeLevel()
	}
	if r := e.reign; r != nil && r.over != nil {
		e.resign(r.over)
	} else if r != nil {
		r.dispatch()
		r.wakeWaiters()
	}
	e.timings.record(q.name(), began.Sub(q.at), time.Since(began))
}

func (e *engine) takeOver(term coordinator.Term) {
	e.stepDown(coordinator.ErrFenced)
	e.reign = newReign(e, term)
	err := e.reign.begin()
	if err == nil {
		e.host.Logger.Info("became the controller", "epoch", term.Epoch(), "topics", len(e.cluster.topics))
		return
	}
	if !overtaken(e.reign.over) {
		e.fail(fmt.Errorf("take over as controller: %w", err))
		// A lone broker is elected again at once, and would spin on the same failure.
		chans.Sleep(e.life, retryInterval)
	}
	e.resign(err)
}

// forget drops all that the session told.
func (e *engine) forget(cause error) {
	e.cluster = newCluster(e.host.TopicDefaults)
	e.stepDown(cause)
}

// resign makes way for a term that starts from what is really stored.
func (e *engine) resign(cause error) {
	term := e.reign.term
	e.stepDown(cause)
	if err := term.Resign(e.life); err != nil && e.life.Err() == nil && !errors.Is(err, coordinator.ErrFenced) {
		e.host.Logger.Error("controller could not resign", "epoch", term.Epoch(), "error", err)
	}
}

func (e *engine) stepDown(cause error) {
	if e.reign == nil {
		return
	}
	if e.life.Err() == nil {
		e.host.Logger.Warn("no longer the controller", "epoch", e.reign.term.Epoch(), "cause", cause)
	}
	e.reign.end(cause)
	e.reign, e.lastEnd = nil, cause
	e.retry.Stop()
	e.rebalance.Stop()
	if e.life.Err() == nil {
		e.cluster = e.cluster.asTold()
		e.cluster.rest()
	}
}

func (e *engine) fail(err error) {
	select {
	case e.failures <- err:
	default:
	}
}

// enqueue reports false if ctx or the engine ended first.
func (e *engine) enqueue(ctx context.Context, ev event) bool {
	if ctx.Err() != nil || e.life.Err() != nil {
		return false
	}
	select {
	case e.queue <- e.stamp(ev):
		return true
	case <-ctx.Done():
	case <-e.life.Done():
	}
	return false
}

// await reports false if ctx or the engine ended first.
func (e *engine) await(ctx context.Context, s *signal) bool {
	select {
	case <-s.done:
		return true
	case <-ctx.Done():
	case <-e.life.Done():
	}
	return false
}

// interruption says why enqueue or await gave up.
func (e *engine) interruption(ctx context.Context) error {
	return cmp.Or(ctx.Err(), error(rillog.ErrClosed))
}

// pause waits longer for each try, and reports false if ctx ended first.
func pause(ctx context.Context, try int) bool {
	return chans.Sleep(ctx, min(firstPause<<min(try, 10), retryInterval))
}
