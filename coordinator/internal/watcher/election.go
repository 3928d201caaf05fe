package watcher

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// checkElection watches the member's registration and /controller, campaigns
// if there is no controller, and brings s.term up to date.
func (s *session) checkElection(ctx context.Context) error {
	for {
		if err := s.checkRegistered(ctx); err != nil {
			return err
		}
		_, controller, err := s.conn.Get(ctx, znode.ControllerPath, true)
		if errors.Is(err, znode.ErrNoNode) {
			if err := s.campaign(ctx); err != nil && !shouldReread(err) {
				return err
			}
			continue
		}
		if err != nil || s.term != nil && s.term.zxid == controller.Czxid {
			return err
		}
		s.term, s.view = nil, nil
		if controller.EphemeralOwner != s.conn.ID() {
			return nil
		}
		epoch, stat, err := s.readEpoch(ctx)
		if err != nil {
			return err
		}
		if stat.Mzxid == controller.Czxid {
			s.term = &term{session: s, epoch: epoch, zxid: controller.Czxid, fence: stat.Version}
			return nil
		}
		// /controller_epoch was not written together with /controller, so it cannot fence this term.
		if _, now, err := s.conn.Get(ctx, znode.ControllerPath, false); err == nil && now.Czxid == controller.Czxid {
			return fmt.Errorf("%s was changed from outside", znode.EpochPath)
		}
	}
}

func (s *session) checkRegistered(ctx context.Context) error {
	path := memberPath(s.member.ID)
	_, stat, err := s.conn.Get(ctx, path, true)
	if errors.Is(err, znode.ErrNoNode) || err == nil && stat.Czxid != s.member.Epoch {
		return fmt.Errorf("%w: %s was removed", coordinator.ErrSessionExpired, path)
	}
	return err
}

func (s *session) campaign(ctx context.Context) error {
	ops, err := s.electionOps(ctx)
	if err != nil {
		return err
	}
	return s.conn.Multi(ctx, append(ops, znode.Op{Kind: znode.Check, Path: memberPath(s.member.ID), Version: znode.AnyVersion}))
}

// electionOps gives the operations that take /controller and raise the epoch together.
func (s *session) electionOps(ctx context.Context) ([]znode.Op, error) {
	epoch, stat, err := s.readEpoch(ctx)
	if err != nil {
		return nil, err
	}
	raise := znode.Op{Kind: znode.Set, Path: znode.EpochPath, Data: encodeNumber(epoch + 1), Version: stat.Version}
	if stat.Czxid == 0 {
		raise.Kind = znode.Create
	}
	return []znode.Op{{Kind: znode.CreateEphemeral, Path: znode.ControllerPath, Data: encodeController(s.member.ID, s.wall())}, raise}, nil
}

// resignOps gives the operations that delete /controller. They fail if /controller_epoch no longer has the
// version fence, which means that there has been another election.
func resignOps(fence int32) []znode.Op {
	return []znode.Op{
		{Kind: znode.Check, Path: znode.EpochPath, Version: fence},
		{Kind: znode.Delete, Path: znode.ControllerPath, Version: znode.AnyVersion},
	}
}

// readEpoch returns zeros before the first election.
func (s *session) readEpoch(ctx context.Context) (int32, znode.Stat, error) {
	data, stat, err := s.conn.Get(ctx, znode.EpochPath, false)
	if errors.Is(err, znode.ErrNoNode) {
		return 0, znode.Stat{}, nil
	}
	if err != nil {
		return 0, stat, err
	}
	epoch, err := decodeNumber(znode.EpochPath, data)
	return epoch, stat, err
}
