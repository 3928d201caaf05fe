package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// term does not track whether it is over: each commit checks that in its own transaction.
type term struct {
	session *session
	epoch   int32
	// zxid is that of the election, and fence the version it left on /controller_epoch.
	zxid  int64
	fence int32
}

func (t *term) Epoch() int32 { return t.epoch }

func (t *term) Resign(ctx context.Context) error {
	err := t.session.conn.Multi(ctx, resignOps(t.fence))
	if err == nil || raced(err) || ended(err) {
		return nil
	}
	// This session may still own /controller, which must not stay with a member that has stopped leading.
	return t.session.fail(ctx, fmt.Errorf("resign: %w", err))
}

func (t *term) Commit(ctx context.Context, changes []coordinator.Change) error {
	if err := znode.CheckChanges(changes); err != nil {
		return err
	}
	// Parents come first.
	changes = slices.SortedFunc(slices.Values(changes), func(a, b coordinator.Change) int { return strings.Compare(a.Key, b.Key) })
	if err := t.session.lock(ctx); err != nil {
		return err
	}
	defer t.session.unlock()
	for {
		err := t.try(ctx, changes)
		if ended(err) && !errors.Is(err, rillog.ErrOutcomeUnknown) {
			return fmt.Errorf("%w: %w", coordinator.ErrFenced, err)
		}
		if !raced(err) {
			return err
		}
	}
}

func (t *term) try(ctx context.Context, changes []coordinator.Change) error {
	p, err := planFor(ctx, t.session.conn, changes)
	if err != nil {
		return err
	}
	if err := p.change(ctx, changes); errors.Is(err, coordinator.ErrConflict) {
		// The fence is still checked, since ErrFenced takes precedence over ErrConflict.
		return cmp.Or(t.send(ctx, nil), err)
	} else if err != nil {
		return err
	}
	if err := p.pruneEmpty(ctx, changes); err != nil {
		return err
	}
	if err := t.send(ctx, p.ops); !errors.Is(err, coordinator.ErrTooLarge) {
		return err
	}
	return t.tryInStages(ctx, changes)
}

// tryInStages is for a commit that fits one transaction only without its parent
// nodes. An empty node is no key, so those may come before it and go after it.
func (t *term) tryInStages(ctx context.Context, changes []coordinator.Change) error {
	// This many fit with paths of up to 2 KB.
	const parentsAtOnce = 500
	p, err := planFor(ctx, t.session.conn, changes)
	if err != nil {
		return err
	}
	stage := func(add func(context.Context, []coordinator.Change) error, opsAtOnce int) error {
		p.ops = nil
		if err := add(ctx, changes); err != nil {
			return err
		}
		for ops := range slices.Chunk(p.ops, opsAtOnce) {
			if err := t.send(ctx, ops); err != nil {
				return err
			}
		}
		return nil
	}
	if err := stage(p.createParents, parentsAtOnce); err != nil {
		return err
	}
	if err := stage(p.change, math.MaxInt); err != nil {
		return err
	}
	_ = stage(p.pruneEmpty, parentsAtOnce) // the commit is made, and an empty node that stays harms nothing
	return nil
}

// send applies operations in one transaction with the checks that the term is not over.
func (t *term) send(ctx context.Context, ops []znode.Op) error {
	guards := []znode.Op{
		{Kind: znode.Check, Path: znode.EpochPath, Version: t.fence},
		{Kind: znode.Check, Path: znode.ControllerPath, Version: znode.AnyVersion},
	}
	err := t.session.conn.Multi(ctx, slices.Concat(guards, ops))
	if refused, ok := errors.AsType[*znode.OpError](err); ok && refused.Index < len(guards) {
		return fmt.Errorf("%w: epoch %d is over", coordinator.ErrFenced, t.epoch)
	}
	return err
}
