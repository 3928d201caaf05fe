package raft

import "context"

// semaphore is a lock that may be held across a wait.
type semaphore chan struct{}

func newSemaphore() semaphore { return make(semaphore, 1) }

func (s semaphore) acquire(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s semaphore) release() { <-s }

// mergeContexts returns a context that ends with ctx, giving ctx.Err as its cause, or
// with outer, giving that one's cause.
func mergeContexts(ctx, outer context.Context) (context.Context, context.CancelFunc) {
	both, cancel := context.WithCancelCause(outer)
	if ctx.Err() != nil {
		cancel(ctx.Err())
	}
	detach := context.AfterFunc(ctx, func() { cancel(ctx.Err()) })
	return both, func() {
		detach()
		cancel(nil)
	}
}
