package partition

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
)

// Append writes entries as one batch, all or none, and returns the first one's
// offset once every in-sync replica has them, as a send with acks=all does. The
// topic's limits apply, and the batch must fit in max.message.bytes.
//
// It fails with [rillog.ErrNotLeader] unless this broker leads, and never retries.
// An error means that nothing was written, unless it is [rillog.ErrOutcomeUnknown].
func (p *Partition) Append(ctx context.Context, entries ...log.Entry) (int64, error) {
	return p.append(ctx, AnyEpoch, entries)
}

// AppendInEpoch is Append for a task that was started for one term of [Partition.Leadership].
// Once that epoch is over it writes nothing, even if this broker leads in a later one: it fails
// with [rillog.ErrFencedLeaderEpoch], or [rillog.ErrNotLeader] before the next epoch is known here.
func (p *Partition) AppendInEpoch(ctx context.Context, leaderEpoch int32, entries ...log.Entry) (int64, error) {
	if leaderEpoch < 0 {
		return -1, fmt.Errorf("%v: %w: no term has the epoch %d", p.replica().name, rillog.ErrFencedLeaderEpoch, leaderEpoch)
	}
	return p.append(ctx, leaderEpoch, entries)
}

func (p *Partition) append(ctx context.Context, leaderEpoch int32, entries []log.Entry) (int64, error) {
	if ctx.Err() != nil {
		return -1, context.Cause(ctx)
	}
	s := p.snapshot()
	if err := s.checkServing(); err != nil {
		return -1, err
	}
	r := s.replica
	b, err := encodeEntries(entries, r.host.now().UnixMilli())
	if err != nil {
		return -1, fmt.Errorf("%v: %w", r.name, err)
	}
	appended, err := r.Append(ctx, AppendRequest{Batch: b, LeaderEpoch: leaderEpoch})
	if err != nil {
		return -1, p.explain(err)
	}
	r.wakeFollowers(false)
	r.host.store.StartSync()
	// A leader that is cut off cannot shrink its ISR, so only the end of its session ends this wait.
	err = p.watch(ctx, func(s snapshot) (bool, error) {
		done, err := r.checkAsLeader(appended.LeaderEpoch, func() (bool, error) { return r.mayAcknowledge(appended) })
		if done || err != nil {
			return done, p.explain(err)
		}
		return false, s.checkServing()
	})
	if err != nil {
		return -1, fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, err)
	}
	return appended.First, nil
}

func (s snapshot) checkServing() error {
	if s.ended == nil && !s.serving {
		return fmt.Errorf("%v: %w: broker %d has no session with its coordinator, or awaits the controller",
			s.replica.name, rillog.ErrNotLeader, s.replica.host.brokerID)
	}
	return s.ended
}

// explain replaces the error of a replica that was closed during a call with why the Partition has ended, if it has.
func (p *Partition) explain(err error) error {
	ended := p.current.Load().ended
	if ended != nil && !errors.Is(err, rillog.ErrOutcomeUnknown) && (errors.Is(err, rillog.ErrNotLeader) || errors.Is(err, rillog.ErrClosed)) {
		return ended
	}
	return err
}

// encodeEntries refuses a timestamp before 1970, as a send does. A plain log takes any.
func encodeEntries(entries []log.Entry, now int64) ([]byte, error) {
	for _, e := range entries {
		if !e.Timestamp.IsZero() && e.Timestamp.UnixMilli() < 0 {
			return nil, fmt.Errorf("%w: %v is before 1970", rillog.ErrInvalidTimestamp, e.Timestamp)
		}
	}
	return log.EncodeBatch(entries, now)
}
