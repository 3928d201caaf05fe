package queue

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/rillog/rillog/consumer/queue/protocol"
)

// run is one call of a handler, and its context.
type run struct {
	runContext
	session, lease int64
	// encoded is the run's own copy of the job, which the handler's goroutine decodes. Raw arguments point into it.
	encoded []byte
	handler *KindHandler
	effects effects

	// The worker's mutex guards the rest.
	// interrupted says that the worker ended the context, so that a failure is not the job's fault.
	interrupted bool
	giveUpAt    time.Time
}

// Value implements context.Context.
func (r *run) Value(key any) any {
	if key == (effectsKey{}) {
		return &r.effects
	}
	return r.runContext.Value(key)
}

// job is for a run that has failed. It is zero if it cannot be read, which is then that failure.
func (r *run) job() (j protocol.Job) {
	_ = j.Decode(r.encoded)
	return j
}

// start needs mu.
func (w *worker) start(l protocol.Lease, now time.Time) {
	r := &run{session: w.id, lease: l.Token, encoded: bytes.Clone(l.Job), handler: w.onlyKind}
	if r.handler == nil {
		r.handler = w.kinds[r.job().Kind]
	}
	if r.handler == nil {
		w.outcomes = append(w.outcomes, protocol.Outcome{Lease: l.Token, Verdict: protocol.Bury, Error: "the worker cannot read the job's kind"})
		return
	}
	r.values, r.deadline = w.values, now.Add(r.handler.cfg.Timeout)
	r.giveUpAt = r.deadline.Add(linger)
	w.runs[r] = struct{}{}
	w.busy++
	w.patrolBy(r.giveUpAt)
	w.ready = append(w.ready, r)
	w.callRunner()
}

// callRunner sees to it that a goroutine is on its way to the ready runs. One is enough, since it calls the next before
// it runs a handler. So no run waits for another, and yet short ones share a goroutine. It needs mu.
func (w *worker) callRunner() {
	if len(w.ready) == 0 || w.called {
		return
	}
	if w.called = true; w.idle == 0 {
		go w.runHandlers()
		return
	}
	w.idle--
	w.hasReady.Signal()
}

func (w *worker) runHandlers() {
	w.mu.Lock()
	for {
		w.called = false
		r := w.takeReady()
		for r != nil {
			w.mu.Unlock()
			for r != nil {
				r = w.execute(r)
			}
			w.mu.Lock()
			r = w.takeReady()
		}
		if w.stopping {
			w.mu.Unlock()
			return
		}
		w.idle++
		w.hasReady.Wait()
	}
}

// takeReady returns nil if no run is ready. It needs mu.
func (w *worker) takeReady() *run {
	if len(w.ready) == 0 {
		return nil
	}
	r := w.ready[0]
	w.ready[0], w.ready = nil, w.ready[1:]
	w.callRunner()
	return r
}

// failure is a handler's error, reduced to plain data on the handler's own
// goroutine, where a panic in one of its methods is caught.
type failure struct {
	text string
	// verdict is 0 unless it and delay are the handler's choice.
	verdict protocol.Verdict
	delay   time.Duration
}

// execute reports the outcome however the handler ends, and returns the next run for this goroutine, if one is ready.
func (w *worker) execute(r *run) (next *run) {
	var f *failure
	returned := false
	defer func() {
		cause := recover()
		if cause != nil {
			f = &failure{text: fmt.Sprintf("panic: %v\n\n%s", cause, debug.Stack())}
		} else if !returned {
			f = &failure{text: "the handler called runtime.Goexit"}
		}
		r.end()
		var o protocol.Outcome
		w.update(func() {
			if w.busy--; f == nil { // a failure is logged first, and may be the goroutine's end
				next = w.takeReady()
			}
			if _, unsettled := w.runs[r]; unsettled {
				o = w.settle(r, f)
			} else {
				w.stuck--
			}
		})
		w.logOutcome(r, &o)
	}()
	if err := r.handler.run(r, r.encoded); err != nil {
		v, _ := errors.AsType[verdict](err)
		f = &failure{text: cmp.Or(err.Error(), "an error without text"), verdict: v.verdict, delay: v.delay}
		if errors.Is(r.Err(), context.DeadlineExceeded) {
			f.text = fmt.Sprintf("timed out after %v: %s", r.handler.cfg.Timeout, f.text)
		}
	}
	returned = true
	return nil
}

// settle decides a run's outcome, which is zero if its session has ended. It needs mu.
func (w *worker) settle(r *run, f *failure) protocol.Outcome {
	delete(w.runs, r)
	result, followUps := r.effects.end()
	if r.session != w.id {
		return protocol.Outcome{}
	}
	o := protocol.Outcome{Lease: r.lease}
	switch {
	case f == nil:
		o.Verdict, o.Result, o.FollowUps = protocol.Succeeded, result, followUps
	case f.verdict == protocol.Snooze:
		o.Verdict, o.Delay = protocol.Snooze, protocol.Millis(f.delay)
	case r.interrupted:
		o.Verdict = protocol.Release
	case f.verdict == protocol.Bury || r.job().Attempts+1 >= r.handler.cfg.MaxAttempts:
		o.Verdict, o.Error = protocol.Bury, protocol.CutError(f.text)
	default:
		if f.verdict == 0 {
			f.delay = w.cfg.backoff(r.job().Attempts + 1)
		}
		o.Verdict, o.Delay, o.Error = protocol.Retry, protocol.Millis(f.delay), protocol.CutError(f.text)
	}
	w.outcomes = append(w.outcomes, o)
	return o
}

func (w *worker) logOutcome(r *run, o *protocol.Outcome) {
	if o.Verdict != protocol.Retry && o.Verdict != protocol.Bury {
		return
	}
	if j := r.job(); o.Verdict == protocol.Retry {
		w.logger.Warn("job failed, and will be retried", "job", j.ID(), "attempt", j.Attempts+1, "after", time.Duration(o.Delay)*time.Millisecond, "error", o.Error)
	} else {
		w.logger.Error("job failed, and goes to the dead letters", "job", j.ID(), "attempts", j.Attempts+1, "error", o.Error)
	}
}

// interrupt needs mu, as do interruptAll and patrolBy.
func (w *worker) interrupt(r *run) {
	if r.interrupted {
		return
	}
	r.interrupted = true
	r.make() // so that a deadline which has passed stays the cause
	r.end()
	if at := time.Now().Add(linger); at.Before(r.giveUpAt) {
		r.giveUpAt = at
		w.patrolBy(at)
	}
}

func (w *worker) interruptAll() {
	for r := range w.runs {
		w.interrupt(r)
	}
}

func (w *worker) patrolBy(at time.Time) {
	if w.patrolAt.IsZero() || at.Before(w.patrolAt) {
		w.patrolAt = at
		w.patrol.Reset(max(time.Until(at), time.Millisecond))
	}
}

// giveUpOverdue fails the jobs whose handlers do not return. Those keep their workers, so goroutines stay bounded.
func (w *worker) giveUpOverdue() {
	w.update(func() {
		w.patrolAt = time.Time{}
		for r := range w.runs {
			if time.Now().Before(r.giveUpAt) {
				w.patrolBy(r.giveUpAt)
				continue
			}
			j := r.job()
			w.stuck++
			w.stalls.Error("queue gave up a handler that ignores its context", "job", j.ID(), "stuck", w.stuck, "workers", w.cfg.Workers)
			o := w.settle(r, &failure{text: fmt.Sprintf("timed out after %v, and the handler did not return", r.handler.cfg.Timeout)})
			w.logOutcome(r, &o)
		}
	})
}
