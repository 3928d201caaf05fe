package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/rescue"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log"
)

// Verify checks every batch, index, journal and snapshot in a data directory that
// is not in use, and changes nothing. For a lone broker it also names the logs that
// the metadata does not know. The error is for a check that could not be made.
// A Raft coordinator's directory is for raft.Verify.
func Verify(ctx context.Context, dir string) ([]rillog.Damage, error) {
	return Dir{Path: dir}.Verify(ctx)
}

// Dir names a data directory together with its file system.
type Dir struct {
	Path string
	// FS holds Path. Nil means the operating system's.
	FS rillog.FS
}

// Verify is the function [Verify], on d.FS.
func (d Dir) Verify(ctx context.Context) ([]rillog.Damage, error) {
	e, err := examine(ctx, d)
	if err != nil {
		return nil, fmt.Errorf("verify %q: %w", d.Path, err)
	}
	return publish(e.damage), e.Close()
}

// Repair carries out the remedies that [Verify] names, which may give up records
// for good. It returns the damage, and the paths under which it has kept the files
// that it replaced. If any damage has no remedy it changes nothing, and fails with
// rillog.ErrCorrupt. If it is interrupted, call it again. That call may uncover damage
// that Verify could not see: it then returns only that, unmended, with rillog.ErrCorrupt.
func Repair(ctx context.Context, dir string) (found []rillog.Damage, aside []string, err error) {
	return Dir{Path: dir}.Repair(ctx)
}

// Repair is the function [Repair], on d.FS.
func (d Dir) Repair(ctx context.Context) (found []rillog.Damage, aside []string, err error) {
	damage, aside, err := rescue.Repair(ctx, func() (rescue.Case, error) { return examine(ctx, d) })
	if err != nil {
		err = fmt.Errorf("repair %q: %w", d.Path, err)
	}
	return publish(damage), aside, err
}

func publish(found []rillog.Damage) (public []rillog.Damage) {
	for _, d := range found {
		public = append(public, rillog.Damage(d))
	}
	return public
}

// examination holds a data directory's locks.
type examination struct {
	fsys   rillog.FS
	dir    Dir
	damage []rillog.Damage
	stores []rescue.Survey
	// badIdentity is the path of an identity file that must go.
	badIdentity string
	lone        bool
	// unknown names the logs that the embedded coordinator does not know.
	unknown []string
}

func examine(ctx context.Context, dir Dir) (*examination, error) {
	e := &examination{fsys: vfs.OrOS(dir.FS), dir: dir}
	if err := e.run(ctx, dir.Path); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *examination) run(ctx context.Context, dir string) error {
	if dir == "" {
		return fmt.Errorf("%w: no data directory is given", rillog.ErrInvalidConfig)
	}
	logs, err := log.Examine(ctx, dir, log.StoreConfig{FS: e.fsys})
	if err != nil {
		return err
	}
	if e.add(logs); logs.Partial() && slices.ContainsFunc(e.damage, func(d rillog.Damage) bool { return filepath.Base(d.File) == formatFile && !d.Harmless }) {
		return nil // a restore's other files may be anywhere
	}
	id, identityData, err := readIdentity(e.fsys, dir)
	switch {
	case errors.Is(err, rillog.ErrCorrupt):
		e.badIdentity = id.path
		e.damage = append(e.damage, rillog.Damage{File: id.path, Problem: "the file is missing or fails its checksum", Harmless: true,
			Remedy: "set it aside; start the broker once with its node.id to have it written again"})
	case err != nil:
		return err
	}

	treeDir := filepath.Join(dir, coordinatorDir)
	_, err = e.fsys.List(treeDir)
	_, raftErr := e.fsys.List(filepath.Join(dir, "raft"))
	switch {
	case err == nil:
		// After a migration the embedded coordinator's files stay behind.
		e.lone = id.backend == "watch" || e.badIdentity != "" && raftErr != nil
		if err := e.examineTree(ctx, treeDir, logs, id); err != nil {
			return err
		}
	case !errors.Is(err, fs.ErrNotExist):
		return vfs.Classify(err)
	case id.embedded && raftErr != nil:
		e.damage = append(e.damage, rillog.Damage{File: treeDir, Problem: "the coordinator's directory is missing; " + lostMetadataRemedy})
		e.noteOrphans(logs, "no metadata here knows this log")
	case identityData == nil && raftErr != nil:
		e.noteOrphans(logs, "no metadata here knows this log; "+lostMetadataRemedy)
	}
	for i := range e.damage {
		// A replica with holes would hand them to the others.
		if d := &e.damage[i]; !e.lone && !d.Harmless {
			d.Remedy = ""
		}
	}
	return nil
}

