package raft

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// term holds no opinion on whether it is over: each commit is fenced as it is applied.
type term struct {
	session *session
	epoch   int32
	// turn is held during a commit, since the state keeps one receipt for a term.
	turn semaphore
}

func (t *term) Epoch() int32 { return t.epoch }

func (t *term) Commit(ctx context.Context, changes []coordinator.Change) error {
	if err := znode.CheckChanges(changes); err != nil {
		return err
	}
	s := t.session
	ctx, cancel := within(ctx, s.life)
	defer cancel()
	doubt, err := t.commit(ctx, changes)
	switch {
	case err == nil || errors.Is(err, coordinator.ErrConflict) || errors.Is(err, coordinator.ErrFenced):
		return err // from the state, which knows of every earlier try
	case doubt:
		return fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, err)
	case errors.Is(err, errForgotten):
		return fmt.Errorf("%w: epoch %d is over", coordinator.ErrFenced, t.epoch)
	case s.life.Err() != nil:
		return fmt.Errorf("%w: %w", coordinator.ErrFenced, s.reason())
	}
	return err
}

func (t *term) commit(ctx context.Context, changes []coordinator.Change) (doubt bool, err error) {
	if err := t.turn.acquire(ctx); err != nil {
		return false, err
	}
	defer t.turn.release()
	c := t.session.node
	_, doubt, err = c.call(ctx, &request{Command: &command{Op: opCommit, Token: c.newToken(), Epoch: t.epoch, Changes: changes}})
	return doubt, err
}

func (t *term) Resign(ctx context.Context) error {
	s := t.session
	ctx, cancel := within(ctx, s.life)
	defer cancel()
	_, _, err := s.node.call(ctx, &request{Command: &command{Op: opResign, Epoch: t.epoch}})
	if err == nil || s.life.Err() != nil {
		return nil
	}
	// The lease must not stay with a member that has stopped leading.
	s.end(fmt.Errorf("resign: %w", err))
	return s.reason()
}
