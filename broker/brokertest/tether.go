package brokertest

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/shutdown"
)

// tether is the line from one life of a broker to its coordinator. It gives any
// backend the faults of a network: calls hang while the line is held, and a
// session outlives its broker until it times out. Raft's nodes have a real network.
type tether struct {
	c     *Cluster
	inner coordinator.Coordinator
	dead  chan struct{}
	// usurping says that the broker's id may still be held by its lost disk.
	usurping bool

	mu           sync.Mutex
	held, paused bool
	released     chan struct{} // closed when held ends
	timeout      *time.Timer   // runs while held
	session      *session
}

func newTether(c *Cluster, inner coordinator.Coordinator, dead chan struct{}, usurping bool) *tether {
	return &tether{c: c, inner: inner, dead: dead, usurping: usurping}
}

// Describe leaves out the local network, since calls between brokers must cross the simulated one.
func (t *tether) Describe() coordinator.Info {
	inner := coordinator.Describe(t.inner)
	// Open must not wait, as the test may have more brokers to start, or a fault to heal.
	info := coordinator.Info{Name: inner.Name, WaitsForPeers: true}
	if inner.LocalNetwork == nil { // or else its files are on no one broker's disk
		info.Files = inner.Files
	}
	return info
}

func (t *tether) hold(severed, paused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	held := paused || severed && !t.c.usesRaft()
	switch {
	case held && !t.held:
		t.released = make(chan struct{})
		t.timeout = time.AfterFunc(t.c.cfg.SessionTimeout, func() { t.expire() })
	case !held && t.held:
		close(t.released)
		t.timeout.Stop()
	}
	t.held, t.paused = held, paused
}

func (t *tether) die() {
	close(t.dead)
	t.hold(false, false)
}

func (t *tether) isDead() bool { return chans.Closed(t.dead) }

// pass waits while the line is held, or until giveUp is closed.
func (t *tether) pass(ctx context.Context, giveUp <-chan struct{}) error {
	t.mu.Lock()
	held, released := t.held, t.released
	if t.paused {
		giveUp = nil
	}
	t.mu.Unlock()
	if held {
		select {
		case <-released:
		case <-giveUp:
			return coordinator.ErrSessionExpired
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if t.isDead() {
		return rillog.ErrClosed
	}
	return nil
}

// expire ends the session, if there is one, and returns it.
func (t *tether) expire() *session {
	t.mu.Lock()
	s := t.session
	t.session = nil
	t.mu.Unlock()
	if s != nil {
		close(s.expired)
		_ = s.Session.Close(t.c.ctx) // it may have ended already
	}
	return s
}

func (t *tether) Join(ctx context.Context, m coordinator.Member) (coordinator.Session, error) {
	if m.ID != 1 {
		select {
		case <-t.c.founded:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	for {
		if err := t.pass(ctx, nil); err != nil {
			return nil, err
		}
		inner, err := t.inner.Join(ctx, m)
		if t.usurping && errors.Is(err, coordinator.ErrDuplicateMember) && chans.Sleep(ctx, t.c.cfg.SessionTimeout/10) {
			continue
		}
		if err != nil {
			return nil, err
		}
		s := &session{Session: inner, t: t, expired: make(chan struct{}), over: make(chan struct{})}
		t.mu.Lock()
		t.session = s
		t.mu.Unlock()
		return s, nil
	}
}

func (t *tether) Close(ctx context.Context) error {
	t.mu.Lock()
	silent := t.held || t.isDead()
	t.mu.Unlock()
	t.hold(false, false)
	switch {
	case !silent:
		return t.inner.Close(ctx)
	case t.c.usesRaft():
		// Its machine is gone, so it must not wait to say goodbye.
		_ = t.inner.Close(shutdown.Expired(ctx))
		return t.inner.Close(ctx)
	}
	t.c.background.Go(func() {
		chans.Sleep(t.c.ctx, t.c.cfg.SessionTimeout)
		_ = t.inner.Close(context.WithoutCancel(ctx)) // nobody is left to tell
	})
	return nil
}

type session struct {
	coordinator.Session
	t *tether
	// expired is closed before the session is ended on purpose, and over when its broker knows.
	expired, over chan struct{}
	ending        sync.Once
}

func (s *session) noticed() bool { return chans.Closed(s.over) }

func (s *session) Updates(ctx context.Context) iter.Seq2[coordinator.Update, error] {
	return func(yield func(coordinator.Update, error) bool) {
		defer s.ending.Do(func() { close(s.over) })
		for u, err := range s.Session.Updates(ctx) {
			if err != nil && chans.Closed(s.expired) {
				err = coordinator.ErrSessionExpired
			}
			// A broker that is cut off knows by its own clock when its session is over.
			if held := s.t.pass(ctx, s.expired); held != nil {
				u, err = coordinator.Update{}, held
			}
			if u.Elected != nil {
				u.Elected = term{u.Elected, s}
			}
			if !yield(u, err) || err != nil {
				return
			}
		}
	}
}

func (s *session) Close(ctx context.Context) error {
	s.t.mu.Lock()
	silent := s.t.held || s.t.isDead()
	s.t.mu.Unlock()
	if silent {
		return nil
	}
	return s.Session.Close(ctx)
}

type term struct {
	coordinator.Term
	s *session
}

func (t term) Commit(ctx context.Context, changes []coordinator.Change) error {
	return t.call(ctx, func() error { return t.Term.Commit(ctx, changes) })
}

func (t term) Resign(ctx context.Context) error {
	return t.call(ctx, func() error { return t.Term.Resign(ctx) })
}

func (t term) call(ctx context.Context, call func() error) error {
	err := t.s.t.pass(ctx, t.s.expired)
	if err == nil {
		err = call()
	}
	switch {
	case !chans.Closed(t.s.expired) || !errors.Is(err, rillog.ErrClosed) && !errors.Is(err, coordinator.ErrSessionExpired):
		return err
	case errors.Is(err, rillog.ErrOutcomeUnknown):
		return errors.Join(rillog.ErrOutcomeUnknown, coordinator.ErrSessionExpired)
	}
	return coordinator.ErrFenced
}
