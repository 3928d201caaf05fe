package consumer

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/client"
)

// SendOffsetsToTransaction is the consumer's half of the producer's AddOffsets, which
// is what an application calls. Send makes one attempt at the request, and once it
// succeeds the offsets count as committed. It is wiring, and may change.
func (c *Consumer) SendOffsetsToTransaction(ctx context.Context, send func(context.Context, *kmsg.TxnOffsetCommitRequest) error) error {
	if err := c.canCommit(ctx); err != nil {
		return err
	}
	if c.cfg.Commit != CommitManual {
		return invalid("offsets in a transaction need CommitManual, or they are committed outside it too")
	}
	if !c.inCallback(ctx) {
		c.fetcher.FinishDelivered()
		defer c.fetcher.Release()
	}
	return c.member.CommitInTransaction(ctx, send, func() ([]fetch.OffsetCommit, error) {
		commits := c.fetcher.Finished()
		if c.fetcher.RevokedSinceRewind() { // asked second, so that no partition can leave unseen
			return nil, client.Final(fmt.Errorf("records were read from partitions that have been revoked since: %w", rillog.ErrRebalanced))
		}
		return commits, nil
	})
}

// Rewind moves every partition back to the group's committed offset, or where
// there is none to where reading it began. It is for use after a transaction
// has aborted, and waits until none that holds offsets of these partitions is open.
func (c *Consumer) Rewind(ctx context.Context) error {
	if err := c.canCommit(ctx); err != nil {
		return err
	}
	err := c.fetcher.Rewind(func(keys []TopicPartition) (map[TopicPartition]fetch.CommittedOffset, error) {
		return c.member.CommittedOffsets(ctx, keys)
	})
	if err != nil {
		return fmt.Errorf("rewind: %w", err)
	}
	return nil
}
