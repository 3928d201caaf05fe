package log

import (
	"context"
	"time"

	"github.com/rillog/rillog/internal/vfs"
)

// Sync returns once all that was written before it is durable.
func (l *Log) Sync(ctx context.Context) error {
	if err := l.lock(ctx); err != nil {
		return err
	}
	end, err := l.m.end(), l.startSync()
	l.unlock()
	if err != nil {
		return vfs.Classify(err)
	}
	return l.awaitDurable(ctx, end)
}

// awaitDurable waits until end is durable, or the commit that would have made it so has passed.
func (l *Log) awaitDurable(ctx context.Context, end int64) error {
	s := l.store
	s.mu.Lock()
	syncing, last := s.syncing, l.round
	s.mu.Unlock()
	s.StartSync()
	// The commit under way may be enough, though the log is already part of the next.
	for _, r := range [...]*round{syncing, last} {
		if r == nil || l.Offsets().Durable >= end {
			continue
		}
		if err := r.wait(ctx); err != nil && l.Offsets().Durable < end {
			return err
		}
	}
	return nil
}

// applyFlushPolicy starts the sync that flush.messages or flush.ms calls for.
func (l *Log) applyFlushPolicy() error {
	switch {
	case l.unsynced >= l.cfg.FlushMessages:
		return l.startSync()
	case l.unsynced > 0 && l.cfg.FlushInterval > 0 && l.flushTimer == nil:
		l.flushTimer = time.AfterFunc(l.cfg.FlushInterval, func() {
			if l.lock(context.Background()) == nil {
				defer l.unlock()
				_ = l.startSync() // as in write
			}
		})
	}
	return nil
}

// startSync starts a commit that covers the unsynced records.
func (l *Log) startSync() error {
	l.stopFlushTimer()
	active := l.m.active()
	if l.unsynced == 0 || active == nil {
		return nil
	}
	defer l.store.StartSync()
	return l.submitData(active.size, nil, active.next, 0, func() {})
}

func (l *Log) stopFlushTimer() {
	if l.flushTimer != nil {
		l.flushTimer.Stop()
		l.flushTimer = nil
	}
}

// awaitRound waits for the last commit that the log has a part in. It needs the write lock.
func (l *Log) awaitRound() error {
	l.store.mu.Lock()
	r := l.round
	l.store.mu.Unlock()
	if r == nil {
		return nil
	}
	return l.store.await(r)
}
