package partition

import (
	"math"
	"slices"
	"time"
)

// isrTracker is not safe for concurrent use.
type isrTracker struct {
	self int32
	// epochStart is where the log ended when the epoch began.
	epochStart     int64
	partitionEpoch int32
	minISR         int
	followers      []follower
	// pending is the one proposal that may yet be committed. Only a role with a
	// newer partition epoch, or the acceptance of no change, ends it.
	pending *proposal
	// resignation stops the high watermark, whatever becomes of the ISR.
	resignation *Resignation
}

type follower struct {
	id     int32
	inSync bool // in the committed ISR
	// proposed and joining followers hold back the high watermark as if they were in sync.
	proposed, joining bool
	attached, failed  bool

	// brokerEpoch and partitionEpoch are those of its last report. removedAt is the
	// partition epoch that took it out of the ISR, and voids earlier reports.
	brokerEpoch               int64
	partitionEpoch, removedAt int32
	// start, synced and end are -1 until it reports.
	start, synced, end int64

	// It had all that the leader had at caughtUpAt. It will have all that the
	// leader had at targetAt once it reaches target.
	caughtUpAt, targetAt time.Time
	target               int64
	// admittedAt starts a member's first period of grace, or a wait for it to join.
	admittedAt  time.Time
	retryJoinAt time.Time

	// confirmed is the last probe that it sent back. It has owed another since probedAt, unless that is zero.
	confirmed int64
	probedAt  time.Time
}

// newISRTracker begins an epoch.
func newISRTracker(role Role, epochStart int64, now time.Time) *isrTracker {
	t := &isrTracker{self: role.Leader, epochStart: epochStart}
	t.commit(role, now)
	return t
}

// commit takes the partition's state from the controller.
func (t *isrTracker) commit(role Role, now time.Time) {
	if role.PartitionEpoch != t.partitionEpoch {
		t.pending = nil
	}
	followers := make([]follower, 0, len(role.Replicas))
	for _, id := range role.Replicas {
		if id == t.self {
			continue
		}
		f := follower{id: id, brokerEpoch: -1, start: -1, synced: -1, end: -1, target: -1}
		if known := t.find(id); known != nil {
			f = *known
		}
		switch inSync := slices.Contains(role.ISR, id); {
		case inSync && !f.inSync:
			f.inSync, f.joining, f.admittedAt = true, false, now
		case !inSync && f.inSync:
			f.inSync, f.removedAt = false, role.PartitionEpoch
		}
		f.proposed = f.proposed && t.pending != nil
		followers = append(followers, f)
	}
	t.followers, t.partitionEpoch, t.minISR = followers, role.PartitionEpoch, int(role.MinISR)
}

func (t *isrTracker) find(id int32) *follower {
	for i := range t.followers {
		if t.followers[i].id == id {
			return &t.followers[i]
		}
	}
	return nil
}

// hasMinISR reports whether the committed ISR has min.insync.replicas members.
func (t *isrTracker) hasMinISR() bool {
	members := 1
	for i := range t.followers {
		if t.followers[i].inSync {
			members++
		}
	}
	return members >= t.minISR
}

// watermark is the offset below which every replica that could be elected has
// synced, given how far the leader has. It is -1 while that must stand still.
func (t *isrTracker) watermark(synced int64) int64 {
	if !t.hasMinISR() || t.resignation != nil {
		return -1
	}
	for i := range t.followers {
		if f := &t.followers[i]; f.inSync || f.proposed || f.joining {
			synced = min(synced, f.synced)
		}
	}
	return synced
}

// appended notes that the leader's log has grown past end.
func (t *isrTracker) appended(end int64, now time.Time) {
	for i := range t.followers {
		if f := &t.followers[i]; f.synced >= end {
			f.caughtUpAt = now
		}
	}
}

// report takes the position of a follower whose log agrees with the leader's,
// which ends at end. It returns whether the follower is waiting to join.
func (t *isrTracker) report(from BrokerSession, at Position, end int64, now time.Time) (outside bool) {
	f := t.find(from.ID)
	if f == nil {
		return false
	}
	f.attached, f.failed = true, f.failed && at.Synced <= f.synced && at.Synced < end
	f.brokerEpoch, f.partitionEpoch = from.Epoch, at.PartitionEpoch
	f.start, f.synced, f.end = at.Start, at.Synced, at.End
	if f.synced >= f.target {
		if f.targetAt.After(f.caughtUpAt) {
			f.caughtUpAt = f.targetAt
		}
		f.target, f.targetAt = end, now
	}
	if f.synced >= end {
		f.caughtUpAt = now
	}
	return !f.inSync && t.pending == nil && !now.Before(f.retryJoinAt)
}

// detach notes that a follower has stopped fetching, or must first cut its log.
func (t *isrTracker) detach(id int32, failed bool) {
	if f := t.find(id); f != nil {
		f.attached, f.joining, f.failed = false, false, f.failed || failed
	}
}

// endOf is where a follower's log ended at its last report, or -1.
func (t *isrTracker) endOf(id int32) int64 {
	if f := t.find(id); f != nil {
		return f.end
	}
	return -1
}

// lowestStart is the lowest log start among the followers in sync.
func (t *isrTracker) lowestStart() int64 {
	lowest := int64(math.MaxInt64)
	for i := range t.followers {
		if f := &t.followers[i]; f.inSync {
			lowest = min(lowest, f.start)
		}
	}
	return lowest
}

// agreeing lists the followers, but for one, that have shown their logs to be a prefix of the leader's.
func (t *isrTracker) agreeing(except int32) (ids []int32) {
	for i := range t.followers {
		if f := &t.followers[i]; f.end >= 0 && f.id != except {
			ids = append(ids, f.id)
		}
	}
	return ids
}

// resign commits nothing more in this epoch.
func (t *isrTracker) resign(r *Resignation) { t.resignation = r }

// Resignation is nil before Resign.
func (t *isrTracker) Resignation() *Resignation { return t.resignation }
