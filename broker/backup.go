package broker

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/archive"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/rescue"
)

// cutLimit bounds how long a backup holds writes up while it waits for a busy partition.
const cutLimit = 5 * time.Second

// Backup writes an archive of the whole broker as it is at one instant, for
// [Restore]. Writes pause only while that instant is taken. Every batch is
// checked on the way, and damage fails the backup with rillog.ErrCorrupt.
//
// A broker that is not alone on the embedded coordinator refuses with
// rillog.ErrPolicyViolation, as does one that is making another backup.
func (b *Broker) Backup(ctx context.Context, w io.Writer) error {
	if err := b.backup(ctx, w); err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	return nil
}

func (b *Broker) backup(ctx context.Context, w io.Writer) error {
	k := b.keeper
	if err := b.checkAlone(); err != nil {
		return err
	}
	id, identity, err := readIdentity(k.fsys, k.dir)
	if err != nil {
		return err
	}
	var logs rescue.Snapshot
	cutting, cancel := context.WithTimeoutCause(ctx, cutLimit, fmt.Errorf("%w: the disk was busy for %v", rillog.ErrTimeout, cutLimit))
	defer cancel()
	treeFile, tree, err := k.freeze(cutting, func() (err error) {
		logs, err = k.store.Snapshot(cutting)
		return err
	})
	if err != nil {
		return err
	}
	defer logs.Close()

	out := archive.NewWriter(w, logs.Size())
	files := archive.Counted{Files: out, Meter: rescue.NewMeter(ctx, logs.Size())}
	if err := rescue.Put(files, identityFile, identity); err != nil {
		return err
	}
	if err := rescue.Put(files, path.Join(coordinatorDir, treeFile), tree); err != nil {
		return err
	}
	if err := logs.Save(ctx, files); err != nil {
		return err
	}
	if err := out.Finish(); err != nil {
		return err
	}
	k.logger.Info("made a backup", "cluster", id.clusterID, "bytes", logs.Size())
	return nil
}

func (b *Broker) checkAlone() error {
	if chans.Closed(b.Dialer().Done()) {
		return rillog.ErrClosed
	}
	if b.keeper.freeze == nil {
		return fmt.Errorf("%w: only a lone broker on the embedded coordinator makes backups, and this one is in a cluster", rillog.ErrPolicyViolation)
	}
	for _, t := range b.view.Image().Topics() {
		for _, p := range t.Partitions {
			if slices.ContainsFunc(p.Replicas, func(id int32) bool { return id != b.self.ID }) {
				return fmt.Errorf("%w: topic %s has replicas on other brokers, so this one is in a cluster", rillog.ErrPolicyViolation, t.Name)
			}
		}
	}
	return nil
}