func (e *examination) examineTree(ctx context.Context, dir string, logs rescue.Survey, id identity) error {
	tree, err := watch.Examine(rescue.WithProgress(ctx, nil), e.fsys, dir)
	if errors.Is(err, rillog.ErrInvalidConfig) {
		e.damage = append(e.damage, rillog.Damage{File: dir, Problem: "the coordinator's files are missing"})
		return nil
	} else if err != nil {
		return err
	}
	e.add(tree)
	if !e.lone || e.Partial() || slices.ContainsFunc(tree.Damage(), func(d rillog.Damage) bool { return !d.Harmless }) {
		return nil
	}
	keys, err := watch.ReadKeys(ctx, e.fsys, dir, tree)
	if errors.Is(err, rillog.ErrCorrupt) {
		e.damage = append(e.damage, rillog.Damage{File: dir, Problem: err.Error()})
		return nil
	} else if err != nil {
		return err
	}
	e.findUnknownLogs(logs, keys, id)
	return nil
}

func (e *examination) add(s rescue.Survey) {
	e.stores, e.damage = append(e.stores, s), append(e.damage, s.Damage()...)
}

func (e *examination) Damage() []rillog.Damage { return e.damage }

func (e *examination) Partial() bool { return slices.ContainsFunc(e.stores, rescue.Survey.Partial) }

func (e *examination) Repair(ctx context.Context) (aside []string, err error) {
	if i := slices.IndexFunc(e.damage, func(d rillog.Damage) bool { return d.Remedy == "" }); i >= 0 {
		way := "restore a backup"
		if !e.lone {
			way = "a broker in a cluster copies its data back from the others"
		}
		return nil, fmt.Errorf("%w: there is no remedy here for %v; %s", rillog.ErrCorrupt, e.damage[i], way)
	}
	for _, s := range e.stores {
		moved, err := s.Repair(ctx)
		if aside = append(aside, moved...); err != nil {
			return aside, err
		}
	}
	if len(e.unknown) > 0 {
		// Only the logs are unlocked. The tree's lock still keeps a broker from starting.
		logs := e.stores[0]
		e.stores = e.stores[1:]
		if err := logs.Close(); err != nil {
			return aside, err
		}
		moved, err := e.setUnknownAside(ctx)
		if aside = append(aside, moved...); err != nil {
			return aside, err
		}
	}
	if e.badIdentity == "" {
		return aside, nil
	}
	moved, err := rescue.SetAside(e.fsys, e.badIdentity)
	if errors.Is(err, fs.ErrNotExist) {
		return aside, nil
	} else if err != nil {
		return aside, vfs.Classify(err)
	}
	return append(aside, moved), nil
}

func (e *examination) Close() (err error) {
	for _, s := range e.stores {
		err = errors.Join(err, s.Close())
	}
	return err
}

// readIdentity takes a missing file for damage.
func readIdentity(fsys rillog.FS, dir string) (id identity, data []byte, err error) {
	id.path = filepath.Join(dir, identityFile)
	if data, err = vfs.ReadFile(fsys, id.path); errors.Is(err, fs.ErrNotExist) {
		return id, nil, fmt.Errorf("%w: %s is missing", rillog.ErrCorrupt, id.path)
	} else if err != nil {
		return id, nil, vfs.Classify(err)
	}
	err = id.decode(data)
	return id, data, err
}
