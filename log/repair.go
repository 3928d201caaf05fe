package log

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/progress"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log/internal/journal"
)

// A repair first writes each new file beside the one that it replaces, under
// this suffix. It commits by marking the format file, which keeps the store from
// opening; then moves the files into place, which can be repeated; and removes the mark.
const stagedSuffix = ".repaired"

// repairIndexBytes is the index interval of a log whose Config is not known.
const repairIndexBytes = 4 << 10

// Reverify follows the repair of a [Inspection.Partial] inspection, which can uncover damage that nobody has seen.
// It returns that with rillog.ErrCorrupt, or else what was repaired. It is wiring, and may change.
func Reverify(ctx context.Context, repaired []rillog.Damage, verify func(context.Context) ([]rillog.Damage, error)) ([]rillog.Damage, error) {
	more, err := verify(ctx)
	if len(more) == 0 {
		return repaired, err
	}
	return more, errors.Join(err, fmt.Errorf(
		"%w: the earlier repair is finished, but it hid more damage, which is unchanged; repair again to accept what that loses", rillog.ErrCorrupt))
}

// Repair carries out the remedies, and names the files that it set aside. It changes
// nothing if any damage lacks a remedy. It may be called once.
func (s *Inspection) Repair(ctx context.Context) (aside []string, err error) {
	all := slices.Concat(s.Damage, s.damage)
	if i := slices.IndexFunc(all, func(d rillog.Damage) bool { return d.Remedy == "" }); i >= 0 {
		return nil, fmt.Errorf("%w: there is no remedy here for %v", rillog.ErrCorrupt, all[i])
	}
	if len(s.damage) == 0 {
		return nil, nil
	}
	if aside, err = s.repair(ctx); ctx.Err() == nil {
		err = vfs.Classify(err)
	}
	return aside, err
}

