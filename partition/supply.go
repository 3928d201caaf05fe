package partition

import (
	"context"
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// Supply returns what the feed's follower needs next. It may read the disk.
func (p *Replica) Supply(ctx context.Context, f *Feed, q Quota) (Supply, Yield) {
	s, o, err := p.plan(f)
	at := f.Position
	if q.Bytes = allow(q.Bytes, q.Leader, s.LeaderThrottled); err == nil && s.Step == StepAppend && at.End < o.End {
		if q.Bytes = allow(q.Bytes, q.Follower, s.FollowerThrottled); q.Bytes == 0 {
			return s, Throttled
		}
		s.Data, err = p.log.Lend(ctx, max(at.End, o.Start), o.End, q.Bytes, false, q.Allocator)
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
		f.LeaderThrottled, f.FollowerThrottled = cfg.LeaderThrottled.Has(p.name.Partition, p.host.brokerID), cfg.FollowerThrottled.Has(p.name.Partition, f.Follower.ID)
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
