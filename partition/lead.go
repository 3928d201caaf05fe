package partition

import (
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
)

// detachFollowers has each follower told that it must attach again. It needs mu.
func (p *Replica) detachFollowers() {
	for _, f := range p.followers {
		f.MarkReady()
		f.Queue.Wake()
		if p.tracker != nil {
			p.tracker.detach(f.Follower.ID, false)
		}
	}
	p.followers, p.followerReads = nil, followerReads{}
}

// noteAppend notes an append to a log that had ended at end. It needs mu.
func (p *Replica) noteAppend(end int64) {
	if p.tracker == nil {
		return
	}
	p.tracker.appended(end, time.Now())
	for _, f := range p.followers {
		f.MarkReady()
	}
	p.scheduleReview(false)
}

// wakeFollowers sends followers what was appended, and if all is set, whatever else has changed too.
func (p *Replica) wakeFollowers(all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.followers {
		if all {
			f.MarkReady()
		}
		f.Queue.Flush()
	}
	if all {
		p.notify() // the start has moved, and perhaps the last stable offset with it
	}
}

// checkFollower needs mu.
func (p *Replica) checkFollower(f *SessionPartition) error {
	if err := p.checkLeader(f.Position.LeaderEpoch); err != nil {
		return err
	}
	if p.tracker == nil || f.Follower.ID == p.host.brokerID || !slices.Contains(p.role.Replicas, f.Follower.ID) {
		return fmt.Errorf("%w: %v is not assigned to broker %d", rillog.ErrReplicaNotAvailable, p.name, f.Follower.ID)
	}
	return nil
}

// compareLogs says whether a follower's log is a prefix of this one, and if not,
// what it must do. It needs mu.
func (p *Replica) compareLogs(at Position, o Offsets) FollowerReply {
	if at.LastEpoch < 0 {
		// An empty log has nothing to diverge, but must not skip what only this epoch wrote.
		if at.End > max(p.epochStart, o.Start) {
			return FollowerReply{Action: ActionRestart}
		}
	} else if epoch, end := p.log.EpochEnd(at.LastEpoch); epoch != at.LastEpoch || end < at.End {
		// Records that have diverged go by an ActionTruncate, which the follower checks, even if it must then begin again.
		switch {
		case epoch >= 0:
			return FollowerReply{Action: ActionTruncate, Epoch: epoch, Offset: end}
		case at.End > o.Start:
			return FollowerReply{Action: ActionTruncate, Epoch: at.LastEpoch, Offset: o.Start}
		}
		return FollowerReply{Action: ActionRestart}
	}
	if at.End < o.HighWatermark {
		if c := p.log.Compacted(); at.End < c.Purged && at.PurgeToken != p.purgeToken(c) {
			if at.End > o.Start && (p.producersErr != nil || p.log.MarkedDamaged()) {
				// It would give up good records for a copy that cannot be finished.
				return FollowerReply{Action: ActionRefuse, Err: fmt.Errorf("%w: the leader's copy of %v is damaged", rillog.ErrReplicaNotAvailable, p.name)}
			}
			return FollowerReply{Action: ActionRestart}
		}
	}
	return FollowerReply{Action: ActionAppend}
}

// purgeToken names the compacted log as it is now. It is never 0.
func (p *Replica) purgeToken(c log.Compacted) int64 {
	return int64(p.role.LeaderEpoch)<<32 | c.Purges&(1<<31-1) | 1<<31
}

// UpdateFollower takes in f's Position, and queues f if it needs a reply.
func (p *Replica) UpdateFollower(f *SessionPartition, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.checkFollower(f) != nil {
		f.MarkReady()
		return
	}
	if i := slices.IndexFunc(p.followers, func(old *SessionPartition) bool { return old.Follower.ID == f.Follower.ID }); i < 0 {
		p.followers = append(p.followers, f)
	} else if old := p.followers[i]; old != f {
		p.followers[i] = f
		old.MarkReady() // if its session is still alive, that attaches again
	}
	o := p.offsets()
	if p.compareLogs(f.Position, o).Action != ActionAppend {
		p.tracker.detach(f.Follower.ID, false)
		f.MarkReady()
		if p.advanceHighWatermark().HighWatermark > o.HighWatermark { // it was being held for this follower to join
			p.notify()
		}
		return
	}
	lowest := p.tracker.lowestStart()
	// One that must wait before it joins may never report again.
	if waiting := p.tracker.report(f.Follower, f.Position, o.End, now); f.Position.Synced < o.End || !slices.Contains(p.role.ISR, f.Follower.ID) {
		p.scheduleReview(waiting)
	}
	switch {
	case f.Position.End < o.End || f.Position.Start < o.Start || f.sentProbe < p.probes.Load():
		f.MarkReady()
	case f.sentWatermark < o.HighWatermark:
		f.markWatermarkMoved()
	}
	if p.advanceHighWatermark().HighWatermark > o.HighWatermark || p.tracker.lowestStart() > lowest {
		p.notify()
	}
}

// Detach takes a partition out of its session. With failed, its follower has said that it cannot keep up.
func (p *Replica) Detach(f *SessionPartition, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.followers, f); i >= 0 {
		p.followers = slices.Delete(p.followers, i, i+1)
		p.tracker.detach(f.Follower.ID, failed)
		p.scheduleReview(failed)
		p.advanceHighWatermark() // it may have been held for this follower to join
		p.notify()
	}
}
