package raft

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log"
)

// Verify checks the log, snapshot and vote in the directory of a node that is
// closed, and changes nothing. It returns what broker.Verify does. Only harmless
// damage has a remedy here: a node gets its state back from the others.
func Verify(ctx context.Context, dir string) ([]rillog.Damage, error) {
	return Dir{Path: dir}.Verify(ctx)
}

// Repair carries out the remedies that [Verify] names, as broker.Repair does.
func Repair(ctx context.Context, dir string) (found []rillog.Damage, aside []string, err error) {
	return Dir{Path: dir}.Repair(ctx)
}

// Dir names a node's directory together with its file system.
type Dir struct {
	Path string
	// FS is the node's Config.FS.
	FS rillog.FS
	// Progress, if set, hears how many bytes are done. The total may be an estimate.
	Progress func(done, total int64)
}

// Verify is the function [Verify], on d.FS.
func (d Dir) Verify(ctx context.Context) ([]rillog.Damage, error) {
	inspection, err := d.inspect(ctx)
	if err != nil {
		return nil, err
	}
	return inspection.Damage, inspection.Close()
}

// Repair is the function [Repair], on d.FS.
func (d Dir) Repair(ctx context.Context) (found []rillog.Damage, aside []string, err error) {
	inspection, err := d.inspect(ctx)
	if err != nil {
		return nil, nil, err
	}
	found = inspection.Damage
	aside, err = inspection.Repair(ctx)
	if err = errors.Join(err, inspection.Close()); err == nil && inspection.Partial() {
		found, err = log.Reverify(ctx, found, d.Verify)
	}
	return found, aside, err
}

func (d Dir) inspect(ctx context.Context) (*log.Inspection, error) {
	fsys, dir := d.FS, d.Path
	inspection, err := log.Inspect(ctx, dir, log.InspectConfig{FS: fsys, Progress: d.Progress})
	if err != nil {
		return nil, err
	}
	found := inspection.Damage
	for i := range found {
		if !found[i].Harmless {
			found[i].Remedy = ""
		}
	}
	snapshot, vote := filepath.Join(dir, snapshotName), filepath.Join(dir, voteFileName)
	start, end := inspection.Bounds(logName)
	index, snapshotErr := snapshotIndex(vfs.OrOS(fsys), snapshot)
	if snapshotErr == nil && uint64(start) > index+1 {
		snapshotErr = fmt.Errorf("%w: the log starts at entry %d, but the snapshot is missing or ends at %d", rillog.ErrCorrupt, start, index)
	}
	voteErr := checkVoteFile(fsys, vote, inspection.ID(), end > 1 || index > 0)
	for i, err := range []error{snapshotErr, voteErr} {
		if errors.Is(err, rillog.ErrCorrupt) {
			found = append(found, rillog.Damage{File: []string{snapshot, vote}[i], Problem: err.Error()})
		} else if err != nil {
			return nil, errors.Join(vfs.Classify(err), inspection.Close())
		}
	}
	inspection.Damage = found
	return inspection, nil
}

// snapshotIndex is 0 if there is no snapshot.
func snapshotIndex(fsys rillog.FS, path string) (uint64, error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	file, err := decodeSnapshotFile(data)
	if err != nil {
		return 0, err
	}
	_, err = decodeState(file.State)
	return file.Meta.Index, err
}

// checkVoteFile takes Config.FS as it is, like openVoteFile.
func checkVoteFile(fsys rillog.FS, path, store string, used bool) error {
	data, err := vfs.ReadFile(vfs.OrOS(fsys), path)
	if fsys == nil && err == nil {
		data, err = readBolt(path)
	}
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && used:
		return fmt.Errorf("%w: the log has entries, but the vote is missing", rillog.ErrCorrupt)
	case missing:
		return nil
	case err != nil:
		return err
	}
	b, err := decodeChecksummed[voteRecord](data)
	if err == nil && store != "" && b.Store != store {
		return fmt.Errorf("%w: the vote belongs to another log", rillog.ErrCorrupt)
	}
	return err
}

// readBolt is for a file that has just been read whole, so what fails now is its contents.
func readBolt(path string) (data []byte, err error) {
	var f boltFile
	err = recoverBolt(func() (err error) {
		f.store, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: time.Second, ReadOnly: true}})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %s", rillog.ErrCorrupt, err.Error())
	}
	data, err = f.load()
	return data, errors.Join(err, f.Close())
}
