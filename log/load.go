package log

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
)

// load checks the log's files against its manifest, once, and finds its end.
func (l *Log) load() error {
	if l.loaded {
		return nil
	}
	if len(l.tail) > 0 {
		if err := l.restoreTail(); err != nil && !vfs.IsFull(err) {
			return err
		}
	}
	if l.m.revision == 0 {
		if err := l.setDirectoryAside(); err != nil {
			return err
		}
	}
	// The manifest that ends the file operation must wait until the log's end is known.
	if l.m.pendingOp != opNone {
		if err := l.applyFileOp(); err != nil {
			return err
		}
	}
	files, err := l.listFiles()
	if err != nil {
		return err
	}
	fileSize, later, err := l.checkFiles(slices.Clone(files))
	if err != nil {
		return err
	}
	if l.inherited.Store(l.m.active() != nil); l.inherited.Load() {
		if err := l.loadActive(fileSize, len(later) > 0); err != nil {
			return err
		}
	}
	if len(later) > 0 {
		if err := l.markIncomplete(); err != nil {
			return err
		}
		if err := l.setSegmentsAside(later); err != nil {
			return err
		}
	}
	if err := l.removeOutdatedKeys(files); err != nil {
		return err
	}
	l.advanceDurable(l.m.end())
	l.loaded = true
	return nil
}

// checkFiles returns the size of the last segment's file, and the unlisted
// segments that follow it. It removes leftovers only if nothing is damaged.
func (l *Log) checkFiles(entries []rillog.DirEntry) (activeSize int64, later []rillog.DirEntry, err error) {
	// Metadata must not silently revert, so for an essential log they are damage.
	if !l.cfg.Essential {
		later = l.m.laterSegments(entries)
		entries = slices.DeleteFunc(entries, l.m.isLaterSegment)
	}
	sizes, leftovers, err := l.sortFiles(entries)
	if err != nil {
		return 0, nil, err
	}
	for i, s := range l.m.segments {
		size, found := sizes[s.base]
		if !found {
			return 0, nil, errMissing(l.path(s.base, logSuffix))
		}
		if size < s.size || size > s.size && i < len(l.m.segments)-1 {
			return 0, nil, errSize(l.path(s.base, logSuffix), size, s.size)
		}
		if slices.ContainsFunc(leftovers, func(e rillog.DirEntry) bool { return e.Name == segmentFile(s.base, fullScanSuffix) }) {
			if err := l.scan(l.viewOf(s), 0, s.base, s.next, func(batch.Batch) error { return nil }); err != nil {
				return 0, nil, err
			}
		}
		activeSize = size
	}
	return activeSize, later, l.removeFiles(leftovers)
}

func errMissing(path string) error { return fmt.Errorf("%w: %s is missing", rillog.ErrCorrupt, path) }

func errSize(path string, size, synced int64) error {
	return fmt.Errorf("%w: %s has %d bytes, and %d were synced", rillog.ErrCorrupt, path, size, synced)
}

// sortFiles returns the sizes of the listed segments, by base, and the files that are not needed.
func (l *Log) sortFiles(entries []rillog.DirEntry) (sizes map[int64]int64, leftovers []rillog.DirEntry, err error) {
	sizes = map[int64]int64{}
	for _, e := range entries {
		base, suffix, ours := parseFileName(e.Name)
		_, listed := l.m.find(base)
		switch {
		case !ours:
		case listed && suffix == logSuffix:
			sizes[base] = e.Size
		case suffix == logSuffix && e.Size > 0 && base >= l.m.start:
			// A segment is listed before it is written, so the list is what is wrong.
			return nil, nil, fmt.Errorf("%w: %s holds data but is not among the log's segments", rillog.ErrCorrupt, l.path(base, suffix))
		case !listed || suffix == compactedSuffix || suffix == copyingSuffix || suffix == keyingSuffix || suffix == fullScanSuffix:
			leftovers = append(leftovers, e)
		}
	}
	return sizes, leftovers, nil
}

