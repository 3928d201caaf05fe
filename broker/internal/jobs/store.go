package jobs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

// Replica is what a queue needs of the partition that holds it.
type Replica interface {
	Append(context.Context, partition.AppendRequest) (partition.Appended, error)
	Fetch(context.Context, partition.FetchRequest) (partition.Fetched, error)
	Offsets() partition.Offsets
	StartCommit()
}

// store is a queue's log during one leader epoch. Its machine is the only writer,
// and so knows a record's offset before it appends. Its calls wait for no sync.
type store struct {
	ctx     context.Context
	replica Replica
	epoch   int32
	// start is where the log began at the load, and next is the offset of the next record.
	start, next int64

	cache   cache
	scratch []byte
}

// append writes one batch, and returns it. Size is about that of the records.
func (s *store) append(records []record, size int, addsWork bool, now int64) (*cachedBatch, error) {
	if err := s.ctx.Err(); err != nil {
		return nil, rillog.ErrNotLeader
	}
	var builder batch.Builder
	size += batch.HeaderSize
	builder.Reset(s.cache.reserve(size).Get(int64(size)))
	for i, r := range records {
		var key []byte
		if i == 0 && addsWork {
			key = []byte(kafka.AddsJobsKey)
		}
		s.scratch = r.append(s.scratch[:0])
		batch.Add(&builder, now, key, s.scratch, nil)
	}
	if cap(s.scratch) > protocol.ChunkSize {
		s.scratch = nil
	}
	b, err := builder.Finish(batch.NoProducer(), batch.None, nil)
	if err != nil {
		return nil, err
	}
	appended, err := s.replica.Append(s.ctx, partition.AppendRequest{Batch: b, LeaderEpoch: s.epoch, Internal: true})
	if err != nil {
		return nil, err
	}
	cached, err := s.cache.add(b)
	if err != nil || appended.First != s.next {
		return nil, fmt.Errorf("%w: a batch for offset %d went to %d (%v)", rillog.ErrOutcomeUnknown, s.next, appended.First, err) //nolint:errorlint // err may be nil
	}
	s.next = appended.Next
	return cached, nil
}

// value returns the record at an offset, which the caller must neither change nor keep beyond the machine's turn.
// It is nil where a repair left a gap.
func (s *store) value(offset int64) (value []byte, err error) {
	b := s.cache.find(offset)
	if b == nil {
		if b, err = s.fetch(offset); err != nil {
			return nil, fmt.Errorf("read the record at offset %d: %w", offset, err)
		}
	}
	if i := offset - b.first; i < int64(len(b.values)) {
		return b.values[i], nil
	}
	return nil, nil
}

// fetch caches the batch that has an offset, and some after it.
func (s *store) fetch(offset int64) (first *cachedBatch, err error) {
	got, err := s.replica.Fetch(s.ctx, partition.FetchRequest{
		Offset: offset, MaxBytes: protocol.ChunkSize / 2, LeaderEpoch: s.epoch, Uncommitted: true, Allocator: s.cache.reserve(0),
	})
	if err != nil {
		return nil, err
	}
	s.cache.young.bytes += len(got.Batches)
	for b := range batch.All(got.Batches) {
		cached, err := s.cache.add(b)
		if err != nil {
			return nil, err
		}
		first = cmp.Or(first, cached)
	}
	if first == nil {
		return nil, rillog.ErrOffsetOutOfRange
	}
	return first, nil
}
