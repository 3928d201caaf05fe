// Package backoff computes the pauses between retries.
package backoff

import (
	"context"
	"time"

	"github.com/rillog/rillog/internal/chans"
)

// Exponential is a delay that doubles from First up to Max. It has no state and no
// jitter: the caller counts its retries, so a deterministic state machine can use it.
type Exponential struct{ First, Max time.Duration }

// Delay is First doubled n times, and at most Max. A negative n counts as zero.
func (e Exponential) Delay(n int) time.Duration {
	// Shifting Max down cannot overflow, as shifting First up could.
	if n = max(n, 0); e.First > e.Max>>n {
		return e.Max
	}
	return e.First << n
}

// Sleep waits for Delay(n) or the end of ctx, and reports whether ctx is still alive.
func (e Exponential) Sleep(ctx context.Context, n int) bool { return chans.Sleep(ctx, e.Delay(n)) }
