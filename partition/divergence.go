package partition

import (
	"context"
	"fmt"
	"slices"

	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/replication"
)

// cutOffset is where this log parts from that of a leader who has sent a Truncate.
func (p *Partition) cutOffset(s replication.Supply) int64 {
	_, ownEnd := p.log.EpochEnd(s.Epoch)
	return min(s.Offset, ownEnd)
}

func (p replicated) CheckCut(s replication.Supply) *replication.Refusal {
	p.mu.Lock()
	defer p.mu.Unlock()
	o, at := p.offsets(), p.cutOffset(s)
	// A log with a record from that election's epoch, or a later one, has already lost what the election gave up.
	if lossy := p.role.LossyEpoch; lossy == nil || at >= o.HighWatermark || p.log.EpochAt(o.End-1) < *lossy {
		return nil
	}
	return &replication.Refusal{Offset: at, HighWatermark: o.HighWatermark}
}

// keepFrom sets aside the records that are about to be cut. It needs appends held off.
func (p *Partition) keepFrom(ctx context.Context, offset int64) error {
	o := p.Offsets()
	switch offset = max(offset, o.Start); {
	case offset >= o.End:
	case offset >= o.HighWatermark:
		// A follower's high watermark lags the leader's, most of all after a crash.
		p.stored.KeepTail(ctx, offset)
	default:
		if err := p.stored.KeepCommitted(ctx, offset); err != nil {
			return p.inspect(fmt.Errorf("%v: set aside the committed records from offset %d, which the leader lacks: %w", p.name, offset, err))
		}
	}
	return nil
}

// beginAgain carries out a Restart. A Level1 leader may send one to a log that has
// diverged, which shows in that the log is behind neither its start nor its compaction.
func (p *Partition) beginAgain(ctx context.Context, role metadata.Role, s replication.Supply) error {
	if role.LossyEpoch == nil && p.log.Offsets().End >= s.Purged {
		if err := p.keepFrom(ctx, s.Offset); err != nil {
			return err
		}
	}
	return p.reshaped(ctx, p.stored.Restart(ctx, s.Offset, s.Purged, s.Data))
}

func (p replicated) Refused(f *replication.Feed, r replication.Refusal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.admitFeed(f) != nil {
		return
	}
	// What an earlier leader wrote after the follower's last record may be committed, though the watermark has yet to show it.
	watermark := p.offsets().HighWatermark
	committed := watermark > r.Offset || p.log.EpochAt(max(watermark, p.trustedFrom)-1) > f.Position.LastEpoch
	p.tracker.Resign(&metadata.Resignation{
		Divergence: metadata.Divergence{Leader: p.brokerID, Follower: f.Follower.ID, Offset: r.Offset, HighWatermark: r.HighWatermark},
		Committed:  committed,
		Agreeing:   p.tracker.Agreeing(f.Follower.ID),
		LastEpoch:  f.Position.LastEpoch,
	})
	p.fenced = true
	p.dropFeeds()
	p.attend(true)
	p.signal()
}

// resignation is nil unless this leader has been refused. It needs mu.
func (p *Partition) resignation() *metadata.Resignation {
	if p.tracker == nil {
		return nil
	}
	return p.tracker.Resignation()
}

// outlasts reports whether a resignation still holds in the next role. The leader epoch
// also rises for reasons that concern other replicas, and those excuse nothing.
func outlasts(r *metadata.Resignation, old, next metadata.Role) bool {
	return r != nil && next.Leader == r.Divergence.Leader && slices.Contains(next.Replicas, r.Divergence.Follower) &&
		old.LossyEpoch != nil && next.LossyEpoch != nil && *old.LossyEpoch == *next.LossyEpoch
}
