package log

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

// finishCommittedOp is finishFileOp for a change that already holds, whatever happens to its file operation.
func (l *Log) finishCommittedOp() error {
	if err := l.finishFileOp(); err != nil {
		return outcomeUnknown(vfs.Classify(err))
	}
	l.StartIndexing()
	return nil
}

// finishFileOp does the manifest's pending file operation, which can be repeated after a crash, and records that it is done.
func (l *Log) finishFileOp() error {
	if l.m.pendingOp == opNone {
		return nil
	}
	if err := l.applyFileOp(); err != nil {
		return err
	}
	m := l.m.clone()
	m.pendingOp = opNone
	if l.m.pendingOp != opRemove {
		return l.commitManifest(m, 0)
	}
	m.pendingOp = opRemoved
	if m.revision == 0 {
		l.install(m, true)
	} else if err := l.commitManifest(m, 0); err != nil {
		return err
	}
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	delete(l.store.logs, strings.ToLower(l.name))
	return nil
}

// applyFileOp needs no drain: no read goes without the write lock while a file operation is pending.
func (l *Log) applyFileOp() error {
	if l.m.pendingOp == opSwap {
		if err := l.moveCompacted(); err != nil {
			return err
		}
	}
	if active := l.m.active(); active != nil && l.m.pendingOp == opTruncate {
		if err := l.cutFile(active); err != nil {
			return err
		}
	}
	err := l.removeUnlisted()
	if err == nil {
		err = l.store.syncDir(l.dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if l.m.pendingOp != opRemove || err != nil && l.m.revision == 0 {
		return nil
	}
	// Files that are not ours stay, and so does their directory.
	if left, err := l.store.fs.List(l.dir); err == nil && len(left) == 0 {
		if err := l.store.fs.Remove(l.dir); err != nil {
			return err
		}
	}
	return l.store.syncDir(l.store.dir)
}

// cutFile shortens the last segment's files. It never pads one, which would hide damage.
func (l *Log) cutFile(active *segment) error {
	switch size, err := l.store.files.Size(l.activePath); {
	case errors.Is(err, fs.ErrNotExist):
		return errMissing(l.activePath)
	case err != nil:
		return err
	case size < active.size:
		return errSize(l.activePath, size, active.size)
	}
	if err := l.store.files.Truncate(l.activePath, active.size); err != nil {
		return err
	}
	if err := l.store.syncFile(l.activePath); err != nil {
		return err
	}
	l.trimIndex(active)
	return nil
}

// removeUnlisted removes the segment files that the manifest does not list, and the indexes by key that it outdates.
// Compacted files are left to the compaction that may be writing them.
func (l *Log) removeUnlisted() error {
	if l.m.pendingOp != opTruncate && l.m.pendingOp != opRemove { // only those order the removal of later segments
		if err := l.setLaterSegmentsAside(); err != nil {
			return err
		}
	}
	entries, err := l.store.fs.List(l.dir)
	if err != nil {
		return err
	}
	return l.removeFiles(slices.DeleteFunc(entries, func(e rillog.DirEntry) bool {
		if isCrashTail(e) {
			return l.m.pendingOp != opRemove
		}
		base, suffix, ours := parseFileName(e.Name)
		_, listed := l.m.find(base)
		return !ours || listed && !l.m.outdates(e.Name) || suffix == compactedSuffix && l.m.pendingOp == opNone
	}))
}

func (l *Log) removeFiles(entries []rillog.DirEntry) error {
	for _, e := range entries {
		path := filepath.Join(l.dir, e.Name)
		l.store.preserve(path)
		l.store.files.Forget(path)
		if err := l.store.fs.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
