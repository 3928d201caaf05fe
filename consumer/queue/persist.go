package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/errcode"
)

// missingTopicPatience is how long a topic may be unknown before it counts as deleted.
const missingTopicPatience = 15 * time.Second

// persist calls try until it succeeds, ctx ends, or it fails in a way that time will not mend.
func persist(ctx context.Context, logger *slog.Logger, what string, try func() error) error {
	var missingSince time.Time
	for failures := 1; ; failures++ {
		err := try()
		if err == nil {
			return nil
		}
		if !errors.Is(err, rillog.ErrUnknownTopicOrPartition) || missingSince.IsZero() {
			missingSince = time.Now()
		}
		if ctx.Err() != nil || !mayPass(err) || time.Since(missingSince) > missingTopicPatience {
			return fmt.Errorf("%s: %w", what, err)
		}
		logger.Warn("queue will try again to "+what, "error", err)
		if !pause(ctx, failures) {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
}

func mayPass(err error) bool {
	return !errors.Is(err, rillog.ErrClosed) && (errcode.Retriable(err) || errcode.IsAny(err,
		rillog.ErrOutcomeUnknown, rillog.ErrTimeout, rillog.ErrBufferFull, rillog.ErrDiskFull, rillog.ErrStorage, rillog.ErrCorrupt,
		rillog.ErrOffsetOutOfRange, rillog.ErrUnknownServer, rillog.ErrRebalanced))
}

// pause waits longer after each failure, and reports false if ctx has ended.
func pause(ctx context.Context, failures int) bool {
	return chans.Sleep(ctx, min(5*time.Millisecond<<min(failures, 10), time.Second))
}
