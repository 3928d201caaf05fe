// Package watcher makes a coordinator of any znode tree, as Kafka did of
// ZooKeeper: brokers register under /brokers/ids, the one that creates
// /controller leads, /controller_epoch fences its writes, and handlers turn
// watch events into updates.
package watcher

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/clock"
)

// Coordinator is a coordinator.Coordinator.
type Coordinator struct {
	backend znode.Backend
	wall    clock.Wall
}

// New takes over backend, which Close closes.
func New(backend znode.Backend, wall clock.Wall) *Coordinator {
	return &Coordinator{backend: backend, wall: wall}
}

// Close implements coordinator.Coordinator.
func (c *Coordinator) Close(ctx context.Context) error { return c.backend.Close(ctx) }

// Join implements coordinator.Coordinator.
func (c *Coordinator) Join(ctx context.Context, m coordinator.Member) (coordinator.Session, error) {
	if m.ID < 0 {
		return nil, fmt.Errorf("%w: broker id %d is negative", rillog.ErrInvalidConfig, m.ID)
	}
	conn, err := c.backend.Connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("join as broker %d: %w", m.ID, err)
	}
	s := &session{conn: conn, wall: c.wall, member: m, busy: make(chan struct{}, 1)}
	if err := s.register(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("join as broker %d: %w", m.ID, err), conn.Close(ctx))
	}
	return s, nil
}

// register creates the member's node, whose czxid is its epoch.
func (s *session) register(ctx context.Context) error {
	for {
		data, stat, err := s.conn.Get(ctx, memberPath(s.member.ID), false)
		switch {
		case errors.Is(err, znode.ErrNoNode):
			err = s.createRegistration(ctx)
		case err != nil:
		case stat.EphemeralOwner == s.conn.ID():
			s.member.Epoch = stat.Czxid
			return nil
		default:
			err = s.evict(ctx, data, stat)
		}
		if err != nil && !shouldReread(err) {
			return err
		}
	}
}

// createRegistration also claims a vacant /controller, so that a lone broker
// starts with one sync.
func (s *session) createRegistration(ctx context.Context) error {
	p := newPlan(s.conn)
	if err := p.ensure(ctx, znode.MembersPath); err != nil {
		return err
	}
	ops := append(p.ops, znode.Op{Kind: znode.CreateEphemeral, Path: memberPath(s.member.ID), Data: encodeMember(s.member, s.wall())})
	if _, _, err := s.conn.Get(ctx, znode.ControllerPath, false); errors.Is(err, znode.ErrNoNode) {
		claim, err := s.electionOps(ctx)
		if err != nil {
			return err
		}
		ops = append(ops, claim...)
	} else if err != nil {
		return err
	}
	return s.conn.Multi(ctx, ops)
}

// evict removes the nodes that the same broker registered before a restart. That session, if it is still
// running, sees its registration go and ends.
func (s *session) evict(ctx context.Context, data []byte, held znode.Stat) error {
	holder, err := decodeMember(data)
	if err != nil || holder.Directory == "" || holder.Directory != s.member.Directory {
		return fmt.Errorf("%w: its holder has the data directory %q", coordinator.ErrDuplicateMember, holder.Directory)
	}
	ops := []znode.Op{{Kind: znode.Delete, Path: memberPath(s.member.ID), Version: held.Version}}
	// The epoch is read first: while its version is unchanged, /controller is the node that was read after
	// it.
	_, epoch, err := s.readEpoch(ctx)
	if err != nil {
		return err
	}
	_, controller, err := s.conn.Get(ctx, znode.ControllerPath, false)
	if err != nil && !errors.Is(err, znode.ErrNoNode) {
		return err
	}
	if err == nil && controller.EphemeralOwner == held.EphemeralOwner {
		ops = append(ops, resignOps(epoch.Version)...)
	}
	return s.conn.Multi(ctx, ops)
}

// raced reports a transaction that was refused because the tree changed after
// it was read.
func raced(err error) bool {
	_, refused := errors.AsType[*znode.OpError](err)
	return refused && !errors.Is(err, znode.ErrEphemeralParent)
}

// shouldReread reports whether a failed write of an ephemeral node should be followed by another read: the
// node's owner shows who won, even if the reply was lost. After a failure of the disk that would not help.
func shouldReread(err error) bool {
	return raced(err) || errors.Is(err, rillog.ErrOutcomeUnknown) && errors.Is(err, rillog.ErrNetwork)
}
