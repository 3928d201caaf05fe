package partition

import (
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
)

// dropFeeds has each follower told that it must attach again.
func (p *Replica) dropFeeds() {
	for _, f := range p.feeds {
		f.Ready()
		f.Queue.Wake()
		if p.tracker != nil {
			p.tracker.Detach(f.Follower.ID, false)
		}
	}
	p.feeds = nil
}

// grown notes an append to a log that had ended at end.
func (p *Replica) grown(end int64) {
	if p.tracker == nil {
		return
	}
	p.tracker.Appended(end, time.Now())
	for _, f := range p.feeds {
		f.Ready()
	}
	p.attend(false)
}

// flushFeeds sends followers what was appended, or with all whatever else has changed too.
func (p *Replica) flushFeeds(all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.feeds {
		if all {
			f.Ready()
		}
		f.Queue.Flush()
	}
}

// admitFeed needs mu.
func (p *Replica) admitFeed(f *Feed) error {
	if err := p.checkLeader(f.Position.LeaderEpoch); err != nil {
		return err
	}
	if p.tracker == nil || f.Follower.ID == p.host.brokerID || !slices.Contains(p.role.Replicas, f.Follower.ID) {
		return fmt.Errorf("%w: %v is not assigned to broker %d", rillog.ErrReplicaNotAvailable, p.name, f.Follower.ID)
	}
	return nil
}

// compare says whether a follower's log is a prefix of this one, and if not,
// what it must do. It needs mu.
func (p *Replica) compare(at Position, o Offsets) Supply {
	if at.LastEpoch < 0 {
		// An empty log has nothing to diverge, but must not skip what only this epoch wrote.
		if at.End > max(p.epochStart, o.Start) {
			return Supply{Step: StepRestart}
		}
	} else if epoch, end := p.log.EpochEnd(at.LastEpoch); epoch != at.LastEpoch || end < at.End {
		// Records that have diverged go by a Truncate, which the follower checks, even if it must then begin again.
		switch {
		case epoch >= 0:
			return Supply{Step: StepTruncate, Epoch: epoch, Offset: end}
		case at.End > o.Start:
			return Supply{Step: StepTruncate, Epoch: at.LastEpoch, Offset: o.Start}
		}
		return Supply{Step: StepRestart}
	}
	if at.End < o.HighWatermark {
		if c := p.log.Compacted(); at.End < c.Purged && at.Permit != p.permit(c) {
			if at.End > o.Start && (p.unwritable != nil || p.log.Condemned()) {
				// It would give up good records for a copy that cannot be finished.
				return Supply{Step: StepRefuse, Err: fmt.Errorf("%w: the leader's copy of %v is damaged", rillog.ErrReplicaNotAvailable, p.name)}
			}
			return Supply{Step: StepRestart}
		}
	}
	return Supply{Step: StepAppend}
}

// permit names the compacted log as it is now. It is never 0.
func (p *Replica) permit(c log.Compacted) int64 {
	return int64(p.role.LeaderEpoch)<<32 | c.Purges&(1<<31-1) | 1<<31
}

// Acknowledge takes in the feed's Position, and queues the feed if it is owed an answer.
func (p *Replica) Acknowledge(f *Feed, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.admitFeed(f) != nil {
		f.Ready()
		return
	}
	if i := slices.IndexFunc(p.feeds, func(old *Feed) bool { return old.Follower.ID == f.Follower.ID }); i < 0 {
		p.feeds = append(p.feeds, f)
	} else if old := p.feeds[i]; old != f {
		p.feeds[i] = f
		old.Ready() // if its session is still alive, that attaches again
	}
	o := p.offsets()
	if p.compare(f.Position, o).Step != StepAppend {
		p.tracker.Detach(f.Follower.ID, false)
		f.Ready()
		if p.advanceHighWatermark().HighWatermark > o.HighWatermark { // it was being held for this follower to join
			p.notify()
		}
		return
	}
	lowest := p.tracker.LowestStart()
	// One that must wait before it joins may never report again.
	if waiting := p.tracker.Report(f.Follower, f.Position, o.End, now); f.Position.Synced < o.End || !slices.Contains(p.role.ISR, f.Follower.ID) {
		p.attend(waiting)
	}
	switch {
	case f.Position.End < o.End || f.Position.Start < o.Start:
		f.Ready()
	case f.ToldWatermark < o.HighWatermark:
		f.Stale()
	}
	if p.advanceHighWatermark().HighWatermark > o.HighWatermark || p.tracker.LowestStart() > lowest {
		p.notify()
	}
}

// Detach ends a feed. With failed, its follower has said that it cannot keep up.
func (p *Replica) Detach(f *Feed, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.feeds, f); i >= 0 {
		p.feeds = slices.Delete(p.feeds, i, i+1)
		p.tracker.Detach(f.Follower.ID, failed)
		p.attend(failed)
		p.advanceHighWatermark() // it may have been held for this follower to join
		p.notify()
	}
}
