package partition

import (
	"context"
	"slices"
	"time"
)

// A leader can be replaced without knowing it, but only by one of the replicas that hold back its high watermark.
// So if each of those says that it still follows, after a read began, the leader had every committed record then.
// It asks by sending them a number that rises with each read. One answer serves all the reads before it.

// probeFollowers returns the number that confirms the leader as of now. It needs mu.
func (p *Replica) probeFollowers() int64 {
	if p.tracker == nil {
		return 0
	}
	probe := p.probes.Add(1)
	p.tracker.probed(time.Now())
	for _, f := range p.followers {
		f.MarkReady()
		f.Queue.Wake()
	}
	p.scheduleReview(false)
	return probe
}

// ConfirmLeader returns nil once it is known that this replica still led in the epoch when it was called.
func (p *Replica) ConfirmLeader(ctx context.Context, leaderEpoch int32) error {
	read := TableRead{epoch: leaderEpoch}
	p.mu.Lock()
	err := p.checkLeader(leaderEpoch)
	if err == nil {
		read.probe = p.probeFollowers()
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}
	return p.awaitRead(ctx, read, 0)
}

// ProbeFor returns the number that f's follower should send back, or 0 if there is no new one.
// It is for whoever serves the session's current request.
func (p *Replica) ProbeFor(f *SessionPartition) int64 {
	if p.probes.Load() == f.sentProbe {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A follower with records that the leader lacks could bring them back, and with them a write that was said to conflict.
	if p.checkFollower(f) != nil || p.compareLogs(f.Position, p.offsets()).Action != ActionAppend {
		return 0
	}
	f.sentProbe = p.probes.Load()
	return f.sentProbe
}

// Confirm takes the number that f's follower has sent back.
func (p *Replica) Confirm(f *SessionPartition, probe int64, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.checkFollower(f) == nil && probe <= f.sentProbe {
		p.tracker.confirm(f.Follower.ID, probe, probe == p.probes.Load(), now)
		p.notify()
	}
}

// Follows reports whether this replica follows in a leader epoch.
func (p *Replica) Follows(leaderEpoch int32) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.closeErr == nil && p.role.LeaderEpoch == leaderEpoch && !p.leads()
}

func (t *isrTracker) probed(now time.Time) {
	for i := range t.followers {
		if f := &t.followers[i]; f.probedAt.IsZero() {
			f.probedAt = now
		}
	}
}

func (t *isrTracker) confirm(id int32, probe int64, latest bool, now time.Time) {
	if f := t.find(id); f != nil && probe >= f.confirmed {
		if f.confirmed, f.probedAt = probe, now; latest {
			f.probedAt = time.Time{}
		}
	}
}

// confirmed reports whether every replica that could be elected has sent the number back. It needs the ISR at its minimum.
func (t *isrTracker) confirmed(probe int64) bool {
	return t.resignation == nil && !slices.ContainsFunc(t.followers, func(f follower) bool { return (f.inSync || f.proposed) && f.confirmed < probe })
}

// silent reports whether a follower has kept reads waiting for too long.
func (f *follower) silent(r ISRReview) bool {
	since := slices.MaxFunc([]time.Time{f.probedAt, f.admittedAt, r.Followers[f.id].LastDelayed, r.ResumedAt}, time.Time.Compare)
	return !f.probedAt.IsZero() && r.Now.Sub(since) > r.MaxLag
}
