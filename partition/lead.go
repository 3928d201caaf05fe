package partition

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/replication"
	"github.com/rillog/rillog/log"
)

// attend, dropFeeds and grown need mu.
func (p *Partition) attend(urgent bool) {
	if p.supervisor != nil && (urgent || !p.attended) {
		p.attended = true
		p.supervisor.Attend(p.name, urgent)
	}
}

// dropFeeds has each follower told that it must attach again.
func (p *Partition) dropFeeds() {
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
func (p *Partition) grown(end int64) {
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
func (p *Partition) flushFeeds(all bool) {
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
func (p *Partition) admitFeed(f *replication.Feed) error {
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
func (p *Partition) compare(at replication.Position, o Offsets) replication.Supply {
	if at.LastEpoch < 0 {
		// An empty log has nothing to diverge, but must not skip what only this epoch wrote.
		if at.End > max(p.epochStart, o.Start) {
			return replication.Supply{Step: replication.Restart}
		}
	} else if epoch, end := p.log.EpochEnd(at.LastEpoch); epoch != at.LastEpoch || end < at.End {
		// Records that have diverged go by a Truncate, which the follower checks, even if it must then begin again.
		switch {
		case epoch >= 0:
			return replication.Supply{Step: replication.Truncate, Epoch: epoch, Offset: end}
		case at.End > o.Start:
			return replication.Supply{Step: replication.Truncate, Epoch: at.LastEpoch, Offset: o.Start}
		}
		return replication.Supply{Step: replication.Restart}
	}
	if at.End < o.HighWatermark {
		if c := p.stored.Compacted(); at.End < c.Purged && at.Permit != p.permit(c) {
			if at.End > o.Start && (p.unwritable != nil || p.stored.Condemned()) {
				// It would give up good records for a copy that cannot be finished.
				return replication.Supply{Step: replication.Refuse, Err: fmt.Errorf("%w: the leader's copy of %v is damaged", rillog.ErrReplicaNotAvailable, p.name)}
			}
			return replication.Supply{Step: replication.Restart}
		}
	}
	return replication.Supply{Step: replication.Append}
}

// permit names the compacted log as it is now. It is never 0.
func (p *Partition) permit(c replication.Compacted) int64 {
	return int64(p.role.LeaderEpoch)<<32 | c.Purges&(1<<31-1) | 1<<31
}

func (p replicated) Acknowledge(f *replication.Feed, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.admitFeed(f) != nil {
		f.Ready()
		return
	}
	if i := slices.IndexFunc(p.feeds, func(old *replication.Feed) bool { return old.Follower.ID == f.Follower.ID }); i < 0 {
		p.feeds = append(p.feeds, f)
	} else if old := p.feeds[i]; old != f {
		p.feeds[i] = f
		old.Ready() // if its session is still alive, that attaches again
	}
	o := p.offsets()
	if p.compare(f.Position, o).Step != replication.Append {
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

func (p replicated) Detach(f *replication.Feed, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.feeds, f); i >= 0 {
		p.feeds = slices.Delete(p.feeds, i, i+1)
		p.tracker.Detach(f.Follower.ID, failed)
		p.attend(failed)
		p.signal() // it may have been holding the watermark
	}
}

func (p replicated) Supply(ctx context.Context, f *replication.Feed, q replication.Quota) (replication.Supply, replication.Yield) {
	s, o, err := p.plan(f)
	at := f.Position
	if q.Bytes = allow(q.Bytes, q.Leader, s.LeaderThrottled); err == nil && s.Step == replication.Append && at.End < o.End {
		if q.Bytes = allow(q.Bytes, q.Follower, s.FollowerThrottled); q.Bytes == 0 {
			return s, replication.Throttled
		}
		s.Data, err = p.stored.Lend(ctx, max(at.End, o.Start), o.End, q.Bytes, false, q.Loans)
		// The role may have changed during the read, or a tombstone have gone.
		if now, _, roleErr := p.plan(f); roleErr != nil || now.Step != replication.Append {
			s, err = now, roleErr
		}
	}
	if s.Step == replication.Append && at.End < o.Start && (len(s.Data) == 0 || batch.Batch(s.Data).BaseOffset() != at.End) {
		s.Step = replication.Restart
	}
	if err == nil && s.Step == replication.Restart {
		s, err = p.restart(ctx, o)
	}
	yield := replication.Supplied
	switch {
	case err != nil:
		s = replication.Supply{Step: replication.Refuse, Err: p.inspect(err)}
	case s.Step != replication.Append:
		f.ToldStart, f.ToldWatermark = 0, 0
	case len(s.Data) == 0 && max(at.Start, f.ToldStart) >= o.Start && f.ToldWatermark >= o.HighWatermark:
		yield = replication.Nothing
	default:
		s.Start, s.HighWatermark, f.ToldStart, f.ToldWatermark = o.Start, o.HighWatermark, o.Start, o.HighWatermark
	}
	s.Slot = f.Slot
	return s, yield
}

func allow(bytes, allowance int, throttled bool) int {
	if throttled && allowance != replication.Unlimited {
		return min(bytes, allowance)
	}
	return bytes
}

// plan decides on a supply, without its records.
func (p *Partition) plan(f *replication.Feed) (s replication.Supply, o Offsets, err error) {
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
func (p *Partition) restart(ctx context.Context, o Offsets) (replication.Supply, error) {
	s := replication.Supply{Step: replication.Restart, Offset: o.Start}
	first, err := p.log.Read(ctx, log.Range{From: o.Start, To: o.Start + 1})
	if len(first) > 0 {
		s.Offset = batch.Batch(first).BaseOffset()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c, earlier := p.stored.Compacted(), p.producers.before(s.Offset)
	s.Purged, s.Permit, s.Data = c.Purged, p.permit(c), earlier.encode()
	return s, err
}

func (p replicated) Review(r replication.Review) (proposal *metadata.Proposal, again bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attended = false
	if resignation := p.resignation(); resignation != nil && p.leads() && p.retired == nil {
		proposal = p.proposal(nil)
		proposal.Resignation = resignation
		return proposal, true
	}
	if p.tracker == nil || p.checkLeader(metadata.AnyEpoch) != nil {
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
func (p *Partition) proposal(members []metadata.Life) *metadata.Proposal {
	return &metadata.Proposal{
		ReplicaRef:  metadata.ReplicaRef{TopicPartition: p.name, TopicID: p.topicID},
		LeaderEpoch: p.role.LeaderEpoch, PartitionEpoch: p.role.PartitionEpoch, ISR: members,
	}
}

func (p replicated) Answered(asked metadata.Proposal, v metadata.Verdict, r replication.Review) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tracker != nil && asked.TopicID == p.topicID && asked.LeaderEpoch == p.ledEpoch {
		p.tracker.Answered(asked, v, r)
		p.signal()
	}
}

// copying reports whether a follower is on its way through the records below an offset. It needs mu.
func (p *Partition) copying(below int64) bool {
	return slices.ContainsFunc(p.feeds, func(f *replication.Feed) bool {
		return p.tracker.End(f.Follower.ID) < below && !slices.Contains(p.role.ISR, f.Follower.ID)
	})
}
