package main

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

// recordSource is Consumer.Records or Consumer.CatchUp.
type recordSource func(context.Context) iter.Seq2[consumer.Record, error]

// indexedKey is a key in a table, whose stored records need no scan.
type indexedKey struct {
	conn      rillog.Conn
	partition consumer.TopicPartition
	key       []byte
}

// findIndex returns nil unless an index has all that --key is to print.
func (f *consumeFlags) findIndex(ctx context.Context, conn rillog.Conn, cfg consumer.Config) (*indexedKey, error) {
	if f.key == "" || f.topic == "" || cfg.ReadUncommitted {
		return nil, nil
	}
	info, err := admin.New(conn).DescribeTopic(ctx, f.topic)
	if err == nil {
		for _, err = range table.Records(ctx, conn, f.topic, []byte(f.key), math.MaxInt64) {
			break
		}
	}
	partition := producer.PartitionForKey([]byte(f.key), int32(len(info.Partitions)))
	switch {
	case errors.Is(err, table.ErrNotTable) || errors.Is(err, rillog.ErrUnknownTopicOrPartition):
		return nil, nil
	case err != nil || has(f.cmd, "partition") && f.partition != partition:
		return nil, err
	}
	return &indexedKey{conn, consumer.TopicPartition{Topic: f.topic, Partition: partition}, []byte(f.key)}, nil
}

// before yields the key's stored records from the consumer's start on, and then goes on with what follows them.
func (k *indexedKey) before(c *consumer.Consumer, then recordSource) recordSource {
	return func(ctx context.Context) iter.Seq2[consumer.Record, error] {
		return func(yield func(consumer.Record, error) bool) {
			if more, err := k.replay(ctx, c, yield); err != nil {
				yield(consumer.Record{}, err)
			} else if more {
				then(ctx)(yield)
			}
		}
	}
}

// replay leaves the consumer after what it has yielded.
func (k *indexedKey) replay(ctx context.Context, c *consumer.Consumer, yield func(consumer.Record, error) bool) (more bool, err error) {
	positions, err := c.Positions(ctx)
	if err != nil {
		return false, err
	}
	from := positions[k.partition]
	start, startErr := k.seek(ctx, c, consumer.Earliest())
	// The end is fixed before the index is read, so that no record falls between them.
	end, endErr := k.seek(ctx, c, consumer.Latest())
	if err := cmp.Or(startErr, endErr); err != nil {
		return false, err
	}
	if from < start || from > end { // the consumer knows what to do about that
		return true, c.Seek(ctx, k.partition, consumer.AtOffset(from))
	}
	for rec, err := range table.Records(ctx, k.conn, k.partition.Topic, k.key, from) {
		if err != nil || !yield(rec, nil) {
			return false, err
		}
		end = max(end, rec.Offset+1)
	}
	return true, c.Seek(ctx, k.partition, consumer.AtOffset(end))
}

func (k *indexedKey) seek(ctx context.Context, c *consumer.Consumer, to consumer.Start) (offset int64, err error) {
	if err := c.Seek(ctx, k.partition, to); err != nil {
		return 0, err
	}
	positions, err := c.Positions(ctx)
	return positions[k.partition], err
}