// loadActive scans what the last segment gained since it was last stable, and
// ends the file there. stale says that the manifest is known to be older than the files.
func (l *Log) loadActive(fileSize int64, stale bool) error {
	found, entries, size := *l.m.active(), indexEntries{}, fileSize
	if len(l.tail) > 0 {
		size = max(fileSize, l.tailAt+int64(len(l.tail)))
	}
	if size == found.size && found.size >= l.m.syncedSize {
		return nil
	}
	// extend takes batches into the log, up to a position. Invalid bytes above the synced ones only end it.
	extend := func(to int64) error {
		whole := found
		whole.size, whole.next = to, math.MaxInt64
		err := l.scan(l.viewOf(whole), found.size, found.next, math.MaxInt64, func(b batch.Batch) error {
			found.add(b, l.cfg.IndexBytes, &entries)
			return nil
		})
		switch {
		case err != nil && (found.size < l.m.syncedSize || !errors.Is(err, rillog.ErrCorrupt)):
			return err
		case found.size < l.m.syncedSize:
			return errSize(l.activePath, found.size, l.m.syncedSize)
		}
		return nil
	}
	// Writes that opt out of syncing are acknowledged without a recorded position, and metadata must not revert.
	limit := min(size, l.m.syncedSize)
	if l.m.flags&flagUnsynced != 0 || l.cfg.Essential {
		limit = size
	}
	if err := extend(limit); err != nil {
		return err
	}

	file, end := l.activeFile(fileSize), place{offset: found.next, position: found.size}
	rest, err := findUnrecorded(file, &l.m, end)
	if err != nil {
		return err
	}
	crossed, err := crossesEnd(file, end)
	if err != nil {
		return err
	}
	rest.stale = rest.stale || stale || crossed
	saved := crossed
	if crossed {
		err = l.saveActive(file)
	} else {
		saved, err = l.saveUnrecorded(file, end, rest)
	}
	if err == nil && !saved && rest.batches > 0 {
		// They may yet be acknowledged records, so those that continue the log stay in it.
		err = extend(size)
	}
	if err == nil {
		err = l.syncUnrecorded(found.size)
	}
	if err != nil {
		return err
	}

	found.modified = l.store.wall()
	l.unflushed = entries
	l.mu.Lock()
	*l.m.active() = found
	l.mu.Unlock()
	l.flushIndex()
	l.store.mu.Lock()
	l.store.stale = true
	l.store.mu.Unlock()
	if rest.stale { // before the cut removes the evidence
		if err := l.markIncomplete(); err != nil {
			return err
		}
	}
	if found.size >= fileSize {
		return nil
	}
	if !saved {
		l.store.logger.Warn("cut a torn tail", "file", l.activePath, "bytes", fileSize-found.size)
	}
	if err := l.store.files.Truncate(l.activePath, found.size); err != nil {
		return err
	}
	return l.store.syncFile(l.activePath)
}

// syncInheritedEnd must precede the first write or roll. The last process may have died
// between cutting the file and syncing it, and then a power cut would bring back
// what it cut. Waiting until now spares an opening a sync for each idle log.
func (l *Log) syncInheritedEnd() error {
	if l.inherited.Load() && l.m.active() != nil {
		if err := l.store.files.MarkDirty(l.activePath); err != nil {
			return err
		}
		if err := l.store.syncFile(l.activePath); err != nil {
			return err
		}
	}
	l.inherited.Store(false)
	return nil
}

// syncUnrecorded makes durable what no sync is known to have covered, up to valid.
// That takes writing it again: after a failed sync, cached pages count as clean.
func (l *Log) syncUnrecorded(valid int64) error {
	if valid <= l.m.syncedSize {
		return nil
	}
	files := l.store.files
	buf := make([]byte, min(valid-l.m.syncedSize, scanBytes))
	for at := l.m.syncedSize; at < valid; at += scanBytes {
		chunk := buf[:min(valid-at, scanBytes)]
		if err := files.ReadAt(l.activePath, chunk, at); err != nil {
			return err
		}
		err := files.WriteAt(l.activePath, chunk, at)
		if vfs.IsFull(err) {
			if fits, failure := l.store.overwrite(cachedFile{l.store, l.activePath}, chunk, at); fits {
				err = failure
			}
		}
		if err != nil {
			return err
		}
	}
	return l.store.syncFile(l.activePath)
}
