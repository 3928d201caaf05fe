package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/log"
)

// Delete removes the records before an offset, or with -1 all committed ones, and
// returns the new start once every replica in sync has it.
func (p *Replica) Delete(ctx context.Context, before int64) (int64, error) {
	return p.delete(ctx, before, false)
}

// DeleteOwn is Delete by the broker itself, which may be in an internal topic.
func (p *Replica) DeleteOwn(ctx context.Context, before int64) error {
	_, err := p.delete(ctx, before, true)
	return err
}

func (p *Replica) delete(ctx context.Context, before int64, own bool) (int64, error) {
	offsets, cfg, epoch, err := p.asLeader(AnyEpoch)
	if err = cmp.Or(err, p.checkReplayed()); err == nil && (before == -1 || before > offsets.HighWatermark) {
		err = p.checkWatermark(offsets)
	}
	if before == -1 {
		before = offsets.HighWatermark
	}
	switch {
	case err != nil:
	case kafka.IsInternal(p.name.Topic) && !own:
		err = fmt.Errorf("%w: records of %s cannot be deleted", rillog.ErrInvalidTopic, p.name.Topic)
	case cfg.Compact && !cfg.Delete:
		err = fmt.Errorf("%w: the cleanup.policy of %s lacks delete", rillog.ErrPolicyViolation, p.name.Topic)
	case before < 0 || before > offsets.HighWatermark:
		err = p.outOfRange(before, offsets)
	default:
		err = p.log.DeleteBefore(ctx, before)
	}
	if err != nil {
		return -1, err
	}
	p.wakeFollowers(true)
	err = p.await(ctx, epoch, time.Time{}, func() (bool, error) { return p.tracker == nil || p.tracker.lowestStart() >= before, nil })
	if err != nil {
		return -1, fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, err)
	}
	return p.Offsets().Start, nil
}

// ApplyRetention applies retention, never past the last stable offset, and forgets idle producers.
// It first learns them again if a read error kept it from that.
func (p *Replica) ApplyRetention(ctx context.Context, pass CleanupPass) error {
	unread := p.retryProducers(ctx)
	p.mu.Lock()
	p.producers.expire(pass.Now)
	cfg, offsets := p.role.Config, p.offsets()
	p.producers.forgetAborts(offsets.Start)
	stable := p.producers.stable(offsets)
	p.mu.Unlock()
	if !cfg.Delete {
		return unread
	}
	// Each setting has a turn of its own, so that a removal has one cause. Size
	// goes first: what it takes may uncover a segment that is old enough.
	var bySize, byTime log.Retention
	if bySize.Bytes = max(0, cfg.RetentionBytes); cfg.RetentionBytes == 0 {
		bySize.Before = time.UnixMilli(math.MaxInt64)
	}
	if cfg.RetentionMs >= 0 && cfg.RetentionMs <= pass.Now {
		byTime.Before = time.UnixMilli(pass.Now - cfg.RetentionMs)
	}
	apply := func(r log.Retention, setting string, value int64) error {
		if r == (log.Retention{}) {
			return nil
		}
		gone, err := p.log.RemoveExpired(ctx, r, stable)
		if gone.To > gone.From && pass.Removed != nil {
			_, _, _, notLeading := p.asLeader(AnyEpoch)
			pass.Removed(Removal{
				TopicPartition: p.name, From: gone.From, To: gone.To, Bytes: gone.Bytes,
				Setting: fmt.Sprintf("%s=%d", setting, value), Leading: notLeading == nil,
			})
		}
		return err
	}
	err := apply(bySize, "retention.bytes", cfg.RetentionBytes)
	if err == nil {
		err = apply(byTime, "retention.ms", cfg.RetentionMs)
	}
	if p.log.Offsets().Start > offsets.Start {
		p.wakeFollowers(true)
	}
	return errors.Join(unread, err)
}

func (p *Replica) outOfRange(offset int64, o Offsets) error {
	return fmt.Errorf("%w: %v has committed up to %d, not %d", rillog.ErrOffsetOutOfRange, p.name, o.HighWatermark, offset)
}

// CleanupPass asks for a pass of retention or compaction, at a time in Unix milliseconds.
type CleanupPass struct {
	Now int64
	// Removed, unless nil, hears of what retention removes.
	Removed func(Removal)
}

// Removal is what retention took from the start of one replica.
type Removal struct {
	rillog.TopicPartition
	// From is the first offset that went, and To the first that is left.
	From, To int64
	Bytes    int64
	// Setting is the cause, as in retention.ms=60000.
	Setting string
	// Leading says that consumers read this replica.
	Leading bool
}
