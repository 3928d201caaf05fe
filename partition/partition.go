// Package partition is one replica of a partition: a log, with its role, its
// high watermark and the state that makes producers idempotent.
//
// A program gets a [Partition] from its broker, to read it and see its state.
// It shows this broker's copy alone. To write use package producer, and to read
// from whichever broker leads, package consumer.
//
//	part, err := b.Partition("orders", 0)
//	for entry, err := range part.Read(ctx, part.Offsets().Start) {
//		...
//	}
package partition

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/hatch"
	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/replication"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition/internal/isr"
)

type replicaHatch = hatch.To[replication.Replica]

// Partition is this broker's replica of a partition. It is safe for concurrent use.
type Partition struct {
	replicaHatch
	name     metadata.TopicPartition
	topicID  metadata.TopicID
	brokerID int32
	store    *log.Store
	log      *log.Log
	stored   replication.Log
	coder    *batch.Coder
	wall     clock.Wall

	// appending is held from the check of a sequence number until its batch is recorded.
	appending chan struct{}
	// unsettled, guarded by appending, says that the log's settings may not be the role's.
	unsettled bool

	// mu is taken before the log's own, and never held across I/O.
	mu        sync.Mutex
	role      metadata.Role
	retired   error
	watermark int64
	producers producers
	// outcomes is replaced with producers, so that a reader from before a cut cannot add to it.
	outcomes *outcomeCache
	wakers   []metadata.Waker
	// unwritable is set if damage hid part of the producers' state. Changing it also needs appending.
	unwritable error
	supervisor replication.Supervisor

	// leaderWatermark is what a follower was last told.
	leaderWatermark int64
	// ledEpoch is the last epoch in which this broker led, or -1, and epochStart where the log ended when that began.
	ledEpoch   int32
	epochStart int64
	// trustedFrom is the high watermark from which this leader's cannot be behind an earlier one's.
	trustedFrom int64
	// tracker is nil unless there are followers and ledEpoch is current. Without it there are no feeds.
	tracker *isr.Tracker
	feeds   []*replication.Feed
	// attended says that the supervisor will come for a review, and fenced that leadership is about to end.
	attended, fenced bool
}

// replicated has the methods by which a broker writes to a partition and copies it.
type replicated struct{ *Partition }

// For is wiring for package broker. It returns what a program may see of a replica.
func For(r replication.Replica) *Partition { return r.(replicated).Partition }

// Open is wiring for package broker. It loads a replica from the store, in the given role.
func Open(ctx context.Context, store *log.Store, brokerID int32, role metadata.Role, coder *batch.Coder) (replication.Replica, error) {
	l, err := store.Log(ctx, role.String(), logConfig(role))
	if err != nil {
		return nil, err
	}
	p := &Partition{
		name: role.TopicPartition, topicID: role.TopicID, brokerID: brokerID, store: store, log: l,
		coder: coder, wall: clock.From(ctx), appending: make(chan struct{}, 1), role: role, stored: hatch.Open(l), ledEpoch: -1,
	}
	p.replicaHatch = hatch.New[replication.Replica](replicated{p})
	if err := p.loadProducers(ctx); err != nil && ctx.Err() != nil {
		return nil, err
	}
	p.mu.Lock()
	p.watermark = min(p.stored.Watermark(), l.Offsets().End)
	p.adopt(role)
	p.mu.Unlock()
	p.stored.SetHooks(replication.Hooks{Synced: p.wake, Summarize: p.summarize, Recall: p.recall})
	return replicated{p}, nil
}

func logConfig(role metadata.Role) log.Config {
	c := role.Config
	cfg := log.Config{
		Owner:         role.TopicID.String(),
		SegmentBytes:  cmp.Or(c.InternalSegmentBytes, c.SegmentBytes),
		SegmentAge:    millis(c.SegmentMs - segmentJitter(role)),
		IndexBytes:    max(1, c.IndexIntervalBytes),
		MaxIndexBytes: c.SegmentIndexBytes,
	}
	if !c.Durable() {
		cfg.FlushMessages, cfg.FlushInterval = c.FlushMessages, millis(c.FlushMs)
	}
	return cfg
}

