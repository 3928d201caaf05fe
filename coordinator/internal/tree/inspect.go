package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log"
)

// Inspect checks the files of a tree that is closed. Damage has a remedy only
// if the tree loses nothing by it, since each transaction builds on those before.
func Inspect(ctx context.Context, fsys rillog.FS, dir string) (*log.Inspection, error) {
	inspection, err := log.Inspect(ctx, dir, log.InspectConfig{FS: fsys})
	if err != nil {
		return nil, err
	}
	found, path := inspection.Damage, filepath.Join(dir, snapshotName)
	_, next, err := readSnapshot(vfs.OrOS(fsys), path)
	switch start, end := inspection.Bounds(logName); {
	case errors.Is(err, rillog.ErrCorrupt):
		found = append(found, rillog.Damage{File: path, Problem: err.Error()})
	case err != nil:
		return nil, errors.Join(err, inspection.Close())
	case inspection.ID() != "" && (next < start || next > end):
		found = append(found, rillog.Damage{File: path,
			Problem: fmt.Sprintf("the snapshot is missing or ends at %d, but the log holds offsets from %d up to %d", next, start, end)})
	}
	for i := range found {
		d := &found[i]
		if d.Harmless = d.Harmless || d.First < d.Next && d.Next <= next; !d.Harmless {
			d.Remedy = ""
		}
	}
	inspection.Damage = found
	return inspection, nil
}

// ReadKeys loads the tree in dir, and returns a lookup that gives nil for a missing key.
// All damage in the inspection must be harmless. It writes nothing.
func ReadKeys(ctx context.Context, fsys rillog.FS, dir string, inspection *log.Inspection) (func(key string) []byte, error) {
	ns, next, err := readSnapshot(vfs.OrOS(fsys), filepath.Join(dir, snapshotName))
	if err == nil {
		err = inspection.Values(ctx, logName, next, func(entry []byte) error { return replay(ns, bytes.Clone(entry)) })
	}
	if err != nil {
		return nil, err
	}
	return func(key string) []byte {
		if n := ns.byPath[key]; n != nil {
			return n.data
		}
		return nil
	}, nil
}

// readSnapshot gives an empty tree and 0 if there is no snapshot.
func readSnapshot(fsys rillog.FS, path string) (ns *nodes, next int64, err error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return newNodes(), 0, nil
	}
	if err != nil {
		return nil, 0, vfs.Classify(err)
	}
	return decodeSnapshot(data)
}
