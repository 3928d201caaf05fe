package partition

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Replica is the working copy of a partition on one broker: its log, role, high
// watermark and producers. It is wiring, and may change.
// It is safe for concurrent use.
type Replica struct {
	host    *Host
	name    rillog.TopicPartition
	topicID rillog.TopicID
	log     *log.Log
	// rewinds counts the truncations that lowered the high watermark. It changes under mu, before the next append.
	rewinds atomic.Int64

	// appending is held from the check of a sequence number until its batch is recorded.
	appending chans.Mutex
	// logConfigStale, guarded by appending, says that the log's settings may not be the role's.
	logConfigStale bool
	// conflicts is guarded by appending too.
	conflicts answeredConflicts
	// probes counts the reads that have asked the followers to confirm this leader. It changes under mu.
	probes atomic.Int64

	// mu is taken before the log's own, and never held across I/O.
	mu          sync.Mutex
	role        Role
	closeErr    error
	watermark   int64
	producers   producers
	firstOffers firstOffers
	// outcomes is replaced with producers, so that a reader from before a cut cannot add to it.
	outcomes  *outcomeCache
	watchers  []chan struct{}
	listeners []Listener
	// producersErr is set if damage hid part of the producers' state. Changing it also needs appending.
	producersErr error

	// leaderWatermark is what a follower was last told.
	leaderWatermark int64
	// ledEpoch is the last epoch in which this broker led, or -1, and epochStart where the log ended when that began.
	ledEpoch   int32
	epochStart int64
	// trustedFrom is the high watermark from which this leader's cannot be behind an earlier one's.
	trustedFrom int64
	// tracker is nil unless there are followers and ledEpoch is current. Without it followers is empty.
	tracker       *isrTracker
	followers     []*SessionPartition
	followerReads followerReads
	// reviewScheduled says that ReviewISR will be called, and fenced that leadership is about to end.
	reviewScheduled, fenced bool
	// stepDowns counts the times that fenced was set, since a leader can come back within its epoch.
	stepDowns int64
}

// Open loads a replica from the store, in the given role.
func Open(ctx context.Context, h *Host, role Role) (*Replica, error) {
	l, err := h.store.Log(ctx, role.String(), logConfig(role))
	if err != nil {
		return nil, err
	}
	p := &Replica{
		host: h, name: role.TopicPartition, topicID: role.TopicID, log: l,
		role: role, ledEpoch: -1,
	}
	if err := p.loadProducers(ctx); err != nil && ctx.Err() != nil {
		return nil, err
	}
	p.mu.Lock()
	p.watermark = min(p.log.Watermark(), l.Offsets().End)
	p.producers.dropCommitted(p.watermark)
	p.applyRole(role)
	p.mu.Unlock()
	p.log.SetHooks(log.Hooks{Synced: p.advanceAndNotify, Summarize: p.summarize, SummarizeBelow: p.summarizeBefore, Aborted: p.abortedForIndex})
	p.log.IndexKeys(role.Config.Table != topicconfig.NoTable)
	p.advanceAndNotify() // a sync that ended just now has called the hook of the log's previous replica
	return p, nil
}

// Size is the number of bytes in the partition's segments.
func (p *Replica) Size() int64 { return p.log.Size() }

// checkLeader checks that this broker leads, in the caller's epoch if it names one. It needs mu.
func (p *Replica) checkLeader(epoch int32) error {
	var err error
	switch current := p.role.LeaderEpoch; {
	case p.closeErr != nil:
		err = p.closeErr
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

// Close fails every later call with reason, and releases those who wait. The log stays open.
func (p *Replica) Close(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeErr = reason
	p.detachFollowers()
	p.notify()
}

// Drain waits for an append that was under way at Close.
func (p *Replica) Drain(ctx context.Context) error {
	if err := p.appending.Lock(ctx); err != nil {
		return err
	}
	p.appending.Unlock()
	return nil
}

// Log is the partition's log.
func (p *Replica) Log() *log.Log { return p.log }

// Lag is how far the log ends below the leader's high watermark, as last heard.
func (p *Replica) Lag() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(0, p.leaderWatermark-p.log.Offsets().End)
}

// LogEnd says where the log ends, for an election among replicas that may be incomplete.
func (p *Replica) LogEnd() log.End {
	end := p.log.End()
	end.Damaged = p.Unreadable() || p.log.MarkedDamaged()
	return end
}

// ReplicaEnds gives the end offset of each assigned replica, by broker id. A
// leader knows what each follower last told it, and a follower only its own.
// What is not known is -1.
func (p *Replica) ReplicaEnds() map[int32]int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	ends := map[int32]int64{}
	for _, id := range p.role.Replicas {
		if ends[id] = -1; p.tracker != nil && p.leads() {
			ends[id] = p.tracker.endOf(id)
		}
	}
	ends[p.host.brokerID] = p.log.Offsets().End
	return ends
}
