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
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Replica is the working copy of a partition on one broker: its log, role, high
// watermark and producers. It is wiring for package replica, and may change.
// It is safe for concurrent use.
type Replica struct {
	name     rillog.TopicPartition
	topicID  rillog.TopicID
	brokerID int32
	store    *log.Store
	log      *log.Log
	coder    *batch.Coder
	wall     clock.Wall

	// appending is held from the check of a sequence number until its batch is recorded.
	appending chan struct{}
	// unsettled, guarded by appending, says that the log's settings may not be the role's.
	unsettled bool

	// mu is taken before the log's own, and never held across I/O.
	mu        sync.Mutex
	role      Role
	retired   error
	watermark int64
	producers producers
	// outcomes is replaced with producers, so that a reader from before a cut cannot add to it.
	outcomes *outcomeCache
	wakers   []Waker
	// unwritable is set if damage hid part of the producers' state. Changing it also needs appending.
	unwritable error
	supervisor Supervisor

	// leaderWatermark is what a follower was last told.
	leaderWatermark int64
	// ledEpoch is the last epoch in which this broker led, or -1, and epochStart where the log ended when that began.
	ledEpoch   int32
	epochStart int64
	// trustedFrom is the high watermark from which this leader's cannot be behind an earlier one's.
	trustedFrom int64
	// tracker is nil unless there are followers and ledEpoch is current. Without it there are no feeds.
	tracker *isrTracker
	feeds   []*Feed
	// attended says that the supervisor will come for a review, and fenced that leadership is about to end.
	attended, fenced bool
}

// Open is wiring for package broker. It loads a replica from the store, in the given role.
func Open(ctx context.Context, store *log.Store, brokerID int32, role Role, coder *batch.Coder) (*Replica, error) {
	l, err := store.Log(ctx, role.String(), logConfig(role))
	if err != nil {
		return nil, err
	}
	p := &Replica{
		name: role.TopicPartition, topicID: role.TopicID, brokerID: brokerID, store: store, log: l,
		coder: coder, wall: clock.Of(store.Clock()), appending: make(chan struct{}, 1), role: role, ledEpoch: -1,
	}
	if err := p.loadProducers(ctx); err != nil && ctx.Err() != nil {
		return nil, err
	}
	p.mu.Lock()
	p.watermark = min(p.log.Watermark(), l.Offsets().End)
	p.adopt(role)
	p.mu.Unlock()
	p.log.SetHooks(log.Hooks{Synced: p.wake, Summarize: p.summarize, Recall: p.recall})
	return p, nil
}

func logConfig(role Role) log.Config {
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
func segmentJitter(role Role) int64 {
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
func (p *Replica) Size() int64 { return p.log.Size() }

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
func (p *Replica) Offsets() Offsets {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offsets()
}

// offsets needs mu. It is where the high watermark moves.
func (p *Replica) offsets() Offsets {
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
			p.log.SetWatermark(committed)
		}
		for _, f := range p.feeds {
			f.Stale()
		}
	}
	return Offsets{Start: o.Start, HighWatermark: min(p.watermark, o.End), End: o.End}
}

// checkLeader checks that this broker leads, in the caller's epoch if it names one. It needs mu.
func (p *Replica) checkLeader(epoch int32) error {
	var err error
	switch current := p.role.LeaderEpoch; {
	case p.retired != nil:
		err = p.retired
	case epoch != AnyEpoch && epoch < current:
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

func (p *Replica) asLeader(epoch int32) (Offsets, *topicconfig.Config, int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(epoch); err != nil {
		return Offsets{-1, -1, -1}, nil, -1, err
	}
	return p.offsets(), p.role.Config, p.role.LeaderEpoch, nil
}

// checkWatermark refuses to go by a high watermark that may be below one that an earlier leader gave out.
func (p *Replica) checkWatermark(o Offsets) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if o.HighWatermark < p.trustedFrom {
		return fmt.Errorf("%w: the new leader of %v is waiting for its followers", rillog.ErrOffsetNotAvailable, p.name)
	}
	return nil
}

// Watch signals w at each change of the high watermark or the role, until Unwatch.
func (p *Replica) Watch(w Waker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakers = append(p.wakers, w)
}

// Unwatch undoes one Watch.
func (p *Replica) Unwatch(w Waker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.wakers, w); i >= 0 {
		p.wakers = slices.Delete(p.wakers, i, i+1)
	}
}

func (p *Replica) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signal()
}

// signal is wake with mu held.
func (p *Replica) signal() {
	if p.tracker != nil {
		p.offsets() // followers and the log hear of a new watermark though nobody waits for it
	}
	for _, w := range p.wakers {
		chans.Nudge(w.C)
	}
}
