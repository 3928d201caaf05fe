package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
)

// condition is asked after each event, until it holds or fails.
type condition func() (bool, error)

// request is a call that waits in the queue.
type request[T any] struct {
	eventName string
	run       func(*activeController) (T, condition, error)
	// gone closes when the caller gives up.
	gone <-chan none
	// claimed is won either by the queue, or by a caller that gives up and then
	// knows that nothing was done.
	claimed atomic.Bool
	done    *signal
	result  T
}

type waiter struct {
	until condition
	gone  <-chan none
	done  *signal
}

func (q *request[T]) name() string { return q.eventName }

func (q *request[T]) refuse(err error) { q.done.fire(err) }

func (q *request[T]) handle(e *Engine) {
	if !q.claimed.CompareAndSwap(false, true) {
		return
	}
	if e.active == nil {
		q.refuse(notController(e.lastEnd))
		return
	}
	result, until, err := q.run(e.active)
	if q.result = result; err != nil || until == nil {
		q.done.fire(err)
		return
	}
	e.active.waiters = append(e.active.waiters, waiter{until, q.gone, q.done})
}

func (ac *activeController) wakeWaiters() {
	ac.waiters = slices.DeleteFunc(ac.waiters, func(w waiter) bool {
		if chans.Closed(w.gone) {
			return true
		}
		holds, err := w.until()
		if holds || err != nil {
			w.done.fire(err)
		}
		return holds || err != nil
	})
	// A condition may have prioritized a topic.
	ac.dispatchUpdates()
}

// submit runs a function on the event loop, and waits for it and for its condition.
func submit[T any](ctx context.Context, e *Engine, eventName string, run func(*activeController) (T, condition, error)) (T, error) {
	var zero T
	q := &request[T]{eventName: eventName, run: run, gone: ctx.Done(), done: newSignal()}
	if !e.enqueue(ctx, q) {
		return zero, e.interruption(ctx)
	}
	switch {
	case e.await(ctx, q.done):
		return q.result, q.done.err
	case q.claimed.CompareAndSwap(false, true):
		return zero, e.interruption(ctx)
	}
	return zero, fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, e.interruption(ctx))
}

// signal happens once. Read err only after done is closed.
type signal struct {
	done chan none
	err  error
}

func newSignal() *signal { return &signal{done: make(chan none)} }

func (s *signal) fire(err error) {
	s.err = err
	close(s.done)
}

// unfinished reports a failure past the commit point of a request, whose
// remaining steps the controller keeps trying. The cause is given as text only,
// since its kind would tell a client that nothing happened and invite a retry.
func unfinished(cause error) error {
	if cause == nil || errors.Is(cause, rillog.ErrOutcomeUnknown) {
		return cause
	}
	return fmt.Errorf("%w: the change is stored but not finished: %s", rillog.ErrOutcomeUnknown, cause.Error())
}

// notController gives its cause as text only, so that the kind which travels is
// the one that makes a client look for the controller again.
func notController(cause error) error {
	if cause == nil {
		return rillog.ErrNotController
	}
	return fmt.Errorf("%w: its last term ended: %s", rillog.ErrNotController, strings.ReplaceAll(cause.Error(), rillog.ErrOutcomeUnknown.Error(), "a write failed"))
}
