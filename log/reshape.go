package log

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
)

// Truncate durably removes the records from end on. End must lie between two
// batches, and not below the log's start. Past the log's end it does nothing.
func (l *Log) Truncate(ctx context.Context, end int64) error {
	return l.change(ctx, func() error {
		if err := l.usable(); err != nil || end >= l.m.end() {
			return err
		}
		if end < l.m.start {
			return l.outOfRange(end)
		}
		m := l.m.clone()
		if end == m.start {
			m.segments = nil
		} else if err := l.cutSegments(&m, end); err != nil {
			return err
		}
		m.epochs = m.epochs[:epochIndex(m.epochs, end-1)+1]
		m.compacted = min(m.compacted, end)
		l.cutSummary(&m, end)
		l.watermark.Store(min(l.watermark.Load(), end))
		return l.cut(m)
	})
}

// cutSegments ends m's segments at end, and syncs what is kept.
func (l *Log) cutSegments(m *manifest, end int64) error {
	if err := l.syncActive(); err != nil {
		return err
	}
	m.segments = m.segments[:m.holding(end-1)+1]
	last := m.active()
	if last.next == end {
		return nil
	}
	l.mu.Lock()
	kept := l.stable
	l.mu.Unlock()
	if kept.base != last.base || kept.next > end {
		kept = newSegment(last.base, last.created)
	}
	// The entries go to the files at once: where they differ from those there, the checksum tells.
	var entries indexEntries
	err := l.scan(l.viewOf(*last), kept.size, kept.next, end, func(b batch.Batch) error {
		kept.add(b, l.cfg.IndexBytes, &entries)
		return nil
	})
	if err != nil {
		return err
	}
	if kept.next != end {
		return fmt.Errorf("%w: offset %d is inside a batch, and a log can be cut only between batches", rillog.ErrOffsetOutOfRange, end)
	}
	l.writeIndex(&kept, entries)
	kept.modified, kept.index.checked, last.index.checked = last.modified, false, false
	*last = kept
	return nil
}

// Reset durably removes every record, and continues at start, which may be any offset.
func (l *Log) Reset(ctx context.Context, start int64) error {
	return l.Restart(ctx, start, 0, nil)
}

func (l *Log) cut(m manifest) error {
	m.generation++
	m.chore = choreCut
	if err := l.commitManifest(m, 0); err != nil {
		return err
	}
	return l.settleCommitted()
}

func (l *Log) drop() error {
	// After a failed commit, the journal may list files that the manifest here does not.
	if err := l.store.Err(); err != nil {
		return err
	}
	if l.m.revision == 0 && l.m.chore != choreDrop {
		if err := l.setDirectoryAside(); err != nil {
			return err
		}
	}
	if l.m.chore != choreDrop {
		m := &l.m
		if m.revision == 0 && l.loaded {
			// Nothing was stored, unless a first segment was left empty.
			l.install(manifest{id: m.id, name: m.name, chore: choreDrop, generation: 1})
		} else if err := l.commitManifest(manifest{id: m.id, name: m.name, generation: m.generation + 1, chore: choreDrop}, 0); err != nil {
			return err
		}
	}
	return l.settleCommitted()
}

// roll seals m's last segment, if it has one, and starts the next.
func (l *Log) roll(m *manifest, now int64) error {
	if last := m.active(); last != nil {
		if err := l.syncActive(); err != nil {
			return err
		}
		l.flushIndex()
		l.syncIndex(l.m.active())
		*last = *l.m.active()
	}
	if err := l.freeSegmentName(m.end()); err != nil {
		return err
	}
	if err := l.createSegment(m.end()); err != nil {
		return err
	}
	m.segments = append(m.segments, newSegment(m.end(), now))
	m.generation++
	return nil
}

func (l *Log) syncActive() error {
	if err := l.flushTail(); err != nil {
		return err
	}
	if err := l.secureEnd(); err != nil {
		return err
	}
	return l.store.syncFile(l.activePath)
}

