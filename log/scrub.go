package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/progress"
)

// scrubBytes is how much a scrub reads between two pauses.
const scrubBytes = 256 << 10

// Pace is told of the bytes that a scrub has just read, and returns when it may read more.
type Pace = func(ctx context.Context, bytes int) error

// Finding is damage to a file that is in use, or the reason why it could not be checked.
type Finding struct {
	// Name is that of the file or directory, in its store's directory.
	Name string
	Err  error
	// Repaired says that the file has been written again from memory.
	Repaired bool
}

// Scrub reads all of a log, and stops at damage. It rebuilds the damaged
// indexes of a log that has been opened, and changes nothing in any other.
// It is wiring, and may change.
func (s *Store) Scrub(ctx context.Context, name string, pace Pace) error {
	l := s.find(name)
	if l == nil {
		return nil
	}
	if err := l.scrub(ctx, pace); !errors.Is(err, errRemoved) {
		return err
	}
	return nil
}

func (l *Log) scrub(ctx context.Context, pace Pace) error {
	if err := l.lock(ctx); err != nil {
		return err
	}
	if !l.loaded {
		return l.scrubUnopened(ctx, pace)
	}
	err := l.recheckFiles()
	if l.unlock(); err != nil {
		return err
	}
	if err := l.scrubBatches(ctx, pace); err != nil {
		return err
	}
	return l.scrubKeys(ctx, pace)
}

// recheckFiles finds what would keep the log from opening again, and no read would meet. It needs the write lock.
func (l *Log) recheckFiles() error {
	// After a failed commit, the journal may list files that the manifest here does not.
	if l.m.pendingOp != opNone || l.store.failure.Load() != nil {
		return nil
	}
	entries, err := l.store.fs.List(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	sizes, _, err := l.sortFiles(entries)
	if err != nil {
		return err
	}
	for i, s := range l.m.segments {
		path := l.path(s.base, logSuffix)
		size, found := sizes[s.base]
		if !found { // it may still be open, and readable
			return fmt.Errorf("%w: %s is missing", rillog.ErrCorrupt, path)
		}
		// A listing can lag behind a file's size, so the file itself is asked.
		if size > s.size && i < len(l.m.segments)-1 && l.store.files.ReadAt(path, make([]byte, 1), s.size) == nil {
			return fmt.Errorf("%w: %s has %d bytes, and %d were synced", rillog.ErrCorrupt, path, size, s.size)
		}
	}
	return nil
}

// scrubUnopened reads a log as Inspect would. It is given the write lock, and lets go of it
// meanwhile, since checkpoints need it. If the log is put to use, the result is dropped.
func (l *Log) scrubUnopened(ctx context.Context, pace Pace) error {
	seen := &inspectedLog{m: l.m.clone(), dir: l.dir}
	if len(l.tail) > 0 {
		seen.writes = []dataEntry{{generation: l.m.generation, position: l.tailAt, data: slices.Clone(l.tail)}}
	}
	l.unlock()
	if seen.m.pendingOp != opNone || seen.m.revision == 0 {
		return nil // whoever opens it will move its files first
	}
	var paced int64
	counter := progress.New(func(done, _ int64) {
		if done-paced >= scrubBytes {
			_ = pace(ctx, int(done-paced)) // the inspection looks at ctx itself
			paced = done
		}
	}, 0)
	inspection := &Inspection{fs: l.store.fs}
	found := inspection.inspectLog(ctx, seen, counter)
	// A power cut can leave an index unsynced, and its first use builds it again.
	inspection.damage = slices.DeleteFunc(inspection.damage, func(d rillog.Damage) bool {
		return strings.HasSuffix(d.File, offsetSuffix) || strings.HasSuffix(d.File, timeSuffix) || isKeyFile(d.File)
	})
	if err := l.lock(ctx); err != nil {
		return err
	}
	defer l.unlock()
	if l.loaded || l.m.revision != seen.m.revision {
		return nil
	}
	return cmp.Or(inspection.firstDamage(), found)
}

func (l *Log) scrubBatches(ctx context.Context, pace Pace) error {
	for from, end := int64(0), l.Offsets().End; ; {
		now := l.Offsets()
		if from, end = max(from, now.Start), min(end, now.End); from >= end {
			return nil
		}
		batches, err := l.Read(ctx, Range{From: from, To: end, MaxBytes: scrubBytes})
		if errors.Is(err, rillog.ErrOffsetOutOfRange) {
			continue // the log's bounds moved meanwhile
		}
		if err != nil || len(batches) == 0 {
			return err
		}
		for b := range batch.All(batches) {
			from = b.NextOffset()
		}
		if err := l.recheckIndex(ctx, from, from >= end); err != nil {
			return err
		}
		if err := pace(ctx, len(batches)); err != nil {
			return err
		}
	}
}

// recheckIndex checks the indexes of the segment that was read up to next, if the scrub is done with it.
func (l *Log) recheckIndex(ctx context.Context, next int64, last bool) error {
	if err := l.lock(ctx); err != nil {
		return err
	}
	defer l.unlock()
	i := l.m.holding(next - 1)
	if i == len(l.m.segments) || l.m.pendingOp != opNone || !last && l.m.segments[i].next != next {
		return nil
	}
	s := &l.m.segments[i]
	before := s.index
	l.mu.Lock()
	s.index.checked = false
	l.mu.Unlock()
	l.forgetIndex(s) // an open file may have lost its name
	if l.indexed(i); s.index.offsets != before.offsets || s.index.times != before.times {
		l.store.changed.Store(true)
	}
	return nil
}
