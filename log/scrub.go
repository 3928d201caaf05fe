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
	"github.com/rillog/rillog/internal/rescue"
	"github.com/rillog/rillog/log/internal/journal"
)

// scrubBytes is how much a scrub reads between two pauses.
const scrubBytes = 256 << 10

// Guard puts a gate before every write. With a budget, the journal keeps to a share of it.
func (s *Store) Guard(gate rescue.Gate, budget int64) {
	s.care.gate.Store((*func(string, []byte) error)(&gate))
	if budget > 0 {
		// The journal never shrinks while it is open, so it could take the whole budget
		// for good. Each of its two files may reach twice this.
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tuning.journalBytes = min(s.tuning.journalBytes, max(budget/16, journal.Reserve/2))
	}
}

// Used is the size of all segments and indexes, the journal and the checkpoint. It does not ask the disk.
func (s *Store) Used() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := s.journal.Size() + s.care.checkpointBytes.Load()
	for _, l := range s.logs {
		l.mu.Lock()
		for i := range l.m.segments {
			seg := &l.m.segments[i]
			total += seg.size + seg.index.offsets.size + seg.index.times.size
		}
		l.mu.Unlock()
	}
	return total
}

// Scrub reads all of a log, and stops at damage. It rebuilds the damaged
// indexes of a log that has been opened, and changes nothing in any other.
func (s *Store) Scrub(ctx context.Context, name string, pace Pace) error {
	s.mu.Lock()
	l := s.logs[strings.ToLower(name)]
	s.mu.Unlock()
	if l == nil || l.name != name {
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
	return l.scrubBatches(ctx, pace)
}

// recheckFiles finds what would keep the log from opening again, and no read would meet. It needs the token.
func (l *Log) recheckFiles() error {
	// After a failed commit, the journal may list files that the manifest here does not.
	if l.m.chore != choreNone || l.store.failure.Load() != nil {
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
		// A listing can lag behind a file's size, so the file has the last word.
		if size > s.size && i < len(l.m.segments)-1 && l.store.files.ReadAt(path, make([]byte, 1), s.size) == nil {
			return fmt.Errorf("%w: %s has %d bytes, and %d were synced", rillog.ErrCorrupt, path, size, s.size)
		}
	}
	return nil
}

// scrubUnopened reads a log as Examine would. It is given the token, and lets go of it
// meanwhile, since checkpoints need it. If the log is put to use, the result is void.
func (l *Log) scrubUnopened(ctx context.Context, pace Pace) error {
	seen := &surveyed{m: l.m.clone(), dir: l.dir}
	if len(l.tail) > 0 {
		seen.writes = []dataEntry{{generation: l.m.generation, position: l.tailAt, data: slices.Clone(l.tail)}}
	}
	l.unlock()
	if seen.m.chore != choreNone || seen.m.revision == 0 {
		return nil // whoever opens it will move its files first
	}
	var paced int64
	meter := rescue.NewMeter(rescue.WithProgress(ctx, func(done, _ int64) {
		if done-paced >= scrubBytes {
			_ = pace(ctx, int(done-paced)) // the survey looks at ctx itself
			paced = done
		}
	}), 0)
	look := &survey{fs: l.store.fs}
	found := look.examineLog(ctx, seen, meter)
	// A power cut can leave an index unsynced, and its first use builds it again.
	look.damage = slices.DeleteFunc(look.damage, func(d rillog.Damage) bool {
		return strings.HasSuffix(d.File, offsetSuffix) || strings.HasSuffix(d.File, timeSuffix)
	})
	if err := l.lock(ctx); err != nil {
		return err
	}
	defer l.unlock()
	if l.loaded || l.m.revision != seen.m.revision {
		return nil
	}
	return cmp.Or(look.firstDamage(), found)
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
	if i == len(l.m.segments) || l.m.chore != choreNone || !last && l.m.segments[i].next != next {
		return nil
	}
	s := &l.m.segments[i]
	before := s.index
	l.mu.Lock()
	s.index.checked = false
	l.mu.Unlock()
	l.forgetIndex(s) // an open file may have lost its name
	if l.indexed(i); s.index.offsets != before.offsets || s.index.times != before.times {
		l.store.outdated.Store(true)
	}
	return nil
}

// Pace is told of the bytes that a scrub has just read, and returns when it may read more.
type Pace = func(ctx context.Context, bytes int) error
