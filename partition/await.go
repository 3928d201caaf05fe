package partition

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog"
)

// Await waits until an append is committed, or with LeaderOnly synced here, in
// the epoch in which it was made. Every error is an ErrOutcomeUnknown, since the
// records are in the log.
func (p *Replica) Await(ctx context.Context, a Appended) error {
	return p.AwaitUntil(ctx, a, time.Time{})
}

// AwaitUntil is Await with a deadline, unless that is zero. It costs much less than a context with one.
func (p *Replica) AwaitUntil(ctx context.Context, a Appended, deadline time.Time) error {
	if err := p.await(ctx, a.LeaderEpoch, deadline, func() (bool, error) { return p.mayAcknowledge(a) }); err != nil {
		return fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, err)
	}
	return nil
}

// StartCommit begins the sync and the copying of what has been appended, and does not wait.
func (p *Replica) StartCommit() {
	p.host.store.StartSync()
	p.wakeFollowers(false)
}

// mayAcknowledge reports whether an append may be acknowledged, or why it will not be.
// It advances the high watermark if that is due. It needs mu.
func (p *Replica) mayAcknowledge(a Appended) (bool, error) {
	// A sync shows in the log's offsets before its hook moves the watermark. Moving it here lets a writer read what was acknowledged.
	if p.watermark >= a.Next || p.advanceHighWatermark().HighWatermark >= a.Next || a.LeaderOnly && (!p.role.Config.Durable() || p.log.Offsets().Durable >= a.Next) {
		return true, nil
	}
	if err := p.log.Err(); err != nil || a.LeaderOnly {
		return false, err
	}
	return false, p.checkMinISR(rillog.ErrNotEnoughReplicasAfterAppend)
}

// checkAsLeader evaluates a condition with mu held, and fails unless this broker still leads in the epoch.
func (p *Replica) checkAsLeader(epoch int32, condition func() (bool, error)) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(AnyEpoch); err != nil {
		return false, err
	}
	if epoch != p.role.LeaderEpoch {
		return false, fmt.Errorf("%v: %w", p.name, rillog.ErrNotLeader)
	}
	return condition()
}

// waiter is what one await needs. Its timer is stopped between uses.
type waiter struct {
	wake  chan struct{}
	timer *time.Timer
}

// await waits until the condition holds or fails, or this broker stops leading in the epoch.
// Before it waits it starts a sync and wakes the followers, in case its caller has not.
func (p *Replica) await(ctx context.Context, epoch int32, deadline time.Time, condition func() (bool, error)) error {
	done, err := p.checkAsLeader(epoch, condition)
	if done || err != nil {
		return err
	}
	w, ok := p.host.waiters.Get().(*waiter)
	if !ok {
		w = &waiter{wake: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
		w.timer.Stop()
	}
	defer p.host.waiters.Put(w)
	if !deadline.IsZero() {
		w.timer.Reset(time.Until(deadline))
		defer w.timer.Stop()
	}
	p.Watch(w.wake)
	defer p.Unwatch(w.wake)
	if done, err = p.checkAsLeader(epoch, condition); !done {
		p.StartCommit()
	}
	for !done && err == nil {
		select {
		case <-w.wake:
			done, err = p.checkAsLeader(epoch, condition)
		case <-w.timer.C:
			err = context.DeadlineExceeded
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}
