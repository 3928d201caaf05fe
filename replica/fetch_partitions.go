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
	// due are to be reported in the next request, and left are the reports for it that have no position.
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

func (fps *fetchPartitions) update(changes map[rillog.TopicPartition]*partition.Replica) {
	for tp, p := range changes {
		fp := fps.byName[tp]
		if fp != nil && (p != fp.replica || p.Role().LeaderEpoch != fp.epoch) {
			fps.leave(fp, fetchReport{Kind: reportLeave})
			delete(fps.byName, tp)
			delete(fps.retryAt, fp)
			fp = nil
		}
		if p == nil {
			continue
		}
		if fp == nil {
			role := p.Role()
			fp = &fetchPartition{replica: p, ref: partition.Ref{TopicPartition: tp, TopicID: role.TopicID}, epoch: role.LeaderEpoch}
			fps.byName[tp] = fp
		}
		if _, resting := fps.retryAt[fp]; !resting {
			fps.markDue(fp)
		}
	}
}

// reattach begins a new session.
func (fps *fetchPartitions) reattach() {
	clear(fps.bySlot)
	clear(fps.retryAt)
	fps.left = nil
	for _, fp := range fps.byName {
		fp.slot = 0
		fps.markDue(fp)
	}
}

func (fps *fetchPartitions) markDue(fp *fetchPartition) {
	if !fp.due {
		fp.due, fps.due = true, append(fps.due, fp)
	}
}

func (fps *fetchPartitions) leave(fp *fetchPartition, last fetchReport) {
	if last.Slot = fp.slot; fp.slot != 0 {
		fps.left = append(fps.left, last)
		delete(fps.bySlot, fp.slot)
	}
	fp.slot, fp.due = 0, false
}

// backOff takes a partition out of the session for a while, so that it holds up no other.
func (fps *fetchPartitions) backOff(fp *fetchPartition, cause error, own bool) {
	kind := reportLeave
	if own && (errors.Is(cause, rillog.ErrDiskFull) || errors.Is(cause, rillog.ErrStorage)) {
		kind = reportWriteFailed
	}
	fps.leave(fp, fetchReport{Kind: kind})
	fps.retryAt[fp] = time.Now().Add(retryBackoff.Delay(fp.failures))
	if fp.failures++; fp.failures == 12 && fps.m.ctx.Err() == nil {
		fps.m.cfg.Logger.Warn("cannot copy a partition", "partition", fp.ref.String(), "error", cause)
	}
}

// syncAndReport returns the reports for the next fetch, once all that was applied is synced: the first
// wait starts one commit for every partition. It also says how long until a failed partition is retried.
func (fps *fetchPartitions) syncAndReport(into []fetchReport) (_ []fetchReport, untilRetry time.Duration) {
	now := time.Now()
	for fp, until := range fps.retryAt {
		if !until.After(now) {
			delete(fps.retryAt, fp)
			fps.markDue(fp)
		}
	}
	into, fps.left = append(into, fps.left...), nil
	for _, fp := range fps.due {
		if !fp.due || fps.awaitsTruncation(fp) {
			continue
		}
		at, err := fp.replica.SyncedPosition(fps.m.ctx)
		if fp.due = false; err == nil && at.LeaderEpoch != fp.epoch {
			err = rillog.ErrFencedLeaderEpoch // the change is on its way here
		}
		if err != nil {
			fps.backOff(fp, err, true)
			continue
		}
		fp.reported, at.PurgeToken = at, fp.purgeToken
		r := fetchReport{Kind: reportAdvance, Position: at}
		if fp.slot == 0 {
			fps.lastSlot = fps.lastSlot%math.MaxInt32 + 1
			fp.slot, fps.bySlot[fps.lastSlot], r.Kind, r.Replica = fps.lastSlot, fp, reportAttach, fp.ref
		}
		r.Slot = fp.slot
		into = append(into, r)
	}
	clear(fps.due)
	into, fps.due, fps.left = append(into, fps.left...), fps.due[:0], nil
	untilRetry = math.MaxInt64
	for _, until := range fps.retryAt {
		untilRetry = min(untilRetry, max(0, time.Until(until)))
	}
	return into, untilRetry
}

// apply carries out a leader's replies. Those that wait for syncs of their own do so side by side.
func (fps *fetchPartitions) apply(replies []partition.FollowerReply) {
	var (
		overlap   partition.Overlap
		afterward []func()
	)
	for i := range replies {
		reply := &replies[i]
		fp := fps.bySlot[reply.Slot]
		switch {
		case fp == nil:
		case reply.Action == partition.ActionRefuse:
			fps.backOff(fp, reply.Err, false)
		case reply.Action == partition.ActionProbe:
			fps.confirm(fp, reply.Offset)
		case fp.truncation != nil: // the leader still goes by the report from before the cut
		case reply.Action == partition.ActionTruncate:
			fps.beginTruncation(fp, *reply)
		case len(replies) > 1 && overlap.Wants(fp.replica, len(reply.Data)) && len(reply.Data) > 0:
			var err error
			overlap.Go(fp.replica, func() { err = fps.write(fp, reply) })
			afterward = append(afterward, func() { fps.applied(fp, reply, err) })
		default:
			fps.applied(fp, reply, fps.write(fp, reply))
		}
	}
	overlap.Wait()
	for _, note := range afterward {
		note()
	}
}

// write is interrupted only by Close, so that no change to a log is left half known.
func (fps *fetchPartitions) write(fp *fetchPartition, reply *partition.FollowerReply) error {
	return fp.replica.Apply(fps.m.ctx, fp.epoch, *reply)
}

func (fps *fetchPartitions) applied(fp *fetchPartition, reply *partition.FollowerReply, err error) {
	if refusal, ok := errors.AsType[*partition.TruncateRefusal](err); ok {
		fps.refuse(fp, refusal)
		return
	}
	if err != nil {
		fps.backOff(fp, err, true)
		return
	}
	if reply.Action == partition.ActionRestart {
		fp.purgeToken = reply.PurgeToken
	} else if fp.failures = 0; len(reply.Data) == 0 && reply.Start <= fp.reported.Start {
		return
	}
	fps.markDue(fp)
}
