package consumer

import (
	"context"
	"time"

	"github.com/rillog/rillog/consumer/internal/fetch"
)

// Done marks the record as finished, for a consumer with [CommitDone]. It may be
// called from any goroutine, in any order, and on any copy of the record.
//
// It does nothing in other modes, a second time, or for a record that has to be
// read again: one whose partition has left the consumer or was moved back over it.
func (r Record) Done() {
	if r.done != nil {
		r.done.Done()
	}
}

// awaitDone lets other goroutines finish with partitions that are being revoked.
func (c *Consumer) awaitDone(keys []TopicPartition) {
	// The group waits MaxPollInterval for the member, which has yet to commit.
	ctx, cancel := context.WithTimeout(c.lifetime, min(c.cfg.DoneTimeout, c.cfg.MaxPollInterval/2))
	defer cancel()
	if left := c.fetcher.AwaitDone(ctx, keys); !c.closing.Load() {
		c.warnOf(left, "consumer gives up a partition with a record that is not done; its next owner reads from there")
	}
}

func (c *Consumer) watchUnfinished(ctx context.Context) {
	ticker := time.NewTicker(c.cfg.DoneTimeout)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if stuck, full := c.fetcher.Stuck(); full {
			c.warnOf(stuck, "reading has stopped at MaxUnfinished, and a record that is not done holds back its partition's commits; call Done on every record")
		} else {
			c.warnOf(stuck, "a record that is not done holds back its partition's commits; call Done on every record")
		}
	}
}

func (c *Consumer) warnOf(records []fetch.Unfinished, message string) {
	const mostLines = 10
	for _, r := range records[:min(len(records), mostLines)] {
		c.cfg.Logger.Warn(message, "group", c.cfg.Group, "topic", r.Key.Topic, "partition", r.Key.Partition, "offset", r.Offset, "partitions", len(records))
	}
}
