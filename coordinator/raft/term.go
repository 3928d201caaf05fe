package raft

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// term does not track whether it is over: each commit's epoch is checked as it is applied.
type term struct {
	session *session
	epoch   int32
	// committing is held during a commit, since the state keeps only a term's last result.
	committing semaphore
}

func (t *term) Epoch() int32 { return t.epoch }

func (t *term) Commit(ctx context.Context, changes []coordinator.Change) error {
	if err := znode.CheckChanges(changes); err != nil {
		return err
	}
	s := t.session
	ctx, cancel := mergeContexts(ctx, s.ctx)
	defer cancel()
	maybeApplied, err := t.commit(ctx, changes)
	switch {
	case err == nil || errors.Is(err, coordinator.ErrConflict) || errors.Is(err, coordinator.ErrFenced):
		return err // from the state, which knows of every earlier try
	case maybeApplied:
		return fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, err)
	case errors.Is(err, errEpochTooOld):
		return fmt.Errorf("%w: epoch %d is over", coordinator.ErrFenced, t.epoch)
	case s.ctx.Err() != nil:
		return fmt.Errorf("%w: %w", coordinator.ErrFenced, s.reason())
	}
	return err
}

func (t *term) commit(ctx context.Context, changes []coordinator.Change) (maybeApplied bool, err error) {
	if err := t.committing.acquire(ctx); err != nil {
		return false, err
	}
	defer t.committing.release()
	c := t.session.node
	_, maybeApplied, err = c.call(ctx, &request{Command: &command{Op: opCommit, Token: c.newToken(), Epoch: t.epoch, Changes: changes}})
	return maybeApplied, err
}

func (t *term) Resign(ctx context.Context) error {
	s := t.session
	ctx, cancel := mergeContexts(ctx, s.ctx)
	defer cancel()
	_, _, err := s.node.call(ctx, &request{Command: &command{Op: opResign, Epoch: t.epoch}})
	if err == nil || s.ctx.Err() != nil {
		return nil
	}
	// The lease must not stay with a member that has stopped leading.
	s.cancel(fmt.Errorf("resign: %w", err))
	return s.reason()
}
