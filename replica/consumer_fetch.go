package replica

import (
	"context"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/log"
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
	if m.fetchOnce(ctx, &req) || req.MaxWait <= 0 {
		return nil
	}
	wake := make(chan struct{}, 1)
	for i := range req.Parts {
		if p, err := m.Partition(req.Parts[i].TopicPartition); err == nil {
			p.Watch(wake)
			defer p.Unwatch(wake)
		}
	}
	chans.Nudge(wake) // for what has changed since the first read
	return m.awaitRecords(ctx, &req, wake, nil)
}

// awaitRecords follows a fetchOnce that was not enough, and reads again at each wake. Closing stop ends the wait.
func (m *Manager) awaitRecords(ctx context.Context, req *FetchSet, wake, stop <-chan struct{}) error {
	wait := req.MaxWait
	if slices.ContainsFunc(req.Parts, func(part FetchPart) bool { return part.Gap }) {
		wait = min(wait/2, gapWait) // kafka-go does not move on a reply that took all of its wait
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for {
		// The client chooses how long this waits, so it holds no records meanwhile.
		for i := range req.Parts {
			req.Parts[i].Batches = nil
		}
		if req.Allocator != nil {
			req.Allocator.Release()
		}
		last := true
		select {
		case <-wake:
			last = false
		case <-timer.C:
		case <-stop:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-m.ctx.Done():
			return context.Cause(m.ctx)
		}
		if m.fetchOnce(ctx, req) || last {
			return nil
		}
	}
}

// fetchOnce reports whether the results are worth a reply.
func (m *Manager) fetchOnce(ctx context.Context, req *FetchSet) (enough bool) {
	total, room, allowed := 0, min(req.MaxBytes, maxFetchBytes), len(req.Parts)
	if req.session != nil {
		req.session.extend(req)
		allowed = len(req.session.entries)
	}
	for i := range req.Parts {
		part := &req.Parts[i]
		p := m.sourceOf(req, part)
		if part.denied { // that must not make a client spin which has other partitions to wait for
			allowed--
			enough = enough || allowed == 0
			continue
		}
		if p == nil {
			enough = true
			continue
		}
		uncommitted := m.fetchPart(ctx, p, part, req.Rack != "", partition.FetchRequest{
			Offset: part.Offset, LeaderEpoch: part.LeaderEpoch, MaxBytes: min(part.MaxBytes, room), Strict: total > 0, Stable: req.Stable, Allocator: req.Allocator,
		})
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
		due := part.Err != nil || next < end
		enough, part.settled = enough || due, !due && !uncommitted
		total, room = total+len(part.Batches), room-len(part.Batches)
		if len(part.Batches) == 0 && next < end && part.Err == nil && room < part.MaxBytes {
			room = 0 // the reply is nearly full, so spare the other parts a look at the disk
		}
	}
	return enough || total >= req.MinBytes
}

// sourceOf returns the replica to read a part from, or nil once the part has its answer.
func (m *Manager) sourceOf(req *FetchSet, part *FetchPart) *partition.Replica {
	first := !part.read
	part.Fetched, part.read, part.settled = partition.Fetched{LogStart: -1, HighWatermark: -1, LastStable: -1}, true, false
	byID := part.TopicID != (rillog.TopicID{})
	if byID && part.Topic == "" {
		if part.Topic = m.NameOfTopic(part.TopicID); part.Topic == "" {
			part.Err = rillog.ErrUnknownTopicID
			return nil
		}
	}
	if first && req.Authorize != nil {
		part.Err = req.Authorize(part.Topic)
		part.denied = part.Err != nil
	}
	if part.denied {
		return nil
	}
	p, err := m.Partition(part.TopicPartition)
	if byID && err == nil && p.Role().TopicID != part.TopicID {
		err = rillog.ErrUnknownTopicID
	}
	if part.Err = err; err != nil {
		return nil
	}
	if part.entry != nil {
		part.entry.listenTo(p)
	}
	// Only once, or a part that is to be served here would be referred while it waits for MinBytes.
	if first && req.Rack != "" && m.refer(p, part, req.Rack, req.Client) {
		return nil
	}
	return p
}

// NameOfTopic is empty for a topic that neither the replicas nor the image know.
func (m *Manager) NameOfTopic(id rillog.TopicID) string {
	if name, ok := m.TopicName(id); ok {
		return name
	}
	if t := m.broker.View.Image().TopicByID(id); t != nil {
		return t.Name
	}
	return ""
}

// refer answers a part with a follower in the consumer's rack, if this broker is in another.
func (m *Manager) refer(p *partition.Replica, part *FetchPart, rack string, client uint64) bool {
	image := m.broker.View.Image()
	near := func(id int32) bool {
		b, alive := image.Broker(id)
		return alive && b.Rack == rack && b.Port != 0
	}
	// A follower of the first release would send the consumer back.
	if self, _ := image.Broker(m.broker.ID); self.Rack == rack || image.Level < metadata.Level2 {
		return false
	}
	if part.PreferredReplica, part.Referred = p.PreferredReplica(partition.ReaderAt{Client: client, Offset: part.Offset}, part.LeaderEpoch, near); part.Referred {
		o := p.Offsets()
		part.LogStart, part.HighWatermark, part.LastStable = o.Start, o.HighWatermark, min(p.LastStableOffset(), o.HighWatermark)
	}
	return part.Referred
}

// fetchPart reports whether it read from a follower that holds uncommitted records.
func (m *Manager) fetchPart(ctx context.Context, p *partition.Replica, part *FetchPart, mayFollow bool, req partition.FetchRequest) (uncommitted bool) {
	if mayFollow && p.Role().Leader != m.broker.ID {
		part.Fetched, uncommitted, part.Err = p.FetchAsFollower(ctx, req, m.cfg.MaxLag)
	} else {
		part.Fetched, part.Err = p.Fetch(ctx, req)
	}
	return uncommitted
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
	// Rack, unless empty, lets a follower serve the consumer, and a leader refer it to one in that rack.
	Rack string
	// Client goes with Rack, and tells one consumer from most others.
	Client uint64
	// Authorize, unless nil, may refuse a topic. It is also asked about those that a session remembers.
	Authorize func(topic string) error

	session *fetchSession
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
	// TopicID must match, unless it is zero. With it, an empty Topic is filled in.
	TopicID     rillog.TopicID
	Offset      int64
	MaxBytes    int
	LeaderEpoch int32

	partition.Fetched
	Err error
	// Referred says that the consumer should fetch from PreferredReplica instead.
	Referred         bool
	PreferredReplica int32

	read, denied bool
	// settled says that reading on would give nothing new until the replica changes.
	settled bool
	entry   *sessionEntry
}
