package consumer

import (
	"context"
)

// Seek moves the position in a partition that the consumer reads, and returns
// once the new one is fixed. Records fetched from the old one are dropped, and
// a blocked read goes on from the new one. An offset outside the log is found
// by the next read. In a group, Seek first waits for an assignment.
func (c *Consumer) Seek(ctx context.Context, partition TopicPartition, to Start) error {
	if err := checkPartition(partition); err != nil {
		return err
	}
	if err := to.check(); err != nil {
		return err
	}
	if err := c.start(ctx); err != nil {
		return err
	}
	return c.fetcher.Seek(ctx, partition, to.place())
}

// Pause holds back the records of partitions until Resume. It may come before
// they are assigned, and outlasts a rebalance.
func (c *Consumer) Pause(partitions ...TopicPartition) error { return c.setPaused(partitions, true) }

// Resume undoes Pause.
func (c *Consumer) Resume(partitions ...TopicPartition) error { return c.setPaused(partitions, false) }

func (c *Consumer) setPaused(partitions []TopicPartition, paused bool) error {
	for _, tp := range partitions {
		if err := checkPartition(tp); err != nil {
			return err
		}
	}
	if err := c.client.Err(); err != nil {
		return err
	}
	c.fetcher.SetPaused(partitions, paused)
	return nil
}

// Positions returns the offset that each partition is read from next. It waits
// until those are known and, in a group, for an assignment. So it also fixes a
// Latest start: whatever is sent afterwards is read.
func (c *Consumer) Positions(ctx context.Context) (map[TopicPartition]int64, error) {
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	return c.fetcher.Positions(ctx)
}

// Assignment lists the partitions that the consumer has now, in order. It does not wait.
func (c *Consumer) Assignment() []TopicPartition {
	if c.client.Err() != nil {
		return nil
	}
	return c.fetcher.Assignment()
}
