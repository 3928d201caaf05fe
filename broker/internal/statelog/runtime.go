package statelog

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/replica"
)

// Config says what a Runtime runs, and on what.
type Config[M Machine] struct {
	Topic  string
	Logger *slog.Logger
	// Clock gives the time of day. Nil means time.Now.
	Clock func() time.Time
	// New makes an empty machine.
	New func(partition, leaderEpoch int32) M
	// Replay, unless nil, loads the machine in place of giving each record to its Apply.
	Replay func(context.Context, M, Log) error
	// Loaded, unless nil, follows the replay and may wait. An error fails the load.
	Loaded func(context.Context, M) error
	// Open gives a partition's log, fenced by the leader epoch.
	Open func(partition, leaderEpoch int32) (Log, error)
}

// Runtime keeps a machine for each partition that the broker leads. It is safe
// for concurrent use, and runs nothing while the broker leads none.
type Runtime[M Machine] struct {
	cfg    Config[M]
	wall   clock.Wall
	ctx    context.Context
	cancel context.CancelFunc

	mu sync.Mutex
	// runners holds the latest runner of each partition, also once it has been told
	// to stop, because the next one must wait for it.
	runners map[int32]*runner[M]
}

// New starts nothing: Lead does.
func New[M Machine](ctx context.Context, cfg Config[M]) *Runtime[M] {
	r := &Runtime[M]{cfg: cfg, wall: clock.Of(cfg.Clock), runners: map[int32]*runner[M]{}}
	r.ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return r
}

// Lead loads or unloads a partition, without blocking. A load begins only when
// the unload before it has ended, and a change from an older epoch is ignored.
func (r *Runtime[M]) Lead(l replica.Leadership) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	old := r.runners[l.Partition]
	if old != nil && old.ctx.Err() == nil {
		stale := l.LeaderEpoch != partition.AnyEpoch && l.LeaderEpoch < old.epoch
		if stale || l.Leading && l.LeaderEpoch == old.epoch {
			return
		}
		old.cancel()
	}
	if !l.Leading {
		return
	}
	s := newRunner(r, l)
	r.runners[l.Partition] = s
	if old != nil {
		s.writing = old.stopped
	}
	go s.run()
}

// Partitions lists the partitions that are loaded or loading, in order.
func (r *Runtime[M]) Partitions() []int32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.runners)), func(p int32) bool { return r.runners[p].ctx.Err() != nil })
}

// Close unloads every partition, which answers all calls that still wait.
func (r *Runtime[M]) Close(ctx context.Context) error {
	r.mu.Lock()
	r.cancel()
	runners := slices.Collect(maps.Values(r.runners))
	r.mu.Unlock()
	for _, s := range runners {
		select {
		case <-s.stopped:
		case <-ctx.Done():
			return fmt.Errorf("unload %s: %w", s.name, context.Cause(ctx))
		}
	}
	return nil
}

// Wait gives the answer to a Call. Use it once.
type Wait[R any] func(context.Context) (R, error)

// Refuse is the Wait of a call that failed before it was made.
func Refuse[R any](err error) Wait[R] {
	return func(context.Context) (R, error) {
		var none R
		return none, err
	}
}

// Call queues an operation on a partition's machine, behind earlier calls. The
// machine may keep reply and call it later. If it is unloaded first, the answer
// is ErrNotCoordinator. Only the first answer counts, and reply never blocks.
func Call[M Machine, R any](ctx context.Context, r *Runtime[M], partition int32, op func(m M, reply func(R, error))) Wait[R] {
	r.mu.Lock()
	s := r.runners[partition]
	r.mu.Unlock()
	if s == nil || s.ctx.Err() != nil {
		return Refuse[R](rillog.ErrNotCoordinator)
	}

	var (
		result   R
		failure  error
		answered = make(chan struct{})
	)
	c := &call[M]{fail: func(err error) {
		failure = err
		close(answered)
	}}
	c.run = func(m M) {
		op(m, func(value R, err error) {
			if s.markAnswered(c) {
				result, failure = value, err
				close(answered)
			}
		})
	}
	select {
	case s.calls <- c:
	case <-s.ctx.Done():
		return Refuse[R](rillog.ErrNotCoordinator)
	case <-ctx.Done():
		return Refuse[R](ctx.Err())
	}

	return func(ctx context.Context) (R, error) {
		var err error
		select {
		case <-answered:
		case <-s.ctx.Done():
			err = rillog.ErrNotCoordinator
		case <-ctx.Done():
			err = ctx.Err()
		}
		select {
		case <-answered:
			return result, failure
		default:
			var none R
			return none, err
		}
	}
}
