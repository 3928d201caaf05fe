package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
)

// Records that a follower is about to cut are copied to a segment file in a
// directory beside the log's. Committed ones stay there until an operator removes
// them. The others, which every change of leader may bring, are kept within bounds.
const (
	// cutTailSuffix ends NAME.SERIAL, the directory of records that were not known to be committed.
	cutTailSuffix = ".unconfirmed" + vfs.AsideSuffix
	// maxCutTailBytes is what is kept of one tail, unless its first batch is larger. Its first records are the likeliest to be committed.
	maxCutTailBytes = 16 << 20
	// maxCutTails and maxCutTailsBytes bound those of a whole store. The oldest are removed first.
	maxCutTails      = 1000
	maxCutTailsBytes = 64 << 20
)

// cutRange is the end of a log. Two that are equal hold the same records.
type cutRange struct {
	logID     int64
	lastEpoch int32
	from, end int64
}

func (l *Log) rangeFrom(from int64) cutRange {
	end := l.Offsets().End
	return cutRange{l.id, l.EpochAt(end - 1), from, end}
}

// CopyCommittedAside durably copies the records from an offset on to a directory
// beside the log's, and logs that. The log must not grow meanwhile.
// It is wiring, and may change.
func (l *Log) CopyCommittedAside(ctx context.Context, from int64) error {
	r := l.rangeFrom(from)
	// The name follows from the range, so that a cut which is tried again makes no second copy.
	dir := filepath.Join(l.store.dir, fmt.Sprintf("%.160s.%d-%d.%d-%d%s", l.name, r.from, r.end-1, r.logID, r.lastEpoch, vfs.AsideSuffix))
	if err := l.copyOnce(ctx, dir, r); err != nil {
		return err
	}
	l.store.logger.Error("set aside committed records that the leader lacks",
		"partition", l.name, "from", r.from, "to", r.end, "high_watermark", l.watermark.Load(), "path", dir)
	return nil
}

func (l *Log) copyOnce(ctx context.Context, dir string, r cutRange) error {
	if files, _ := l.store.fs.List(dir); slices.ContainsFunc(files, func(e rillog.DirEntry) bool { return strings.HasSuffix(e.Name, logSuffix) }) {
		// The last process may have died before it made the name durable.
		return vfs.Classify(l.store.syncDir(dir))
	}
	size, err := l.bytesFrom(ctx, r.from)
	if err == nil {
		_, err = l.copyOut(ctx, dir, r, size, math.MaxInt64)
	}
	return err
}

// CopyTailAside is CopyCommittedAside within the store's bounds for such copies. On a full disk it only warns.
// It is wiring, and may change.
func (l *Log) CopyTailAside(ctx context.Context, from int64) error {
	r := l.rangeFrom(from)
	err := vfs.Classify(l.copyTailAside(ctx, r))
	if !errors.Is(err, rillog.ErrDiskFull) {
		return err
	}
	// Until it has cut, a follower cannot follow the deletions that make room.
	l.store.logger.Warn("cannot keep a copy of records that the leader lacks, and that are not known to be committed",
		"partition", l.name, "from", r.from, "to", r.end, "error", err)
	return nil
}

func (l *Log) copyTailAside(ctx context.Context, r cutRange) error {
	s, tails := l.store, &l.store.cutTails
	size, err := l.bytesFrom(ctx, r.from)
	if err == nil {
		err = tails.load(s)
	}
	if err != nil {
		return err
	}
	serial, kept := tails.next(r)
	if kept {
		return nil
	}
	tail := cutTail{dir: filepath.Join(s.dir, fmt.Sprintf("%.200s.%d%s", l.name, serial, cutTailSuffix)), serial: serial, holds: r}
	if tail.size, err = l.copyOut(ctx, tail.dir, r, size, maxCutTailBytes); err != nil {
		return err
	}
	s.logger.Warn("set aside records that the leader lacks, and that are not known to be committed",
		"partition", l.name, "from", r.from, "to", r.end, "whole", tail.size == size, "path", tail.dir)
	for _, old := range tails.add(tail) {
		if err := s.removeCopy(old.dir); err != nil {
			s.logger.Warn("cannot remove an old copy of records that were cut", "path", old.dir, "error", err)
		} else {
			s.logger.Info("removed an old copy of records that were cut", "path", old.dir)
		}
	}
	return nil
}

