package raft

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

// voteFileBytes allows for bbolt's few pages.
const voteFileBytes = 64 << 10

// Used is the size of the node's files. It does not ask the disk.
func (s *storage) Used() int64 {
	return s.store.Used() + s.snapshots.latest().Size + voteFileBytes
}

// Scrub checks the node's files. Only the store's own files are mended: a
// node gets its state back from the others.
func (s *storage) Scrub(ctx context.Context, pace log.Pace) (found []log.Finding) {
	if s.ctx.Err() != nil {
		return []log.Finding{{Name: logName, Err: context.Cause(s.ctx)}}
	}
	note := func(name string, err error) {
		if err != nil {
			found = append(found, log.Finding{Name: name, Err: fmt.Errorf("%s: %w", filepath.Join(s.cfg.Dir, name), err)})
		}
	}
	note(logName, s.store.Scrub(ctx, logName, pace))
	note(snapshotName, s.snapshots.scrub())
	note(voteFileName, s.stable.scrub(ctx))
	return append(found, s.store.ScrubStore(ctx)...)
}

// scrub takes no lock: the file is replaced whole, and before latest says so.
func (s *snapshots) scrub() error {
	want := s.latest().Index
	index, err := snapshotIndex(s.fsys, s.path)
	if err == nil && index < want {
		return fmt.Errorf("%w: the snapshot is missing, or ends before entry %d", rillog.ErrCorrupt, want)
	}
	return err
}

func (s *stableStore) scrub(ctx context.Context) error {
	fsys, path := vfs.OrOS(s.disk.cfg.FS), filepath.Join(s.disk.cfg.Dir, voteFileName)
	if err := s.writing.acquire(ctx); err != nil {
		return err
	}
	want := encodeChecksummed(s.current.Load())
	data, err := vfs.ReadFile(fsys, path)
	s.writing.release()
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: the vote is missing", rillog.ErrCorrupt)
	}
	if s.disk.cfg.FS == nil && err == nil {
		data, err = readBoltCopy(fsys, path+vfs.TempSuffix, data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// This also sees bbolt fall back on an earlier vote, as it does if the latest is damaged.
	b, err := decodeChecksummed[voteRecord](data)
	if err == nil && !bytes.Equal(encodeChecksummed(b), want) {
		return fmt.Errorf("%w: it is not the vote that was last stored", rillog.ErrCorrupt)
	}
	return err
}

// readBoltCopy spares the open file, which a panic at a damaged page would leave locked.
func readBoltCopy(fsys rillog.FS, temp string, file []byte) (data []byte, err error) {
	if len(file) == 0 { // bbolt would set it up
		return nil, nil
	}
	if err := vfs.WriteFile(fsys, temp, file); err != nil {
		return nil, err
	}
	defer func() { _ = fsys.Remove(temp) }() // the next scrub replaces it
	return readBolt(temp)
}
