package log

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

// copyAside durably copies batches, of which the first has the given offset, to
// OFFSET.HASH+suffix in the log's directory. The suffix must end in
// vfs.AsideSuffix. The name follows from the content, so a copy that is repeated
// after a crash makes no second file. An error leaves no partial copy. It needs the write lock.
func (l *Log) copyAside(first int64, suffix string, batches io.Reader) (path string, err error) {
	fsys, temp, hash := l.store.fs, l.path(first, copyingSuffix), sha256.New()
	err = vfs.WriteTemp(fsys, temp, func(w io.Writer) error {
		_, err := io.Copy(w, io.TeeReader(batches, hash))
		return err
	})
	if err != nil {
		return "", err
	}
	path = l.path(first, fmt.Sprintf(".%x%s", hash.Sum(nil)[:8], suffix))
	if err := fsys.Rename(temp, path); err != nil {
		return "", errors.Join(err, fsys.Remove(temp))
	}
	return path, l.store.syncDir(l.dir)
}

// segmentFileReader reads a segment's file, without what only the journal has.
type segmentFileReader struct {
	store *Store
	path  string
}

func (r segmentFileReader) ReadAt(p []byte, at int64) (int, error) {
	if err := r.store.files.ReadAt(r.path, p, at); err != nil {
		return 0, err
	}
	return len(p), nil
}

// isLaterSegment reports whether a file holds data past the manifest's last
// segment. A segment is listed before it is written, so no crash leaves one.
func (m *manifest) isLaterSegment(e rillog.DirEntry) bool {
	base, _, _ := parseFileName(e.Name)
	return holdsRecords(e) && base >= m.start && (m.active() == nil || base > m.active().base)
}

func holdsRecords(e rillog.DirEntry) bool {
	_, suffix, _ := parseFileName(e.Name)
	return suffix == logSuffix && e.Size > 0
}

// setSegmentsAside renames segment files that the manifest does not list.
func (l *Log) setSegmentsAside(files []rillog.DirEntry) error {
	for _, e := range files {
		path := filepath.Join(l.dir, e.Name)
		l.store.files.Forget(path)
		aside, err := vfs.SetAside(l.store.fs, path)
		if err != nil {
			return err
		}
		l.store.logger.Error("set aside a segment that the checkpoint and journal do not list; they may be from an older copy",
			"log", l.name, "bytes", e.Size, "path", aside)
	}
	return nil
}

// freeSegmentName keeps a new segment from being written over a file that was put there while the log was open.
func (l *Log) freeSegmentName(base int64) error {
	size, err := l.store.files.Size(l.path(base, logSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || size == 0 {
		return err
	}
	return l.setLaterSegmentsAside()
}

// setLaterSegmentsAside keeps them from being removed as unlisted files.
func (l *Log) setLaterSegmentsAside() error {
	entries, err := l.listFiles()
	if err != nil {
		return err
	}
	return l.setSegmentsAside(l.m.laterSegments(entries))
}

func (m *manifest) laterSegments(entries []rillog.DirEntry) []rillog.DirEntry {
	return slices.DeleteFunc(slices.Clone(entries), func(e rillog.DirEntry) bool { return !m.isLaterSegment(e) })
}

// listFiles takes a missing directory for an empty one.
func (l *Log) listFiles() ([]rillog.DirEntry, error) {
	entries, err := l.store.fs.List(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// setDirectoryAside frees the name of a log that was never stored, if records lie under it.
func (l *Log) setDirectoryAside() error {
	entries, err := l.listFiles()
	if err != nil || !slices.ContainsFunc(entries, holdsRecords) {
		return err
	}
	if l.cfg.Essential {
		return fmt.Errorf("%w: %s holds data but is not among the logs", rillog.ErrCorrupt, l.dir)
	}
	aside, err := vfs.SetAside(l.store.fs, l.dir)
	if err != nil {
		return err
	}
	l.store.logger.Error("set aside a log that the checkpoint and journal do not list; they may be from an older copy", "log", l.name, "path", aside)
	return l.markIncomplete()
}

// SetAside renames a log's directory and forgets the log, so that its name
// is free. It returns the new path, or "" if the log had no files.
// It is wiring, and may change.
func (s *Store) SetAside(ctx context.Context, name string) (string, error) {
	l := s.find(name)
	if l == nil {
		return "", s.Err()
	}
	moved := make(chan string, 1)
	err := l.change(ctx, func() error {
		path, err := l.moveAside()
		if moved <- path; err != nil {
			return err
		}
		return l.drop()
	})
	switch {
	case errors.Is(err, errRemoved):
		return "", nil
	case err != nil:
		return "", err
	}
	return <-moved, nil
}

// moveAside comes before the log is dropped. A crash between the two leaves a log whose files are missing.
func (l *Log) moveAside() (string, error) {
	s := l.store
	if err := s.Err(); err != nil || l.m.pendingOp >= opRemove {
		return "", err
	}
	if l.flushTail() == nil && l.activePath != "" { // the files may be too damaged to write
		if err := s.syncFile(l.activePath); err != nil {
			return "", err
		}
	}
	defer l.drainReaders()()
	files, err := s.fs.List(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", s.syncDir(s.dir) // an earlier call may have moved it, and failed to sync
	}
	path, pathErr := vfs.AsidePath(s.fs, l.dir)
	if err = errors.Join(err, pathErr); err != nil {
		return "", err
	}
	for _, e := range files {
		s.preserve(filepath.Join(l.dir, e.Name))
		s.files.Forget(filepath.Join(l.dir, e.Name))
	}
	if err := s.fs.Rename(l.dir, path); err != nil {
		return "", err
	}
	// If the drop is not reached, opening the log again would not miss its files.
	l.mu.Lock()
	l.m.flags |= flagDamaged
	l.mu.Unlock()
	return path, s.syncDir(s.dir)
}