// bytesFrom is the size of the batches from the one that holds an offset on.
func (l *Log) bytesFrom(ctx context.Context, offset int64) (int64, error) {
	if err := l.lock(ctx); err != nil {
		return 0, err
	}
	defer l.unlock()
	v, at, err := l.seek(Range{From: offset, To: l.m.end()})
	if err != nil || v.file == "" {
		return 0, vfs.Classify(err)
	}
	size := -at.position
	for _, s := range l.m.segments[l.m.holding(offset):] {
		size += s.size
	}
	return size, nil
}

// copyOut durably writes a range of that size to a new directory, and leaves out
// what lies past limit bytes, except a first batch. An error leaves nothing.
func (l *Log) copyOut(ctx context.Context, dir string, r cutRange, size, limit int64) (written int64, err error) {
	s, needed := l.store, min(size, limit)
	// Without this, each attempt would fill the disk that the other logs write to.
	if free, _, known := s.fs.Space(s.dir); known && free < needed {
		return 0, fmt.Errorf("%w: the copy needs %d bytes, and %d are free", rillog.ErrDiskFull, needed, free)
	}
	if err = vfs.MkdirAll(s.fs, dir); err == nil {
		err = vfs.WriteFileWith(s.fs, filepath.Join(dir, filepath.Base(l.path(r.from, logSuffix))), func(w io.Writer) error {
			for from := r.from; from < r.end; {
				data, err := l.Read(ctx, Range{From: from, To: r.end, MaxBytes: scanBytes})
				if err != nil || written > 0 && written+int64(len(data)) > limit {
					return err
				}
				if len(data) == 0 {
					return l.outOfRange(from)
				}
				if _, err := w.Write(data); err != nil {
					return err
				}
				for b := range batch.All(data) {
					from, written = b.NextOffset(), written+int64(len(b))
				}
			}
			return nil
		})
	}
	if err != nil {
		return 0, errors.Join(vfs.Classify(err), s.removeCopy(dir))
	}
	return written, nil
}

func (s *Store) removeCopy(dir string) error {
	files, err := s.fs.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range files {
		err = errors.Join(err, s.fs.Remove(filepath.Join(dir, e.Name)))
	}
	return errors.Join(err, s.fs.Remove(dir))
}

// cutTails lists a store's directories that end in cutTailSuffix.
type cutTails struct {
	mu         sync.Mutex
	loaded     bool
	lastSerial int64
	kept       []cutTail // oldest first
}

type cutTail struct {
	dir          string
	serial, size int64
	// holds is zero for one that an earlier process made.
	holds cutRange
}

// load finds those of earlier processes.
func (t *cutTails) load(s *Store) error {
	t.mu.Lock()
	loaded := t.loaded
	t.mu.Unlock()
	if loaded {
		return nil
	}
	entries, err := s.fs.List(s.dir)
	if err != nil {
		return err
	}
	var found []cutTail
	for _, e := range entries {
		name, ours := strings.CutSuffix(e.Name, cutTailSuffix)
		serial, err := strconv.ParseInt(name[strings.LastIndexByte(name, '.')+1:], 10, 64)
		if !ours || !e.Dir || err != nil {
			continue
		}
		tail := cutTail{dir: filepath.Join(s.dir, e.Name), serial: serial}
		files, err := s.fs.List(tail.dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, f := range files {
			tail.size += f.Size
		}
		found = append(found, tail)
	}
	slices.SortFunc(found, func(a, b cutTail) int { return cmp.Compare(a.serial, b.serial) })
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.loaded { // or another cut was first
		if t.loaded, t.kept = true, found; len(found) > 0 {
			t.lastSerial = found[len(found)-1].serial
		}
	}
	return nil
}

// next numbers a new tail, unless the range is kept already.
func (t *cutTails) next(r cutRange) (serial int64, kept bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(t.kept, func(tail cutTail) bool { return tail.holds == r }) {
		return 0, true
	}
	t.lastSerial++
	return t.lastSerial, false
}

// add returns the tails that must be removed to make room, never the new one.
func (t *cutTails) add(tail cutTail) (evicted []cutTail) {
	t.mu.Lock()
	defer t.mu.Unlock()
	total := tail.size
	for _, old := range t.kept {
		total += old.size
	}
	for len(t.kept) > 0 && (len(t.kept) >= maxCutTails || total > maxCutTailsBytes) {
		evicted, total, t.kept = append(evicted, t.kept[0]), total-t.kept[0].size, t.kept[1:]
	}
	t.kept = append(t.kept, tail)
	return evicted
}
