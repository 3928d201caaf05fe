package partition

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

// SyncedPosition syncs what was applied, unless the topic opted out, and returns what a follower reports to its leader.
func (p *Replica) SyncedPosition(ctx context.Context) (Position, error) {
	role, o := p.Role(), p.log.Offsets()
	if role.Config.Durable() && o.Durable < o.End {
		if err := p.log.Sync(ctx); err != nil {
			return Position{}, err
		}
		o = p.log.Offsets()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.advanceHighWatermark(); !role.Config.Durable() {
		o.Durable = o.End
	}
	return Position{
		LeaderEpoch: role.LeaderEpoch, PartitionEpoch: role.PartitionEpoch, LastEpoch: p.log.EpochAt(o.End - 1),
		Start: o.Start, Synced: o.Durable, End: o.End,
	}, errors.Join(p.closeErr, p.producersErr)
}

// Apply carries out what the leader of an epoch sent, without waiting for a sync.
func (p *Replica) Apply(ctx context.Context, leaderEpoch int32, reply FollowerReply) error {
	if err := p.appending.Lock(ctx); err != nil {
		return err
	}
	defer p.appending.Unlock()
	return p.apply(ctx, leaderEpoch, reply)
}

// Truncate is Apply for an ActionTruncate that runs outside the fetch loop.
// It is refused unless the log still ends where the follower reported.
func (p *Replica) Truncate(ctx context.Context, reported Position, reply FollowerReply) error {
	if err := p.appending.Lock(ctx); err != nil {
		return err
	}
	defer p.appending.Unlock()
	if end := p.log.Offsets().End; end != reported.End || p.log.EpochAt(end-1) != reported.LastEpoch {
		return fmt.Errorf("%w: %v changed while its cut waited", rillog.ErrFencedLeaderEpoch, p.name)
	}
	return p.apply(ctx, reported.LeaderEpoch, reply)
}

// apply needs the append lock.
func (p *Replica) apply(ctx context.Context, leaderEpoch int32, reply FollowerReply) error {
	p.mu.Lock()
	role, err := p.role, errors.Join(p.closeErr, p.producersErr)
	p.mu.Unlock()
	switch {
	case err != nil:
		return err
	case role.LeaderEpoch != leaderEpoch || role.Leader == p.host.brokerID || role.Leader == NoLeader:
		return fmt.Errorf("%w: %v no longer follows in epoch %d", rillog.ErrFencedLeaderEpoch, p.name, leaderEpoch)
	case p.logConfigStale:
		if err := p.configureLog(ctx, role); err != nil {
			return err
		}
	}
	switch reply.Action {
	case ActionTruncate:
		if refusal := p.CheckTruncate(reply); refusal != nil {
			return refusal
		}
		return p.truncate(ctx, reply)
	case ActionRestart:
		return p.restartLog(ctx, role, reply)
	case ActionAppend:
		return p.appendFromLeader(ctx, role, reply)
	default:
		return reply.Err
	}
}

// truncate cuts the log where it parts from the leader's. If it has nothing from the
// epoch that the leader names, it only drops its later epochs, and the leader compares the logs again.
// The leader's offset may then lie inside a batch, where a cut would cost the whole log.
func (p *Replica) truncate(ctx context.Context, reply FollowerReply) error {
	o := p.log.Offsets()
	epoch, end := p.log.EpochEnd(reply.Epoch)
	shared := epoch == reply.Epoch
	if shared || epoch < 0 {
		end = min(end, reply.Offset)
	}
	if end >= o.End {
		return fmt.Errorf("%w: the leader has %v cut at %d, which is not below its end", rillog.ErrInvalidRequest, p.name, end)
	}
	// After an unclean election, what is cut may have displaced records that would count again.
	emptied, lacking := end < max(o.Start, p.log.Compacted().Below), end
	if emptied && !shared {
		lacking = o.Start // the logs may part anywhere below end
	}
	if err := p.setAsideFrom(ctx, lacking); err != nil {
		return err
	}
	if emptied {
		return p.emptyLog(ctx)
	}
	err := p.log.Truncate(ctx, end)
	switch {
	case errors.Is(err, rillog.ErrOffsetOutOfRange):
		return p.emptyLog(ctx)
	case errors.Is(err, rillog.ErrCorrupt):
		return p.checkDamage(err)
	}
	return p.afterTruncate(ctx, err)
}

// emptyLog empties the log, after which the leader says where to begin.
func (p *Replica) emptyLog(ctx context.Context) error {
	return p.afterTruncate(ctx, p.log.ResetAsCopy(ctx, 0, 0, new(producers).encode()))
}

// afterTruncate follows a cut, which may have taken effect though it failed.
func (p *Replica) afterTruncate(ctx context.Context, cutErr error) error {
	p.mu.Lock()
	if end := p.log.Offsets().End; end < p.watermark {
		p.watermark = end
		p.rewinds.Add(1)
	}
	p.leaderWatermark = 0
	p.mu.Unlock()
	defer p.advanceAndNotify()
	return errors.Join(cutErr, p.checkDamage(p.loadProducers(ctx)))
}

// appendFromLeader appends the leader's batches and takes over its bounds. It moves the
// start even if the batches do not fit, since that is what makes room.
func (p *Replica) appendFromLeader(ctx context.Context, role Role, reply FollowerReply) error {
	err := p.copyBatches(ctx, role, reply.Data)
	if errors.Is(err, errMisaligned) {
		return p.realign(ctx, batch.Batch(reply.Data).BaseOffset())
	}
	o := p.log.Offsets()
	p.mu.Lock()
	p.leaderWatermark = max(p.leaderWatermark, reply.HighWatermark)
	p.producers.dropCommitted(p.advanceHighWatermark().HighWatermark)
	p.notify()
	p.mu.Unlock()
	if start := min(reply.Start, o.End); start > o.Start {
		err = errors.Join(err, p.log.DeleteBefore(ctx, start))
		p.advanceAndNotify()
	}
	return err
}

var errMisaligned = errors.New("the log ends inside one of the leader's batches")

// copyBatches checks only integrity and order: policy was the leader's business.
// It writes runs of batches that share an epoch and fit a segment.
func (p *Replica) copyBatches(ctx context.Context, role Role, data []byte) error {
	first, rest, err := batch.Next(data)
	if end := p.log.Offsets().End; err == nil && first.BaseOffset() < end && first.NextOffset() > end {
		// The leader's compaction has merged a gap that this log has a part of.
		if first.Count() > 0 || first.Producer().ID >= 0 {
			return errMisaligned
		}
		if err := first.Verify(); err != nil {
			return err
		}
		data = append(batch.Empty(end, first.NextOffset(), first.LeaderEpoch()), rest...)
	}
	for len(data) > 0 {
		run, err := nextRun(data, p.log.Offsets().End, role)
		if err != nil {
			return fmt.Errorf("%v: %w", p.name, err)
		}
		if _, _, err := p.log.WriteCopy(ctx, run, batch.Batch(run).LeaderEpoch()); err != nil {
			return err
		}
		now := p.host.now().UnixMilli()
		p.mu.Lock()
		for b := range batch.All(run) {
			p.producers.record(b, now)
		}
		p.mu.Unlock()
		data = data[len(run):]
	}
	return nil
}

// nextRun checks the fields that are outside the checksums. The log checks the rest.
func nextRun(data []byte, end int64, role Role) ([]byte, error) {
	size, next := 0, end
	for size < len(data) {
		b, _, err := batch.Next(data[size:])
		switch {
		case err != nil:
			return nil, err
		case b.BaseOffset() != next || b.LeaderEpoch() < 0 || b.LeaderEpoch() > role.LeaderEpoch:
			return nil, fmt.Errorf("%w: the leader sent offset %d of epoch %d, where %d belongs", rillog.ErrInvalidRecord, b.BaseOffset(), b.LeaderEpoch(), next)
		case size > 0 && (b.LeaderEpoch() != batch.Batch(data).LeaderEpoch() || int64(size+len(b)) > role.Config.SegmentBytes || b.NextOffset()-end > math.MaxInt32):
			return data[:size], nil
		}
		size, next = size+len(b), b.NextOffset()
	}
	return data, nil
}
