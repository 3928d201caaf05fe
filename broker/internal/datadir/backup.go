package datadir

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"path"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/archive"
	"github.com/rillog/rillog/log"
)

// snapshotTimeout bounds how long a backup holds writes up while it waits for a busy partition.
const snapshotTimeout = 5 * time.Second

// Backup makes backups of a running broker.
type Backup struct {
	BrokerID    int32
	Store       *log.Store
	Coordinator coordinator.Coordinator
	View        *metadata.View
	Logger      *slog.Logger
}

// Write writes an archive of the store and the metadata as they are at one instant.
// The metadata is taken from memory and archived in CoordinatorDir, wherever its own files are.
func (b Backup) Write(ctx context.Context, w io.Writer) error {
	freeze := coordinator.Describe(b.Coordinator).Freeze
	if freeze == nil {
		return fmt.Errorf("%w: only a lone broker on the embedded coordinator makes backups, and this one is in a cluster", rillog.ErrPolicyViolation)
	}
	if err := b.checkAlone(); err != nil {
		return err
	}
	id, identityData, err := readIdentity(b.Store.FS(), b.Store.Dir())
	if err != nil {
		return err
	}
	var logs *log.Snapshot
	snapshotCtx, cancel := context.WithTimeoutCause(ctx, snapshotTimeout, fmt.Errorf("%w: the disk was busy for %v", rillog.ErrTimeout, snapshotTimeout))
	defer cancel()
	treeFile, treeData, err := freeze(snapshotCtx, func() (err error) {
		logs, err = b.Store.Snapshot(snapshotCtx)
		return err
	})
	if err != nil {
		return err
	}
	defer logs.Close()

	out := archive.NewWriter(w, logs.Size())
	if err := out.WriteFile(identityFile, identityData); err != nil {
		return err
	}
	if err := out.WriteFile(path.Join(CoordinatorDir, treeFile), treeData); err != nil {
		return err
	}
	if err := logs.Save(ctx, out); err != nil {
		return err
	}
	if err := out.Finish(); err != nil {
		return err
	}
	b.Logger.Info("made a backup", "cluster", id.ClusterID, "bytes", logs.Size())
	return nil
}

// checkAlone refuses a broker that holds only a part of its cluster.
func (b Backup) checkAlone() error {
	for _, t := range b.View.Image().Topics() {
		for _, p := range t.Partitions {
			if slices.ContainsFunc(p.Replicas, func(id int32) bool { return id != b.BrokerID }) {
				return fmt.Errorf("%w: topic %s has replicas on other brokers, so this one is in a cluster", rillog.ErrPolicyViolation, t.Name)
			}
		}
	}
	return nil
}
