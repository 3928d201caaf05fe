package partition

import (
	"context"
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// ReadForFollower returns what f's follower needs next. It may read the disk.
func (p *Replica) ReadForFollower(ctx context.Context, f *SessionPartition, q ReadLimits) (FollowerReply, ReadStatus) {
	s, o, err := p.planReply(f)
	at := f.Position
	if q.Bytes = limitBytes(q.Bytes, q.Leader, s.LeaderThrottled); err == nil && s.Action == ActionAppend && at.End < o.End {
		if q.Bytes = limitBytes(q.Bytes, q.Follower, s.FollowerThrottled); q.Bytes == 0 {
			return s, Throttled
		}
		s.Data, err = p.log.ReadWith(ctx, max(at.End, o.Start), o.End, q.Bytes, false, q.Allocator)
		// The role may have changed during the read, or a tombstone have gone.
		if now, _, roleErr := p.planReply(f); roleErr != nil || now.Action != ActionAppend {
			s, err = now, roleErr
		}
	}
	if s.Action == ActionAppend && at.End < o.Start && (len(s.Data) == 0 || batch.Batch(s.Data).BaseOffset() != at.End) {
		s.Action = ActionRestart
	}
	if err == nil && s.Action == ActionRestart {
		s, err = p.restartReply(ctx, o)
	}
	status := HasReply
	switch {
	case err != nil:
		s = FollowerReply{Action: ActionRefuse, Err: p.checkDamage(err)}
	case s.Action != ActionAppend:
		f.sentStart, f.sentWatermark = 0, 0
	case len(s.Data) == 0 && max(at.Start, f.sentStart) >= o.Start && f.sentWatermark >= o.HighWatermark:
		status = UpToDate
	default:
		s.Start, s.HighWatermark, f.sentStart, f.sentWatermark = o.Start, o.HighWatermark, o.Start, o.HighWatermark
	}
	s.Slot = f.Slot
	return s, status
}

func limitBytes(bytes, allowance int, throttled bool) int {
	if throttled && allowance != Unlimited {
		return min(bytes, allowance)
	}
	return bytes
}

// planReply decides on a reply, without its records.
func (p *Replica) planReply(f *SessionPartition) (s FollowerReply, o Offsets, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkFollower(f); err != nil {
		return s, o, err
	}
	if !slices.Contains(p.followers, f) {
		return s, o, fmt.Errorf("%v: %w", p.name, rillog.ErrFetchSessionNotFound)
	}
	if cfg := p.role.Config; f.config != cfg {
		f.config = cfg
		f.leaderThrottled, f.followerThrottled = cfg.LeaderThrottled.Has(p.name.Partition, p.host.brokerID), cfg.FollowerThrottled.Has(p.name.Partition, f.Follower.ID)
	}
	o = p.offsets()
	if s = p.compareLogs(f.Position, o); !slices.Contains(p.role.ISR, f.Follower.ID) {
		s.LeaderThrottled, s.FollowerThrottled = f.leaderThrottled, f.followerThrottled
	}
	return s, o, nil
}

// restartReply sends a follower to the batch that holds the log's start.
func (p *Replica) restartReply(ctx context.Context, o Offsets) (FollowerReply, error) {
	s := FollowerReply{Action: ActionRestart, Offset: o.Start}
	first, err := p.log.Read(ctx, log.Range{From: o.Start, To: o.Start + 1})
	if len(first) > 0 {
		s.Offset = batch.Batch(first).BaseOffset()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c, earlier := p.log.Compacted(), p.producers.before(s.Offset)
	s.Purged, s.PurgeToken, s.Data = c.Purged, p.purgeToken(c), earlier.encode()
	return s, err
}
