package datadir

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log"
)

// Dir is a data directory that is not in use. Its fields are those of broker.Dir.
type Dir struct {
	Path     string
	FS       rillog.FS
	Progress func(done, total int64)
}

var errNoDir = fmt.Errorf("%w: no data directory is given", rillog.ErrInvalidConfig)

// Verify lists the damage, and changes nothing.
func (d Dir) Verify(ctx context.Context) ([]rillog.Damage, error) {
	in, err := d.inspect(ctx)
	if err != nil {
		return nil, err
	}
	return in.damage, in.close()
}

// inspection is what is wrong with a data directory. It holds the directory's locks until close.
type inspection struct {
	dir    Dir
	fsys   rillog.FS
	damage []rillog.Damage
	// logs is the partitions' store, and tree the embedded coordinator's, or nil.
	logs, tree *log.Inspection
	// badIdentity is the path of an identity file that is missing or must be set aside.
	badIdentity string
	// onlyCopy says that no other broker holds these logs, so that a repair may give up records.
	onlyCopy bool
	// unknown names the logs that the embedded coordinator does not know.
	unknown []string
}

func (d Dir) inspect(ctx context.Context) (*inspection, error) {
	if d.Path == "" {
		return nil, errNoDir
	}
	logs, err := log.Inspect(ctx, d.Path, log.InspectConfig{FS: d.FS, Progress: d.Progress})
	if err != nil {
		return nil, err
	}
	in := &inspection{dir: d, fsys: vfs.OrOS(d.FS), logs: logs, damage: slices.Clone(logs.Damage)}
	if logs.UnfinishedRestore() {
		return in, nil
	}
	if err := in.inspectBrokerFiles(ctx); err != nil {
		return nil, errors.Join(err, in.close())
	}
	for i := range in.damage {
		// A replica with gaps would hand them to the others.
		if d := &in.damage[i]; !in.onlyCopy && !d.Harmless {
			d.Remedy = ""
		}
	}
	return in, nil
}

// inspectBrokerFiles checks what lies beside the logs, unless no broker has used the store.
func (in *inspection) inspectBrokerFiles(ctx context.Context) error {
	id, identityData, identityErr := readIdentity(in.fsys, in.dir.Path)
	if identityErr != nil && !errors.Is(identityErr, rillog.ErrCorrupt) {
		return identityErr
	}
	if identityData == nil && in.logs.Partial() && !slices.ContainsFunc(in.damage, losesRecords) {
		return nil // an unfinished repair hides the logs, and so whose store this is; Repair looks again
	}
	others, err := in.otherDirs()
	if err != nil {
		return err
	}
	hasTree, hasRaft := slices.Contains(others, CoordinatorDir), slices.Contains(others, raftDir)
	if identityData == nil && !hasTree && !hasRaft && !in.hasPartitions(others) {
		in.onlyCopy = true
		return in.refuseCoordinatorStore()
	}
	if identityErr != nil {
		in.badIdentity = id.path
		in.damage = append(in.damage, rillog.Damage{File: id.path, Problem: "the file is missing or fails its checksum", Harmless: true,
			Remedy: "set it aside; start the broker once with its node.id to have it written again"})
	}

	treeDir := filepath.Join(in.dir.Path, CoordinatorDir)
	switch {
	case hasTree:
		// After a migration the embedded coordinator's files stay behind.
		in.onlyCopy = id.Coordinator == "watch" || identityErr != nil && !hasRaft
		return in.inspectTree(ctx, treeDir, id)
	case hasRaft:
	case id.embedded:
		in.damage = append(in.damage, rillog.Damage{File: treeDir, Problem: "the coordinator's directory is missing; " + LostMetadataRemedy})
		in.noteEveryLog("no metadata here knows this log")
	case identityData == nil:
		in.noteEveryLog("no metadata here knows this log; " + LostMetadataRemedy)
	}
	return nil
}

// otherDirs names the subdirectories that are not logs. In a store that no broker wrote, a log may have any name.
func (in *inspection) otherDirs() (names []string, err error) {
	entries, err := in.fsys.List(in.dir.Path)
	if err != nil {
		return nil, vfs.Classify(err)
	}
	isLog := map[string]bool{}
	for _, l := range in.logs.Logs() {
		isLog[l.Name] = true
	}
	for _, e := range entries {
		if e.Dir && !isLog[e.Name] {
			names = append(names, e.Name)
		}
	}
	return names, nil
}

// hasPartitions reports whether a broker has written to the store. An unlisted directory has
// no owner to tell by, so its name decides: a repair must not set all of a broker's logs aside.
func (in *inspection) hasPartitions(unlisted []string) bool {
	return slices.ContainsFunc(unlisted, isPartitionName) ||
		slices.ContainsFunc(in.logs.Logs(), func(l log.Info) bool { return isPartitionName(l.Name) && isTopicID(l.Owner) })
}

// refuseCoordinatorStore keeps a coordinator's own directory from passing for a plain store,
// whose repair would leave gaps in its history.
func (in *inspection) refuseCoordinatorStore() error {
	if logs := in.logs.Logs(); len(logs) == 1 && slices.Contains([]string{"tree-0", "raft-0"}, logs[0].Name) {
		return fmt.Errorf("%w: this is a coordinator's directory, since its only log is %s; give the broker's data directory, or for a Raft node use raft.Verify",
			rillog.ErrInvalidConfig, logs[0].Name)
	}
	return nil
}

func (in *inspection) inspectTree(ctx context.Context, dir string, id Identity) (err error) {
	in.tree, err = watch.Inspect(ctx, in.fsys, dir)
	if errors.Is(err, rillog.ErrInvalidConfig) {
		in.damage = append(in.damage, rillog.Damage{File: dir, Problem: "the coordinator's files are missing"})
		return nil
	} else if err != nil {
		return err
	}
	in.damage = append(in.damage, in.tree.Damage...)
	if !in.onlyCopy || in.partial() || slices.ContainsFunc(in.tree.Damage, losesRecords) {
		return nil
	}
	get, err := watch.ReadKeys(ctx, in.fsys, dir, in.tree)
	if errors.Is(err, rillog.ErrCorrupt) {
		in.damage = append(in.damage, rillog.Damage{File: dir, Problem: err.Error()})
		return nil
	} else if err != nil {
		return err
	}
	in.findUnknownLogs(get, id)
	return nil
}

func losesRecords(d rillog.Damage) bool { return !d.Harmless }

// partial says that some damage hides what else may be wrong.
func (in *inspection) partial() bool { return in.logs.Partial() || in.tree != nil && in.tree.Partial() }

func (in *inspection) close() error {
	err := in.logs.Close()
	if in.tree != nil {
		err = errors.Join(err, in.tree.Close())
	}
	return err
}
