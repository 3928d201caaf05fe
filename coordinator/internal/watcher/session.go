package watcher

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/clock"
)

// session has no goroutine. Its handlers run in the reader of Updates, and
// until that reads, events wait in conn.
type session struct {
	conn   znode.Session
	wall   clock.Wall
	member coordinator.Member
	// failure is why the session ended itself, if it did.
	failure atomic.Pointer[error]

	// busy is a lock, held during a commit or poll, so that an update never shows half of a commit. It
	// guards the fields below.
	busy chan struct{}
	// watchesSet says that every watch is set or has an event waiting. It is false at first and after an
	// interrupted poll, and then all is read again.
	watchesSet bool
	// term is nil unless the member is controller, and view tracks the keys during that term.
	term *term
	view *view
	// announced is the term of the last Elected that the reader was sent, or nil after Deposed.
	announced *term
}

func (s *session) Epoch() int64 { return s.member.Epoch }

func (s *session) Close(ctx context.Context) error { return s.conn.Close(ctx) }

func (s *session) Updates(ctx context.Context) iter.Seq2[coordinator.Update, error] {
	return func(yield func(coordinator.Update, error) bool) {
		for {
			update, err := s.next(ctx)
			if !yield(update, err) || err != nil {
				return
			}
		}
	}
}

// next waits for an update that is not empty.
func (s *session) next(ctx context.Context) (coordinator.Update, error) {
	for {
		u, err := s.poll(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			return coordinator.Update{}, ctx.Err()
		case err != nil:
			return coordinator.Update{}, s.fail(ctx, err)
		case u.Deposed || u.Reset || len(u.Entries) > 0 || u.Members != nil:
			return u, nil
		}
		select {
		case <-s.conn.Ready():
		case <-ctx.Done():
			return coordinator.Update{}, ctx.Err()
		}
	}
}

// fail ends a session that cannot go on, so that it keeps nobody from leading,
// and returns the first reason.
func (s *session) fail(ctx context.Context, reason error) error {
	if !ended(reason) {
		reason = fmt.Errorf("%w: %w", coordinator.ErrSessionExpired, reason)
	}
	s.failure.CompareAndSwap(nil, &reason)
	return errors.Join(*s.failure.Load(), s.conn.Close(ctx))
}

func ended(err error) bool {
	return errors.Is(err, coordinator.ErrSessionExpired) || errors.Is(err, rillog.ErrClosed)
}

func (s *session) lock(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s.busy <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *session) unlock() { <-s.busy }

// poll hands the waiting events to their handlers and collects the result.
func (s *session) poll(ctx context.Context) (u coordinator.Update, err error) {
	if err := s.lock(ctx); err != nil {
		return u, err
	}
	defer s.unlock()
	events, err := s.conn.Events()
	if err != nil {
		return u, err
	}
	if !s.watchesSet {
		s.view = nil
		events = []znode.Event{{Type: znode.DataChanged, Path: znode.ControllerPath}}
	}
	s.watchesSet = false
	if err := s.handle(ctx, events); err != nil {
		return u, err
	}
	if s.term != nil && s.view == nil {
		u.Reset = true
		if s.view, err = loadView(ctx, s.conn); err != nil {
			return u, err
		}
	}
	s.watchesSet = true

	if s.view != nil {
		u.Entries, u.Members = s.view.takeChanges()
	}
	if s.announced != s.term {
		u.Deposed = s.announced != nil
		if s.announced = s.term; s.term != nil {
			u.Elected = s.term
		}
	}
	return u, nil
}

func (s *session) handle(ctx context.Context, events []znode.Event) error {
	registration := memberPath(s.member.ID)
	if slices.ContainsFunc(events, func(e znode.Event) bool { return e.Path == znode.ControllerPath || e.Path == registration }) {
		if err := s.checkElection(ctx); err != nil {
			return err
		}
	}
	if s.view == nil {
		return nil
	}
	return s.view.handle(ctx, events)
}