// segmentJitter is below segment.ms. It is drawn once for each partition, so
// that partitions roll at different times, while a restart changes nothing.
func segmentJitter(role metadata.Role) int64 {
	bound := min(role.Config.SegmentJitterMs, role.Config.SegmentMs)
	if bound <= 0 {
		return 0
	}
	return rand.New(rand.NewPCG(binary.BigEndian.Uint64(role.TopicID[:]), uint64(role.Partition))).Int64N(bound)
}

func millis(n int64) time.Duration {
	return time.Duration(min(n, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// Size is the number of bytes in the partition's segments.
func (p *Partition) Size() int64 { return p.log.Size() }

// Offsets are a partition's bounds. Start <= HighWatermark <= End.
type Offsets struct {
	// Start is the first offset that can be read.
	Start int64
	// HighWatermark ends the committed records, the only ones that consumers see.
	HighWatermark int64
	// End is the offset that the next record gets.
	End int64
}

// Offsets returns the partition's bounds at one moment.
func (p *Partition) Offsets() Offsets {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offsets()
}

// offsets needs mu. It is where the high watermark moves.
func (p *Partition) offsets() Offsets {
	o := p.log.Offsets()
	committed := o.Durable
	if !p.role.Config.Durable() {
		committed = o.End
	}
	switch {
	case len(p.role.Replicas) <= 1:
	case p.tracker != nil && p.leads():
		committed = p.tracker.Watermark(committed)
	default:
		committed = min(committed, p.leaderWatermark)
	}
	if committed = max(committed, o.Start); committed > p.watermark {
		if p.watermark = committed; len(p.role.Replicas) > 1 {
			p.stored.SetWatermark(committed)
		}
		for _, f := range p.feeds {
			f.Stale()
		}
	}
	return Offsets{Start: o.Start, HighWatermark: min(p.watermark, o.End), End: o.End}
}

// checkLeader checks that this broker leads, in the caller's epoch if it names one. It needs mu.
func (p *Partition) checkLeader(epoch int32) error {
	var err error
	switch current := p.role.LeaderEpoch; {
	case p.retired != nil:
		err = p.retired
	case epoch != metadata.AnyEpoch && epoch < current:
		err = rillog.ErrFencedLeaderEpoch
	case epoch > current:
		err = rillog.ErrUnknownLeaderEpoch
	case !p.leads() || p.fenced:
		err = rillog.ErrNotLeader
	default:
		return nil
	}
	return fmt.Errorf("%v: %w", p.name, err)
}

func (p *Partition) asLeader(epoch int32) (Offsets, *metadata.TopicConfig, int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(epoch); err != nil {
		return Offsets{-1, -1, -1}, nil, -1, err
	}
	return p.offsets(), p.role.Config, p.role.LeaderEpoch, nil
}

// checkWatermark refuses to go by a high watermark that may be below one that an earlier leader gave out.
func (p *Partition) checkWatermark(o Offsets) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if o.HighWatermark < p.trustedFrom {
		return fmt.Errorf("%w: the new leader of %v is waiting for its followers", rillog.ErrOffsetNotAvailable, p.name)
	}
	return nil
}

// Watch signals w at each change of the high watermark or the role, until Unwatch.
func (p replicated) Watch(w metadata.Waker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakers = append(p.wakers, w)
}

// Unwatch undoes one Watch.
func (p replicated) Unwatch(w metadata.Waker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.wakers, w); i >= 0 {
		p.wakers = slices.Delete(p.wakers, i, i+1)
	}
}

func (p *Partition) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signal()
}

// signal is wake with mu held.
func (p *Partition) signal() {
	if p.tracker != nil {
		p.offsets() // followers and the log hear of a new watermark though nobody waits for it
	}
	for _, w := range p.wakers {
		chans.Nudge(w.C)
	}
}
