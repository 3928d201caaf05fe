package queue

import (
	"context"
	"sync"
	"time"
)

// runContext is context.WithDeadline, but makes its timer on the handler's goroutine, and only once that
// asks whether it has ended. Made for every job by the one goroutine that polls, it was the largest cost there.
type runContext struct {
	// values never ends.
	values   context.Context
	deadline time.Time

	mu sync.Mutex
	// made and cancel are nil until they are needed.
	made      context.Context
	cancel    context.CancelFunc
	cancelled bool
}

func (c *runContext) make() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.made != nil:
	case c.cancelled:
		c.made, c.cancel = context.WithCancel(c.values)
		c.cancel()
	default:
		c.made, c.cancel = context.WithDeadline(c.values, c.deadline)
	}
	return c.made
}

func (c *runContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled = true; c.made != nil {
		c.cancel()
	}
}

// Deadline implements context.Context, as do the methods below.
func (c *runContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *runContext) Done() <-chan struct{}       { return c.make().Done() }
func (c *runContext) Err() error                  { return c.make().Err() }

// Value goes through made if there is one, since that is how derived contexts attach to it without a goroutine.
func (c *runContext) Value(key any) any {
	c.mu.Lock()
	made := c.made
	c.mu.Unlock()
	if made == nil {
		return c.values.Value(key)
	}
	return made.Value(key)
}
