package replica

import (
	"errors"
	"math"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition"
)

// fetchPartitions is a fetcher's partitions. A round touches only those that the last
// reply named, and those that back off after a failure.
type fetchPartitions struct {
	m        *Manager
	byName   map[rillog.TopicPartition]*fetchPartition
	bySlot   map[int32]*fetchPartition
	lastSlot int32
	// due are to be reported in the next request, and left are slots to end in it.
	due     []*fetchPartition
	left    []fetchReport
	retryAt map[*fetchPartition]time.Time
	// truncating holds a token for each log that is being cut.
	truncating chan struct{}
}

// fetchPartition is one partition, in one leader epoch.
type fetchPartition struct {
	replica *partition.Replica
	ref     partition.Ref
	epoch   int32
	// slot is 0 while the leader does not have the partition in its session.
	slot       int32
	due        bool
	reported   partition.Position
	purgeToken int64
	failures   int
	truncation *truncation
	// refused says that a refusal to cut has been logged.
	refused bool
}

func newFetchPartitions(m *Manager) fetchPartitions {
	return fetchPartitions{
		m: m, byName: map[rillog.TopicPartition]*fetchPartition{}, bySlot: map[int32]*fetchPartition{},
		retryAt: map[*fetchPartition]time.Time{}, truncating: make(chan struct{}, maxTruncations),
	}
}

func (cs *fetchPartitions) update(changes map[rillog.TopicPartition]*partition.Replica) {
	for tp, p := range changes {
		c := cs.byName[tp]
		if c != nil && (p != c.replica || p.Role().LeaderEpoch != c.epoch) {
			cs.leave(c, fetchReport{Kind: reportLeave})
			delete(cs.byName, tp)
			delete(cs.retryAt, c)
			c = nil
		}
		if p == nil {
			continue
		}
		if c == nil {
			role := p.Role()
			c = &fetchPartition{replica: p, ref: partition.Ref{TopicPartition: tp, TopicID: role.TopicID}, epoch: role.LeaderEpoch}
			cs.byName[tp] = c
		}
		if _, resting := cs.retryAt[c]; !resting {
			cs.report(c)
		}
	}
}

// reattach begins a new session.
func (cs *fetchPartitions) reattach() {
	clear(cs.bySlot)
	clear(cs.retryAt)
	cs.left = nil
	for _, c := range cs.byName {
		c.slot = 0
		cs.report(c)
	}
}

func (cs *fetchPartitions) report(c *fetchPartition) {
	if !c.due {
		c.due, cs.due = true, append(cs.due, c)
	}
}

func (cs *fetchPartitions) leave(c *fetchPartition, last fetchReport) {
	if last.Slot = c.slot; c.slot != 0 {
		cs.left = append(cs.left, last)
		delete(cs.bySlot, c.slot)
	}
	c.slot, c.due = 0, false
}

// backOff takes a partition out of the session for a while, so that it holds up no other.
func (cs *fetchPartitions) backOff(c *fetchPartition, cause error, own bool) {
	kind := reportLeave
	if own && (errors.Is(cause, rillog.ErrDiskFull) || errors.Is(cause, rillog.ErrStorage)) {
		kind = reportWriteFailed
	}
	cs.leave(c, fetchReport{Kind: kind})
	cs.retryAt[c] = time.Now().Add(retryBackoff.Delay(c.failures))
	if c.failures++; c.failures == 12 && cs.m.ctx.Err() == nil {
		cs.m.cfg.Logger.Warn("cannot copy a partition", "partition", c.ref.String(), "error", cause)
	}
}

// reports waits until all that was applied is synced: the first wait starts one
// commit for every partition. It also says how long until one is retried.
func (cs *fetchPartitions) reports(into []fetchReport) (_ []fetchReport, untilRetry time.Duration) {
	now := time.Now()
	for c, until := range cs.retryAt {
		if !until.After(now) {
			delete(cs.retryAt, c)
			cs.report(c)
		}
	}
	into, cs.left = append(into, cs.left...), nil
	for _, c := range cs.due {
		if !c.due || cs.awaitsTruncation(c) {
			continue
		}
		at, err := c.replica.Position(cs.m.ctx)
		if c.due = false; err == nil && at.LeaderEpoch != c.epoch {
			err = rillog.ErrFencedLeaderEpoch // the change is on its way here
		}
		if err != nil {
			cs.backOff(c, err, true)
			continue
		}
		c.reported, at.PurgeToken = at, c.purgeToken
		r := fetchReport{Kind: reportAdvance, Position: at}
		if c.slot == 0 {
			cs.lastSlot = cs.lastSlot%math.MaxInt32 + 1
			c.slot, cs.bySlot[cs.lastSlot], r.Kind, r.Replica = cs.lastSlot, c, reportAttach, c.ref
		}
		r.Slot = c.slot
		into = append(into, r)
	}
	clear(cs.due)
	into, cs.due, cs.left = append(into, cs.left...), cs.due[:0], nil
	untilRetry = math.MaxInt64
	for _, until := range cs.retryAt {
		untilRetry = min(untilRetry, max(0, time.Until(until)))
	}
	return into, untilRetry
}

func (cs *fetchPartitions) apply(s partition.FollowerReply) {
	c := cs.bySlot[s.Slot]
	switch {
	case c == nil:
		return
	case s.Action == partition.ActionRefuse:
		cs.backOff(c, s.Err, false)
		return
	case c.truncation != nil: // the leader still goes by the report from before the cut
		return
	case s.Action == partition.ActionTruncate:
		cs.beginTruncation(c, s)
		return
	}
	// Only Close interrupts this, so that no change to a log is left half known.
	err := c.replica.Apply(cs.m.ctx, c.epoch, s)
	if refusal, ok := errors.AsType[*partition.TruncateRefusal](err); ok {
		cs.refuse(c, refusal)
		return
	}
	if err != nil {
		cs.backOff(c, err, true)
		return
	}
	if s.Action == partition.ActionRestart {
		c.purgeToken = s.PurgeToken
	} else if c.failures = 0; len(s.Data) == 0 && s.Start <= c.reported.Start {
		return
	}
	cs.report(c)
}
