package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/client"
)

// Middleware wraps the enqueueing and the running of jobs of every kind. Any function may be nil, and each may be
// called concurrently. It calls next before it returns, or else returns an error.
type Middleware struct {
	// Enqueue wraps Enqueue, EnqueueMany, Schedule, and the FollowUp of this queue's handlers. It may change the jobs
	// before it calls next. It cannot turn a failure into a success, but for [ErrDuplicate].
	Enqueue func(ctx context.Context, batch Batch, next func(context.Context) error) error
	// Emit wraps the [Emit] of this queue's handlers. The slices of rec are the handler's: replace them, do not change them.
	Emit func(ctx context.Context, rec rillog.Record, next func(context.Context, rillog.Record) error) error
	// Handle wraps the decoding of a job's arguments and its handler, whose panic passes through. What it returns
	// counts as the handler's, so nil acknowledges the job even without a call of next. It may replace run.Args first.
	Handle func(ctx context.Context, run *Run, next func(context.Context) error) error
}

// Run is one run of a job of any kind, with its arguments as they are stored.
type Run struct {
	Job[[]byte]
	Queue, Kind string
	// MaxAttempts is the Attempt whose failure sends the job to the dead letters.
	MaxAttempts int
}

// IsSnooze reports whether a handler's error is from [Snooze], and so is no failure.
func IsSnooze(err error) bool {
	v, _ := errors.AsType[verdict](err)
	return v.verdict == protocol.Snooze
}

// middleware is a chain, whose first is the outermost.
type middleware struct {
	enqueue []func(context.Context, Batch, func(context.Context) error) error
	emit    []func(context.Context, rillog.Record, func(context.Context, rillog.Record) error) error
	handle  []func(context.Context, *Run, func(context.Context) error) error
}

// newMiddleware returns nil for none, which is all that a call without middleware checks.
func newMiddleware(all []Middleware) *middleware {
	if len(all) == 0 {
		return nil
	}
	m := new(middleware)
	for _, one := range all {
		if one.Enqueue != nil {
			m.enqueue = append(m.enqueue, one.Enqueue)
		}
		if one.Emit != nil {
			m.emit = append(m.emit, one.Emit)
		}
		if one.Handle != nil {
			m.handle = append(m.handle, one.Handle)
		}
	}
	return m
}

// nest calls each of chain around the rest, and innermost within them all.
func nest[S any](ctx context.Context, chain []func(context.Context, S, func(context.Context) error) error, subject S, innermost func(context.Context) error) error {
	if len(chain) == 0 {
		return innermost(ctx)
	}
	return chain[0](ctx, subject, func(ctx context.Context) error { return nest(ctx, chain[1:], subject, innermost) })
}

// middlewareOf is that of the queue whose handler has the context, or nil.
func middlewareOf(ctx context.Context) *middleware {
	if e, _ := ctx.Value(effectsKey{}).(*effects); e != nil {
		return e.middleware
	}
	return nil
}

// wrapHandlers puts the chain around each, and within reach of its follow-ups.
func (m *middleware) wrapHandlers(queue string, kinds map[string]*KindHandler) {
	if m == nil {
		return
	}
	for _, h := range kinds {
		inner := h.run
		h.run = func(ctx context.Context, encoded []byte) error {
			if e, _ := ctx.Value(effectsKey{}).(*effects); e != nil {
				e.middleware = m
			}
			if len(m.handle) == 0 {
				return inner(ctx, encoded)
			}
			return Handler[[]byte](func(ctx context.Context, job Job[[]byte]) error {
				run := &Run{Job: job, Queue: queue, Kind: h.kind, MaxAttempts: h.cfg.MaxAttempts}
				return nest(ctx, m.handle, run, func(ctx context.Context) error { return inner(ctx, withArgs(encoded, run.Args)) })
			}).run(ctx, encoded)
		}
	}
}

// withArgs copies a job that has been decoded before, with these arguments. Its handler may change the copy.
func withArgs(encoded, args []byte) []byte {
	var j protocol.Job
	_ = j.Decode(encoded)
	j.Args = args
	return j.Encode()
}

func (m *middleware) emitRecord(ctx context.Context, rec rillog.Record) error {
	var calls nextCalls
	next := func(ctx context.Context, rec rillog.Record) error {
		err := emit(ctx, rec)
		return calls.note(err, err == nil)
	}
	for _, outer := range slices.Backward(m.emit) {
		inner := next
		next = func(ctx context.Context, rec rillog.Record) error { return outer(ctx, rec, inner) }
	}
	return calls.result(next(ctx, rec))
}

var errNextNotCalled = fmt.Errorf("%w: a middleware returned nil without calling next", rillog.ErrInvalidConfig)

// nextCalls is what came of a chain's innermost function. It keeps a call's error true to what was added, whatever middleware returns.
type nextCalls struct {
	count int
	last  error
	// added says that some call may have added something, and addedEarlier that one before the last may have.
	added, addedEarlier bool
}

func (c *nextCalls) note(err error, added bool) error {
	c.count, c.last, c.addedEarlier = c.count+1, err, c.added
	c.added = c.added || added || errors.Is(err, rillog.ErrOutcomeUnknown)
	return err
}

func (c *nextCalls) result(err error) error {
	switch {
	case err == nil && c.count == 0:
		return errNextNotCalled
	case err == nil && (c.last == nil || errors.Is(c.last, ErrDuplicate)):
		return nil
	case err == nil:
		err = c.last
	}
	if c.addedEarlier || c.added && !errors.Is(err, c.last) {
		return client.Unknown(err)
	}
	return err
}