func (s *Inspection) repair(ctx context.Context) (aside []string, err error) {
	if s.lock == nil {
		if s.lock, err = s.fs.Lock(filepath.Join(s.dir, lockFile)); err != nil {
			return nil, err
		}
	}
	format := filepath.Join(s.dir, formatFile)
	if !s.halfRepaired {
		if err := s.stage(ctx); err != nil {
			return nil, errors.Join(err, s.eachStaged(s.fs.Remove))
		}
		for _, path := range s.unlisted {
			moved, err := vfs.SetAside(s.fs, path)
			if err != nil {
				return aside, err
			}
			aside = append(aside, moved)
		}
		if err := vfs.WriteFile(s.fs, format, []byte(repairingMark)); err != nil {
			return aside, err
		}
	}
	// An earlier attempt may have died before the mark was durable.
	if err := s.fs.SyncDir(s.dir); err != nil {
		return aside, err
	}
	err = s.eachStaged(func(staged string) error {
		path := strings.TrimSuffix(staged, stagedSuffix)
		if isKeyFile(path) {
			if err := s.fs.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return s.fs.Remove(staged)
		}
		if _, suffix, _ := parseFileName(filepath.Base(path)); suffix != offsetSuffix && suffix != timeSuffix {
			if moved, err := vfs.SetAside(s.fs, path); err == nil {
				aside = append(aside, moved)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return s.fs.Rename(staged, path)
	})
	if err != nil {
		return aside, err
	}
	return aside, vfs.WriteFile(s.fs, format, formatText())
}

// eachStaged visits the staged files, and syncs every directory that may have had one.
func (s *Inspection) eachStaged(visit func(path string) error) error {
	for dirs := []string{s.dir}; len(dirs) > 0; dirs = dirs[1:] {
		dir := dirs[0]
		entries, err := s.fs.List(dir)
		if err != nil && (dir == s.dir || !errors.Is(err, fs.ErrPermission)) {
			return err
		}
		nested := dir != s.dir && slices.ContainsFunc(entries, func(e rillog.DirEntry) bool { return e.Name == formatFile })
		if nested || err != nil {
			continue
		}
		for _, e := range entries {
			path := filepath.Join(dir, e.Name)
			if e.Dir && dir == s.dir && !strings.HasSuffix(e.Name, vfs.AsideSuffix) {
				dirs = append(dirs, path)
			} else if !e.Dir && strings.HasSuffix(e.Name, stagedSuffix) {
				if err := visit(path); err != nil {
					return err
				}
			}
		}
		if err := s.fs.SyncDir(dir); err != nil {
			return err
		}
	}
	return nil
}

// stage writes all that the repaired store needs, and leaves the damaged one as it opens now.
func (s *Inspection) stage(ctx context.Context) error {
	if err := s.eachStaged(s.fs.Remove); err != nil {
		return err
	}
	// A new salt invalidates every frame in the journal, whose writes go to the segments here.
	next := &checkpoint{id: s.checkpoint.id, salt: rand.Int64(), nextID: s.checkpoint.nextID}
	var total int64
	for _, l := range s.logs {
		for _, p := range l.segments {
			if p.rewrite || p.reindex {
				total += p.source.size
			}
		}
	}
	counter := progress.New(s.progress, total)
	for _, l := range s.logs {
		for i := range l.segments {
			if err := s.stageSegment(ctx, l, i, counter); err != nil {
				return err
			}
		}
		if l.m.summaryEnd > l.end {
			l.m.summary, l.m.summaryEnd, l.m.fallback, l.m.fallbackEnd = nil, 0, nil, 0
		}
		next.logs = append(next.logs, l.m)
	}
	for _, gap := range s.gaps {
		if err := s.stageBytes(gap.Path, journal.Blank()); err != nil {
			return err
		}
	}
	if err := s.stageBytes(filepath.Join(s.dir, checkpointFile), next.encode()); err != nil {
		return err
	}
	return s.eachStaged(func(string) error { return nil })
}

func (s *Inspection) stageSegment(ctx context.Context, l *inspectedLog, i int, counter *progress.Counter) error {
	p, seg, last := l.segments[i], &l.m.segments[i], i == len(l.segments)-1
	if p.missing {
		if err := vfs.MkdirAll(s.fs, l.dir); err != nil {
			return err
		}
	}
	if err := s.stageKeyRemoval(p); err != nil {
		return err
	}
	if last {
		l.m.syncedSize, l.m.syncedEnd = p.syncedSize, max(p.syncedEnd, seg.next)
	}
	if p.rewrite || len(s.gaps) > 0 {
		l.m.flags |= flagUnsynced // were it a replica among others, it must not count as complete
	}
	if !p.rewrite && (len(p.source.patches) > 0 || p.reindex) {
		err := s.write(p.path, func(f rillog.File) error {
			for _, patch := range p.source.patches {
				if _, err := f.WriteAt(patch.data, patch.at); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !p.rewrite && !p.reindex {
		return nil
	}
	r := &replacement{segment: newSegment(seg.base, seg.created), interval: repairIndexBytes}
	if r.modified = seg.modified; seg.created == 0 {
		r.created = s.wall()
		r.modified = r.created
	} else if last {
		r.modified = s.wall() // it may have gained records since its manifest was stored
	}
	fill := func(w io.Writer) error {
		r.out = bufio.NewWriterSize(w, 64<<10)
		err := s.walk(ctx, l, i, func(b batch.Batch) error {
			r.write(b)
			counter.Add(len(b))
			return nil
		}, func(h damagedRange) error {
			if !p.rewrite || !slices.Contains(s.damage, p.describe(h, l.m.start)) {
				return fmt.Errorf("%s read differently the second time: %w", p.path, h.asError(p.path))
			}
			r.cover(h.next, l.m.epochs)
			return nil
		})
		return errors.Join(err, r.out.Flush())
	}
	var err error
	if p.rewrite {
		err = s.write(p.path+stagedSuffix, func(f rillog.File) error { return fill(io.NewOffsetWriter(f, 0)) })
	} else {
		err = fill(io.Discard)
	}
	if err != nil {
		return err
	}
	if *seg = r.segment; last {
		l.m.syncedSize, l.m.syncedEnd = seg.size, seg.next
	}
	return errors.Join(
		s.stageBytes(filepath.Join(l.dir, segmentFile(seg.base, offsetSuffix)), r.entries.offsets),
		s.stageBytes(filepath.Join(l.dir, segmentFile(seg.base, timeSuffix)), r.entries.times))
}

// cover adds empty batches up to next, one for each leader epoch.
func (r *replacement) cover(next int64, epochs []epochStart) {
	for r.next < next {
		end := next
		if i := epochIndex(epochs, r.next) + 1; i < len(epochs) {
			end = min(end, epochs[i].offset)
		}
		r.write(batch.Empty(r.next, end, epochAt(epochs, r.next)))
	}
}

func (s *Inspection) stageBytes(path string, data []byte) error {
	return s.write(path+stagedSuffix, func(f rillog.File) error {
		_, err := io.Copy(io.NewOffsetWriter(f, 0), bytes.NewReader(data))
		return err
	})
}

func (s *Inspection) write(path string, fill func(rillog.File) error) error {
	f, err := s.fs.Create(path)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
