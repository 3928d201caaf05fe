package zookeeper

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// retryPause is the time between sessions that fail.
const retryPause = time.Second

// ensemble is a znode.Backend.
type ensemble struct {
	Config
	// ctx is the parent of every session's, and ends with rillog.ErrClosed.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// refused says that a session has had its credentials refused since the last pause.
	refused atomic.Bool

	// mu orders the start of a session against Close.
	mu       sync.Mutex
	sessions sync.WaitGroup
	// done is closed once Close has been called and all sessions are gone.
	done chan struct{}
}

func newEnsemble(ctx context.Context, cfg Config) *ensemble {
	e := &ensemble{Config: cfg, done: make(chan struct{})}
	e.ctx, e.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	return e
}

// Connect tries without limit: an operator may yet fix the network or the ACLs.
func (e *ensemble) Connect(ctx context.Context) (znode.Session, error) {
	// Without the first pause, one unreadable node would make the controller
	// join, win and fail as fast as it can.
	for pause := e.refused.Swap(false); ; pause = true {
		if pause {
			select {
			case <-time.After(retryPause):
			case <-e.ctx.Done():
			case <-ctx.Done():
			}
		}
		s, err := e.connectOnce(ctx, (*session).prepare)
		switch {
		case err == nil:
			e.refused.Store(false)
			return s, nil
		case errors.Is(err, rillog.ErrClosed) || ctx.Err() != nil:
			return nil, err
		}
		e.Logger.Warn("cannot start a ZooKeeper session; trying again", "error", err)
	}
}

// connectOnce starts a session and runs prepare on it. It takes at most a session timeout to reach a
// server.
func (e *ensemble) connectOnce(ctx context.Context, prepare func(*session, context.Context) error) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, err := e.start()
	if err != nil {
		return nil, err
	}
	if err := prepare(s, ctx); err != nil {
		s.end(rillog.ErrClosed)
		return nil, err
	}
	return s, nil
}

func (e *ensemble) start() (*session, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return nil, rillog.ErrClosed
	}
	s, run, err := newSession(e)
	if err == nil {
		e.sessions.Go(run)
	}
	return s, err
}

func (e *ensemble) Close(ctx context.Context) error {
	e.mu.Lock()
	if e.ctx.Err() == nil {
		e.cancel(rillog.ErrClosed)
		go func() {
			e.sessions.Wait()
			close(e.done)
		}()
	}
	e.mu.Unlock()
	return await(ctx, e.done)
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
