package log

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log/internal/journal"
)

// recover locks the directory and replays the journal into the segments. It
// needs no free space, and leaves each log's own checks until that log is opened.
func (s *Store) recover(ctx context.Context) error {
	if err := vfs.MkdirAll(s.fs, s.dir); err != nil {
		return err
	}
	lock, err := s.fs.Lock(filepath.Join(s.dir, lockFile))
	if err != nil {
		return err
	}
	s.lock = lock
	p, err := openDirectory(s.fs, s.dir)
	if err != nil {
		return err
	}
	s.id, s.salt, s.nextID = p.id, p.salt, p.nextID
	s.checkpointBytes.Store(p.size)
	s.keepSpare()

	latest, err := s.openJournal(ctx, p)
	if err != nil {
		return err
	}
	fits, err := s.storeInheritedFrame()
	if err == nil && !fits {
		latest, err = s.reopenJournalFromDisk(ctx, p)
	}
	if err == nil {
		err = s.identifyJournal()
	}
	if err != nil {
		return err
	}
	byID := map[int64]*Log{}
	for _, id := range slices.Sorted(maps.Keys(latest)) {
		if m := latest[id]; m.pendingOp != opRemoved {
			byID[id] = s.register(m)
		}
		s.nextID = max(s.nextID, id+1)
	}
	return s.replay(ctx, latest, byID)
}

// openJournal finds each log's final manifest, which decides what data is still wanted.
func (s *Store) openJournal(ctx context.Context, p *checkpoint) (latest manifests, err error) {
	latest = manifests{}
	for _, m := range p.logs {
		latest.note(m)
	}
	from := journal.Position{Sequence: uint64(p.sequence), Frame: uint64(p.frame)}
	s.journal, s.inherited, err = journal.Open(s.fs, s.dir, uint64(p.salt), from, func(entries []byte) error {
		s.stale = true
		return walkEntries(entries, latest, func(dataEntry) error { return context.Cause(ctx) })
	})
	return latest, err
}

// reopenJournalFromDisk is for a last commit that was synced, but had no room to be written again. If an
// earlier sync of it failed, then nobody was told that it is durable, and it must not be served now.
func (s *Store) reopenJournalFromDisk(ctx context.Context, p *checkpoint) (manifests, error) {
	err := s.journal.Close()
	s.journal = nil
	for _, name := range journal.Names() {
		err = errors.Join(err, vfs.TraitsOf(s.FS()).Uncache(filepath.Join(s.dir, name)))
	}
	if err != nil {
		return nil, err
	}
	return s.openJournal(ctx, p)
}

func (s *Store) register(m manifest) *Log {
	l := &Log{store: s, id: m.id, name: m.name, dir: filepath.Join(s.dir, m.name), m: m}
	if active := m.active(); active != nil {
		l.stable, l.activePath = *active, l.path(active.base, logSuffix)
	}
	l.watermark.Store(m.watermark)
	l.mayHaveLost.Store(m.flags&flagUnsynced != 0)
	s.logs[strings.ToLower(m.name)] = l
	s.nextID = max(s.nextID, m.id+1)
	return l
}

func (s *Store) replay(ctx context.Context, latest manifests, byID map[int64]*Log) error {
	err := s.journal.Replay(func(entries []byte) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return walkEntries(entries, latest, func(e dataEntry) error {
			if l := byID[e.id]; l != nil && l.m.generation == e.generation && l.m.active() != nil {
				return l.redo(e)
			}
			return nil
		})
	})
	if s.stale {
		s.logger.Info("replayed the journal", "dir", s.dir)
	}
	return err
}

// redo brings a journalled write back as the log's tail. It always reaches the
// file again, because bytes that are readable there may yet not be durable.
func (l *Log) redo(e dataEntry) error {
	l.m.syncedSize = max(l.m.syncedSize, e.position+int64(len(e.data)))
	l.m.syncedEnd = max(l.m.syncedEnd, e.end)
	l.watermark.Store(max(l.watermark.Load(), e.watermark))
	if len(l.tail) > 0 {
		adjoins := len(e.data) > 0 && e.position == l.tailAt+int64(len(l.tail))
		if !adjoins || len(l.tail) >= l.store.tuning.tail {
			err := l.restoreTail()
			if vfs.IsFull(err) && !adjoins {
				err = l.passTail(err, len(e.data) > 0)
			} else if vfs.IsFull(err) {
				err = nil
			}
			if err != nil {
				return err
			}
		}
	}
	if len(l.tail) == 0 {
		l.tailAt = e.position
	}
	l.tail = append(l.tail, e.data...)
	return nil
}

// passTail is for a tail that has no room in its file, and that a direct write followed. That write's
// commit synced the tail too, so only damage can make it differ. A file that was cut short fails to load.
func (l *Log) passTail(noRoom error, moreData bool) error {
	stored := make([]byte, len(l.tail))
	switch err := l.store.files.ReadAt(l.activePath, stored, l.tailAt); {
	case err == nil && bytes.Equal(stored, l.tail):
		l.tail = l.tail[:0]
		return nil
	case !moreData && (errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist)):
		return nil
	}
	return noRoom
}

// restoreTail is flushTail for a log whose last segment may have been removed or shortened.
// The tail is kept even so, for a repair to find.
func (l *Log) restoreTail() error {
	active := l.m.active()
	size, err := l.store.files.Size(l.activePath)
	if errors.Is(err, fs.ErrNotExist) {
		err = l.createSegment(active.base)
	}
	if err == nil && size < min(l.tailAt, active.size) {
		if err = l.touch(l.path(active.base, fullScanSuffix)); err == nil {
			err = l.store.syncDir(l.dir)
		}
	}
	if err == nil {
		err = l.saveOverwritten(size)
	}
	if err != nil {
		return err
	}
	return l.flushTail()
}