func (l *Log) createSegment(base int64) error {
	if len(l.m.segments) == 0 || !l.loaded {
		if err := l.store.fs.Mkdir(l.dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := l.store.syncDir(l.store.dir); err != nil {
			return err
		}
	}
	for _, suffix := range []string{logSuffix, offsetSuffix, timeSuffix} {
		if err := l.touch(l.path(base, suffix)); err != nil {
			return err
		}
	}
	return l.store.syncDir(l.dir)
}

func (l *Log) touch(path string) error {
	f, err := l.store.fs.Create(path)
	if err != nil {
		return err
	}
	return f.Close()
}

// usable finishes any chore that an error interrupted.
func (l *Log) usable() error {
	if l.m.chore >= choreDrop {
		return errRemoved
	}
	if err := l.store.Err(); err != nil {
		return err
	}
	return l.settle()
}

// commitManifest makes m durable, along with all written before it, and then
// current. If m has a new generation, its last segment must be synced.
func (l *Log) commitManifest(m manifest, reserve int) error {
	return l.commitAs(m, reserve, encodeManifestEntry)
}

func (l *Log) commitAs(m manifest, reserve int, encode func(*manifest) []byte) error {
	m.revision = l.m.revision + 1
	stored := m.clone()
	stored.watermark, stored.reach = l.watermark.Load(), m.end()
	sub := submission{reserve: reserve}
	if active := stored.active(); active != nil {
		stored.promised = active.size
		if m.generation == l.m.generation {
			l.mu.Lock()
			*active = l.stable
			l.mu.Unlock()
			if l.unsynced > 0 {
				sub.segment = l.activePath
			}
		}
	}
	sub.head = encode(&stored)
	r, err := l.store.submit(l, sub, func() {})
	if err != nil {
		return err
	}
	if err := l.store.await(r); err != nil {
		return unknown(err)
	}
	m.promised = stored.promised
	l.install(m)
	l.notify()
	return nil
}

// install makes a committed manifest current.
func (l *Log) install(m manifest) {
	if m.chore != choreNone || len(m.segments) < len(l.m.segments) {
		defer l.drainReaders()()
	}
	l.unsynced = 0
	l.stopFlushTimer()
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.generation != l.m.generation {
		l.tail, l.unflushed, l.stable, l.activePath = nil, indexEntries{}, segment{}, ""
		if active := m.active(); active != nil {
			l.stable, l.activePath = *active, l.path(active.base, logSuffix)
		}
	}
	if m.chore != choreNone {
		l.hints = nil
	}
	if m.chore == choreCut {
		l.cuts++
	}
	l.m, l.durable = m, m.end()
}

// settleCommitted is settle for a change that already holds, whatever happens to its chore.
func (l *Log) settleCommitted() error {
	if err := l.settle(); err != nil {
		return unknown(vfs.Classify(err))
	}
	return nil
}

// settle does the manifest's chore, which can be repeated after a crash, and records that it is done.
func (l *Log) settle() error {
	if l.m.chore == choreNone {
		return nil
	}
	if err := l.doChore(); err != nil {
		return err
	}
	m := l.m.clone()
	m.chore = choreNone
	if l.m.chore != choreDrop {
		return l.commitManifest(m, 0)
	}
	m.chore = choreGone
	if m.revision == 0 {
		l.install(m)
	} else if err := l.commitManifest(m, 0); err != nil {
		return err
	}
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	delete(l.store.logs, strings.ToLower(l.name))
	return nil
}

// doChore needs no drain: no read goes without the token while there is a chore.
func (l *Log) doChore() error {
	if l.m.chore == choreSwap {
		if err := l.moveCompacted(); err != nil {
			return err
		}
	}
	if active := l.m.active(); active != nil && l.m.chore == choreCut {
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
	if l.m.chore != choreDrop || err != nil && l.m.revision == 0 {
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

// removeUnlisted removes the segment files that the manifest does not list.
// Compacted files are left to the compaction that may be writing them.
func (l *Log) removeUnlisted() error {
	if l.m.chore != choreCut && l.m.chore != choreDrop { // only those order the removal of later segments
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
			return l.m.chore != choreDrop
		}
		base, suffix, ours := parseFileName(e.Name)
		_, listed := l.m.find(base)
		return !ours || listed || suffix == compactedSuffix && l.m.chore == choreNone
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
