package log

import (
	"context"
	"slices"

	"github.com/rillog/rillog/internal/chans"
)

// Barrier stands for one commit of a store. A write that is given it is never stored without all that the
// commit holds, though it may share the commit. The zero Barrier orders nothing. It is wiring, and may change.
type Barrier struct {
	store *Store
	round *round
}

// Barrier covers all that the log has written, unless it opts out of syncing. It is wiring, and may change.
func (l *Log) Barrier() Barrier {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return Barrier{l.store, l.round}
}

// Wait starts the commit, and returns once it is durable.
func (b Barrier) Wait(ctx context.Context) error {
	if b.round.succeeded() {
		return nil
	}
	b.store.start(b.round)
	return b.round.wait(ctx)
}

// succeeded is true of nil.
func (r *round) succeeded() bool { return r == nil || chans.Closed(r.done) && r.err == nil }

// hold keeps the last segment's bytes from a position on out of its file until a commit has succeeded.
// The journal orders its own entries, but a checkpoint, and in some cases recovery, takes what it finds in the file.
type hold struct {
	round    *round
	position int64
}

// holdUntil holds all that is written from now on. Like the rest of this file, it needs the write lock.
func (l *Log) holdUntil(r *round) {
	if l.held(); r.succeeded() || slices.ContainsFunc(l.holds, func(h hold) bool { return h.round == r }) {
		return
	}
	h := hold{round: r}
	if active := l.m.active(); active != nil {
		h.position = active.size
	}
	l.holds = append(l.holds, h)
}

// held drops the holds that have ended, and reports whether any is left.
func (l *Log) held() bool {
	l.holds = slices.DeleteFunc(l.holds, func(h hold) bool { return h.round.succeeded() })
	return len(l.holds) > 0
}

func (l *Log) awaitHolds() error {
	for l.held() {
		if err := l.store.await(l.holds[0].round); err != nil {
			return err
		}
	}
	return nil
}
