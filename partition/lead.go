package partition

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// attend, dropFeeds and grown need mu.
func (p *Replica) attend(urgent bool) {
	if p.supervisor != nil && (urgent || !p.attended) {
		p.attended = true
		p.supervisor.Attend(p.name, urgent)
	}
}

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
	if p.tracker == nil || f.Follower.ID == p.brokerID || !slices.Contains(p.role.Replicas, f.Follower.ID) {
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
	if p.offsets().HighWatermark > o.HighWatermark || p.tracker.LowestStart() > lowest {
		p.signal()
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
		p.signal() // it may have been holding the watermark
	}
}

// Supply returns what the feed's follower needs next. It may read the disk.
func (p *Replica) Supply(ctx context.Context, f *Feed, q Quota) (Supply, Yield) {
	s, o, err := p.plan(f)
	at := f.Position
	if q.Bytes = allow(q.Bytes, q.Leader, s.LeaderThrottled); err == nil && s.Step == StepAppend && at.End < o.End {
		if q.Bytes = allow(q.Bytes, q.Follower, s.FollowerThrottled); q.Bytes == 0 {
			return s, Throttled
		}
		s.Data, err = p.log.Lend(ctx, max(at.End, o.Start), o.End, q.Bytes, false, q.Loans)
		// The role may have changed during the read, or a tombstone have gone.
		if now, _, roleErr := p.plan(f); roleErr != nil || now.Step != StepAppend {
			s, err = now, roleErr
		}
	}
	if s.Step == StepAppend && at.End < o.Start && (len(s.Data) == 0 || batch.Batch(s.Data).BaseOffset() != at.End) {
		s.Step = StepRestart
	}
	if err == nil && s.Step == StepRestart {
		s, err = p.restart(ctx, o)
	}
	yield := Supplied
	switch {
	case err != nil:
		s = Supply{Step: StepRefuse, Err: p.inspect(err)}
	case s.Step != StepAppend:
		f.ToldStart, f.ToldWatermark = 0, 0
	case len(s.Data) == 0 && max(at.Start, f.ToldStart) >= o.Start && f.ToldWatermark >= o.HighWatermark:
		yield = Nothing
	default:
		s.Start, s.HighWatermark, f.ToldStart, f.ToldWatermark = o.Start, o.HighWatermark, o.Start, o.HighWatermark
	}
	s.Slot = f.Slot
	return s, yield
}

func allow(bytes, allowance int, throttled bool) int {
	if throttled && allowance != Unlimited {
		return min(bytes, allowance)
	}
	return bytes
}

// plan decides on a supply, without its records.
func (p *Replica) plan(f *Feed) (s Supply, o Offsets, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.admitFeed(f); err != nil {
		return s, o, err
	}
	if !slices.Contains(p.feeds, f) {
		return s, o, fmt.Errorf("%v: %w", p.name, rillog.ErrFetchSessionNotFound)
	}
	if cfg := p.role.Config; f.Config != cfg {
		f.Config = cfg
		f.LeaderThrottled, f.FollowerThrottled = cfg.LeaderThrottled.Has(p.name.Partition, p.brokerID), cfg.FollowerThrottled.Has(p.name.Partition, f.Follower.ID)
	}
	o = p.offsets()
	if s = p.compare(f.Position, o); !slices.Contains(p.role.ISR, f.Follower.ID) {
		s.LeaderThrottled, s.FollowerThrottled = f.LeaderThrottled, f.FollowerThrottled
	}
	return s, o, nil
}

// restart sends a follower to the batch that holds the log's start.
func (p *Replica) restart(ctx context.Context, o Offsets) (Supply, error) {
	s := Supply{Step: StepRestart, Offset: o.Start}
	first, err := p.log.Read(ctx, log.Range{From: o.Start, To: o.Start + 1})
	if len(first) > 0 {
		s.Offset = batch.Batch(first).BaseOffset()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c, earlier := p.log.Compacted(), p.producers.before(s.Offset)
	s.Purged, s.Permit, s.Data = c.Purged, p.permit(c), earlier.encode()
	return s, err
}

// Review returns a change of ISR to ask for, if any, and whether to review again soon.
func (p *Replica) Review(r Review) (proposal *Proposal, again bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attended = false
	if resignation := p.resignation(); resignation != nil && p.leads() && p.retired == nil {
		proposal = p.proposal(nil)
		proposal.Resignation = resignation
		return proposal, true
	}
	if p.tracker == nil || p.checkLeader(AnyEpoch) != nil {
		return nil, false
	}
	o := p.offsets()
	members, again := p.tracker.Review(r, o.HighWatermark, o.End)
	if p.attended = again; p.offsets().HighWatermark > o.HighWatermark {
		p.signal()
	}
	if members == nil {
		return nil, again
	}
	return p.proposal(members), again
}

// proposal needs mu.
func (p *Replica) proposal(members []BrokerSession) *Proposal {
	return &Proposal{
		Ref:         Ref{TopicPartition: p.name, TopicID: p.topicID},
		LeaderEpoch: p.role.LeaderEpoch, PartitionEpoch: p.role.PartitionEpoch, ISR: members,
	}
}

// Answered takes the controller's verdict on a proposal.
func (p *Replica) Answered(asked Proposal, v Verdict, r Review) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tracker != nil && asked.TopicID == p.topicID && asked.LeaderEpoch == p.ledEpoch {
		p.tracker.Answered(asked, v, r)
		p.signal()
	}
}

// copying reports whether a follower is on its way through the records below an offset. It needs mu.
func (p *Replica) copying(below int64) bool {
	return slices.ContainsFunc(p.feeds, func(f *Feed) bool {
		return p.tracker.End(f.Follower.ID) < below && !slices.Contains(p.role.ISR, f.Follower.ID)
	})
}
