// Package shutdown gives the contexts that a Close goes by.
package shutdown

import (
	"context"
	"errors"
	"time"
)

// Grace is the time that a Close gets when its context was cancelled before the call.
const Grace = 5 * time.Second

// Context returns the context that a public Close goes by. A program is told to stop by the
// cancelling of its context, so a deferred Close usually gets a dead one, and yet must
// flush, commit and unlock. A deadline still holds, and so does a cancelling during the call.
func Context(ctx context.Context) (context.Context, context.CancelFunc) {
	if !errors.Is(ctx.Err(), context.Canceled) {
		return ctx, func() {}
	}
	limit := time.Now().Add(Grace)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(limit) {
		limit = deadline
	}
	return context.WithDeadline(context.WithoutCancel(ctx), limit)
}

// Expired returns a context with which a Close waits for nothing.
func Expired(ctx context.Context) context.Context {
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), time.Time{})
	cancel()
	return ctx
}
