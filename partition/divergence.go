package partition

import (
	"context"
	"fmt"
	"slices"
)

// CheckTruncate returns nil if an ActionTruncate may be carried out. It does not touch the disk.
func (p *Replica) CheckTruncate(s FollowerReply) *TruncateRefusal {
	_, ownEnd := p.log.EpochEnd(s.Epoch)
	return p.refusal(min(s.Offset, ownEnd))
}

// refusal is nil if this log may give up its records from an offset on.
func (p *Replica) refusal(from int64) *TruncateRefusal {
	p.mu.Lock()
	defer p.mu.Unlock()
	if o := p.offsets(); p.role.LossyEpoch != nil && from < o.HighWatermark && !p.predatesLossyElection() {
		return &TruncateRefusal{Offset: from, HighWatermark: o.HighWatermark}
	}
	return nil
}

// predatesLossyElection reports whether the log may still hold what such an election gave up.
// With a record from that epoch or a later one, it has lost that already. It needs mu.
func (p *Replica) predatesLossyElection() bool {
	lossy := p.role.LossyEpoch
	return lossy != nil && p.log.EpochAt(p.log.Offsets().End-1) < *lossy
}

// setAsideFrom sets aside the records that are about to be cut. It needs the append lock.
func (p *Replica) setAsideFrom(ctx context.Context, offset int64) error {
	p.mu.Lock()
	o, givenUp := p.offsets(), p.predatesLossyElection()
	p.mu.Unlock()
	// A follower's high watermark lags the leader's, most of all after a crash, so records above it may be committed.
	switch offset = max(offset, o.Start); {
	case offset >= o.End:
	case offset >= o.HighWatermark && !givenUp:
		if err := p.log.CopyTailAside(ctx, offset); err != nil {
			return p.checkDamage(fmt.Errorf("%v: set aside the records from offset %d, which the leader lacks: %w", p.name, offset, err))
		}
	default:
		if err := p.log.CopyCommittedAside(ctx, offset); err != nil {
			return p.checkDamage(fmt.Errorf("%v: set aside the committed records from offset %d, which the leader lacks: %w", p.name, offset, err))
		}
	}
	return nil
}

// realign empties a log that ends inside the leader's batch at an offset. The two
// have diverged there or earlier, though their epochs agree.
func (p *Replica) realign(ctx context.Context, offset int64) error {
	start := p.Offsets().Start
	if refusal := p.refusal(max(offset, start)); refusal != nil {
		return refusal
	}
	if err := p.setAsideFrom(ctx, start); err != nil {
		return err
	}
	return p.emptyLog(ctx)
}

// restartLog carries out an ActionRestart. A leader at feature level 1 may send one to a log that has
// diverged, which shows in that the log is behind neither its start nor its compaction.
func (p *Replica) restartLog(ctx context.Context, role Role, s FollowerReply) error {
	if role.LossyEpoch == nil && p.log.Offsets().End >= s.Purged {
		if err := p.setAsideFrom(ctx, s.Offset); err != nil {
			return err
		}
	}
	return p.afterTruncate(ctx, p.log.ResetAsCopy(ctx, s.Offset, s.Purged, s.Data))
}

// TruncateRefused stops the leader, which lacks committed records. Its reviews then ask that it be deposed.
func (p *Replica) TruncateRefused(f *SessionPartition, r TruncateRefusal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.checkFollower(f) != nil {
		return
	}
	// What an earlier leader wrote after the follower's last record may be committed, though the watermark has yet to show it.
	watermark := p.offsets().HighWatermark
	committed := watermark > r.Offset || p.log.EpochAt(max(watermark, p.trustedFrom)-1) > f.Position.LastEpoch
	p.tracker.resign(&Resignation{
		Divergence: Divergence{Leader: p.host.brokerID, Follower: f.Follower.ID, Offset: r.Offset, HighWatermark: r.HighWatermark},
		Committed:  committed,
		Agreeing:   p.tracker.agreeing(f.Follower.ID),
		LastEpoch:  f.Position.LastEpoch,
	})
	p.fenced = true
	p.stepDowns++
	p.detachFollowers()
	p.scheduleReview(true)
	p.notify()
}

// resignation is nil unless this leader has been refused. It needs mu.
func (p *Replica) resignation() *Resignation {
	if p.tracker == nil {
		return nil
	}
	return p.tracker.Resignation()
}

// resignationHolds reports whether a resignation still holds in the next role. The leader epoch
// also rises for reasons that concern other replicas, and those do not bring the records back.
func resignationHolds(r *Resignation, old, next Role) bool {
	return r != nil && next.Leader == r.Divergence.Leader && slices.Contains(next.Replicas, r.Divergence.Follower) &&
		old.LossyEpoch != nil && next.LossyEpoch != nil && *old.LossyEpoch == *next.LossyEpoch
}
