package replica

import (
	"errors"
	"math"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition"
)

// copies is a fetcher's partitions. A round touches only those that the last
// reply named, and those that rest after a failure.
type copies struct {
	m        *Manager
	byName   map[rillog.TopicPartition]*copying
	bySlot   map[int32]*copying
	lastSlot int32
	// due are to be reported in the next request, and left are slots to end in it.
	due     []*copying
	left    []fetchReport
	resting map[*copying]time.Time
	// cutting holds a token for each log that is being cut.
	cutting chan struct{}
}

// copying is one partition, in one leader epoch.
type copying struct {
	replica *partition.Replica
	ref     partition.Ref
	epoch   int32
	// slot is 0 while the leader does not have the partition in its session.
	slot     int32
	due      bool
	reported partition.Position
	permit   int64
	failures int
	cut      *cut
	// refused says that a refusal to cut has been logged.
	refused bool
}

func newCopies(m *Manager) copies {
	return copies{
		m: m, byName: map[rillog.TopicPartition]*copying{}, bySlot: map[int32]*copying{},
		resting: map[*copying]time.Time{}, cutting: make(chan struct{}, maxCuts),
	}
}

func (cs *copies) update(changes map[rillog.TopicPartition]*partition.Replica) {
	for tp, p := range changes {
		c := cs.byName[tp]
		if c != nil && (p != c.replica || p.Role().LeaderEpoch != c.epoch) {
			cs.leave(c, fetchReport{Verb: verbLeave})
			delete(cs.byName, tp)
			delete(cs.resting, c)
			c = nil
		}
		if p == nil {
			continue
		}
		if c == nil {
			role := p.Role()
			c = &copying{replica: p, ref: partition.Ref{TopicPartition: tp, TopicID: role.TopicID}, epoch: role.LeaderEpoch}
			cs.byName[tp] = c
		}
		if _, resting := cs.resting[c]; !resting {
			cs.report(c)
		}
	}
}

// reattach begins a new session.
func (cs *copies) reattach() {
	clear(cs.bySlot)
	clear(cs.resting)
	cs.left = nil
	for _, c := range cs.byName {
		c.slot = 0
		cs.report(c)
	}
}

func (cs *copies) report(c *copying) {
	if !c.due {
		c.due, cs.due = true, append(cs.due, c)
	}
}

func (cs *copies) leave(c *copying, last fetchReport) {
	if last.Slot = c.slot; c.slot != 0 {
		cs.left = append(cs.left, last)
		delete(cs.bySlot, c.slot)
	}
	c.slot, c.due = 0, false
}

// rest takes a partition out of the session for a while, so that it holds up no other.
func (cs *copies) rest(c *copying, cause error, own bool) {
	verb := verbLeave
	if own && (errors.Is(cause, rillog.ErrDiskFull) || errors.Is(cause, rillog.ErrStorage)) {
		verb = verbGiveUp
	}
	cs.leave(c, fetchReport{Verb: verb})
	cs.resting[c] = time.Now().Add(backoff(c.failures))
	if c.failures++; c.failures == 12 && cs.m.life.Err() == nil {
		cs.m.cfg.Logger.Warn("cannot copy a partition", "partition", c.ref.String(), "error", cause)
	}
}

// reports waits until all that was applied is synced: the first wait starts one
// commit for every partition. It also says how long until one has rested enough.
func (cs *copies) reports(into []fetchReport) (_ []fetchReport, untilRetry time.Duration) {
	now := time.Now()
	for c, until := range cs.resting {
		if !until.After(now) {
			delete(cs.resting, c)
			cs.report(c)
		}
	}
	into, cs.left = append(into, cs.left...), nil
	for _, c := range cs.due {
		if !c.due || cs.awaitsCut(c) {
			continue
		}
		at, err := c.replica.Position(cs.m.life)
		if c.due = false; err == nil && at.LeaderEpoch != c.epoch {
			err = rillog.ErrFencedLeaderEpoch // the change is on its way here
		}
		if err != nil {
			cs.rest(c, err, true)
			continue
		}
		c.reported, at.Permit = at, c.permit
		r := fetchReport{Verb: verbAdvance, Position: at}
		if c.slot == 0 {
			cs.lastSlot = cs.lastSlot%math.MaxInt32 + 1
			c.slot, cs.bySlot[cs.lastSlot], r.Verb, r.Replica = cs.lastSlot, c, verbAttach, c.ref
		}
		r.Slot = c.slot
		into = append(into, r)
	}
	clear(cs.due)
	into, cs.due, cs.left = append(into, cs.left...), cs.due[:0], nil
	untilRetry = math.MaxInt64
	for _, until := range cs.resting {
		untilRetry = min(untilRetry, max(0, time.Until(until)))
	}
	return into, untilRetry
}

func (cs *copies) apply(s partition.Supply) {
	c := cs.bySlot[s.Slot]
	switch {
	case c == nil:
		return
	case s.Step == partition.StepRefuse:
		cs.rest(c, s.Err, false)
		return
	case c.cut != nil: // the leader still goes by the report from before the cut
		return
	case s.Step == partition.StepTruncate:
		cs.beginCut(c, s)
		return
	}
	// Only Close interrupts this, so that no change to a log is left half known.
	err := c.replica.Apply(cs.m.life, c.epoch, s)
	if refusal, ok := errors.AsType[*partition.Refusal](err); ok {
		cs.refuse(c, refusal)
		return
	}
	if err != nil {
		cs.rest(c, err, true)
		return
	}
	if s.Step == partition.StepRestart {
		c.permit = s.Permit
	} else if c.failures = 0; len(s.Data) == 0 && s.Start <= c.reported.Start {
		return
	}
	cs.report(c)
}
