package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/backoff"
	"github.com/rillog/rillog/internal/errcode"
)

// missingTopicPatience is how long a topic may be unknown before it counts as deleted.
const missingTopicPatience = 15 * time.Second

// retryBackoff is the pause after a failed call to the cluster.
var retryBackoff = backoff.Exponential{First: 5 * time.Millisecond, Max: time.Second}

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
		if !retryBackoff.Sleep(ctx, failures) {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
}

func mayPass(err error) bool {
	return !errors.Is(err, rillog.ErrClosed) && (errcode.Retriable(err) || errcode.IsAny(err,
		rillog.ErrOutcomeUnknown, rillog.ErrTimeout, rillog.ErrBufferFull, rillog.ErrDiskFull, rillog.ErrStorage, rillog.ErrCorrupt,
		rillog.ErrOffsetOutOfRange, rillog.ErrUnknownServer, rillog.ErrRebalanced))
}
