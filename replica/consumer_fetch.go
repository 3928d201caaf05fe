package replica

import (
	"context"
	"slices"
	"time"

	"github.com/rillog/rillog/log"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/partition"
)

// maxFetchBytes bounds one reply, except that its first batch is always whole.
const maxFetchBytes = 16 << 20

// gapWait is the longest that a reply waits if it would take a reader over a gap at the log's end.
// Some clients cross one an offset at a time, and would spin without it.
const gapWait = 100 * time.Millisecond

// Fetch serves a consumer, where Replicate serves a follower. It fills in each part's result.
// It returns once there are MinBytes, a part has an error, or MaxWait has passed.
// A rise of a high watermark wakes it.
func (m *Manager) Fetch(ctx context.Context, req FetchSet) error {
	req.MaxBytes = min(req.MaxBytes, maxFetchBytes)
	if m.fetchOnce(ctx, req) || req.MaxWait <= 0 {
		return nil
	}
	wake := make(chan struct{}, 1)
	for i := range req.Parts {
		if p, err := m.Partition(req.Parts[i].TopicPartition); err == nil {
			p.Watch(wake)
			defer p.Unwatch(wake)
		}
	}
	wait := req.MaxWait
	if slices.ContainsFunc(req.Parts, func(part FetchPart) bool { return part.Gap }) {
		wait = min(wait/2, gapWait) // kafka-go does not move on a reply that took all of its wait
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for !m.fetchOnce(ctx, req) {
		// The client chooses how long this waits, so it holds no records meanwhile.
		for i := range req.Parts {
			req.Parts[i].Batches = nil
		}
		if req.Allocator != nil {
			req.Allocator.Release()
		}
		select {
		case <-wake:
		case <-timer.C:
			m.fetchOnce(ctx, req)
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-m.ctx.Done():
			return context.Cause(m.ctx)
		}
	}
	return nil
}

// fetchOnce reports whether the results are worth a reply.
func (m *Manager) fetchOnce(ctx context.Context, req FetchSet) (enough bool) {
	total, room := 0, req.MaxBytes
	for i := range req.Parts {
		part := &req.Parts[i]
		m.fetchPart(ctx, part, partition.FetchRequest{MaxBytes: min(part.MaxBytes, room), Strict: total > 0, Stable: req.Stable, Allocator: req.Allocator})
		if part.Gap {
			continue // it holds no records, so it neither ends the wait nor takes another part's room
		}
		next, end := part.Offset, part.HighWatermark
		if req.Stable {
			end = part.LastStable
		}
		for b := range batch.All(part.Batches) {
			next = b.NextOffset()
		}
		// Waiting cannot add to a part that a limit or a segment's end cut short.
		enough = enough || part.Err != nil || next < end
		total, room = total+len(part.Batches), room-len(part.Batches)
		if len(part.Batches) == 0 && next < end && part.Err == nil && room < part.MaxBytes {
			room = 0 // the reply is nearly full, so spare the other parts a look at the disk
		}
	}
	return enough || total >= req.MinBytes
}

func (m *Manager) fetchPart(ctx context.Context, part *FetchPart, req partition.FetchRequest) {
	part.Fetched = partition.Fetched{LogStart: -1, HighWatermark: -1, LastStable: -1}
	p, err := m.Partition(part.TopicPartition)
	if part.TopicID != (rillog.TopicID{}) && (part.Topic == "" || err == nil && p.Role().TopicID != part.TopicID) {
		err = rillog.ErrUnknownTopicID
	}
	if part.Err = err; err != nil {
		return
	}
	req.Offset, req.LeaderEpoch = part.Offset, part.LeaderEpoch
	part.Fetched, part.Err = p.Fetch(ctx, req)
}

// FetchSet is one request to several partitions.
type FetchSet struct {
	Parts              []FetchPart
	MinBytes, MaxBytes int
	MaxWait            time.Duration
	// Stable is Kafka's isolation level read_committed.
	Stable bool
	// Allocator, if set, holds the batches and nothing else.
	Allocator Allocator
}

// Allocator is the memory of one reply.
type Allocator interface {
	log.Allocator
	// Release takes back all that Get has returned.
	Release()
}

// FetchPart is what is asked of one partition, and then its answer.
type FetchPart struct {
	rillog.TopicPartition
	// TopicID must match, unless it is zero.
	TopicID     rillog.TopicID
	Offset      int64
	MaxBytes    int
	LeaderEpoch int32

	partition.Fetched
	Err error
}
