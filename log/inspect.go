package log

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/progress"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log/internal/journal"
)

// InspectConfig configures [Inspect].
type InspectConfig struct {
	// FS and Clock are as in StoreConfig.
	FS    rillog.FS
	Clock func() time.Time
	// Progress, if set, hears how many bytes are checked, and later how many are repaired. The total may be an estimate.
	Progress func(done, total int64)
}

// Info describes one log of an [Inspection].
type Info struct {
	Name, Owner string
	Start, End  int64
}

// Inspection is a closed store as recovery would see it, and what is wrong with it.
// The store stays locked until Close.
//
// It is wiring, and may change. Applications call broker.Verify and broker.Repair,
// which also take a store that no broker wrote.
type Inspection struct {
	// Damage lists what is wrong. The store's user may add to it, and clear the
	// remedies that it does not accept: Repair refuses if any is empty.
	Damage []rillog.Damage

	progress func(done, total int64)
	fs       rillog.FS
	wall     clock.Wall
	dir      string
	lock     io.Closer
	// damage is what the inspection itself found, and a repair acts on.
	damage []rillog.Damage
	// halfRepaired says that a repair has committed, and has files left to move.
	halfRepaired bool
	halfRestored bool

	// checkpoint is nil if the damage hides what the store holds.
	checkpoint *checkpoint
	logs       []*inspectedLog
	// commits counts the journal's, and gaps says where it lacks some.
	commits int
	gaps    []journal.Gap
	// unlisted are files and directories with records that no manifest lists.
	unlisted []string
}

// Inspect checks every file of a store that is not open, and changes nothing.
func Inspect(ctx context.Context, dir string, cfg InspectConfig) (*Inspection, error) {
	s := &Inspection{fs: vfs.OrOS(cfg.FS), wall: clock.Of(cfg.Clock), progress: cfg.Progress, dir: dir}
	if err := s.inspect(ctx); err != nil {
		if ctx.Err() == nil {
			err = vfs.Classify(err)
		}
		return nil, errors.Join(err, s.Close())
	}
	s.Damage = slices.Clone(s.damage)
	return s, nil
}

// UnfinishedRestore says that a restore stopped halfway, so that any file may be missing.
func (s *Inspection) UnfinishedRestore() bool { return s.halfRestored }

// Partial says that some damage hides what the store holds, and so what else may be wrong.
func (s *Inspection) Partial() bool { return s.checkpoint == nil }

// ID is the store's, or empty if the inspection is partial.
func (s *Inspection) ID() string {
	if s.checkpoint == nil {
		return ""
	}
	return s.checkpoint.id
}

// Bounds gives a log's start and end, or zeros if it was never written.
func (s *Inspection) Bounds(name string) (start, end int64) {
	for _, l := range s.logs {
		if l.m.name == name {
			return l.m.start, l.end
		}
	}
	return 0, 0
}

// Logs lists the logs that are not being removed.
func (s *Inspection) Logs() (logs []Info) {
	for _, l := range s.logs {
		if l.m.pendingOp != opRemove {
			logs = append(logs, Info{Name: l.m.name, Owner: l.m.owner, Start: l.m.start, End: l.end})
		}
	}
	return logs
}

// Values visits the values of a log's undamaged records, from an offset on. Each is valid only during its call.
func (s *Inspection) Values(ctx context.Context, name string, from int64, visit func(value []byte) error) error {
	at := slices.IndexFunc(s.logs, func(l *inspectedLog) bool { return l.m.name == name })
	if at < 0 {
		return nil
	}
	var (
		coder  batch.Coder
		record batch.Record
	)
	visitBatch := func(b batch.Batch) error {
		records, err := b.Records(&coder, batch.MaxSize)
		if err != nil {
			return err
		}
		for records.Next(&record) {
			if record.Offset < from {
				continue
			}
			if err := visit(record.Value); err != nil {
				return err
			}
		}
		return records.Err()
	}
	for i := range s.logs[at].segments {
		if err := s.walk(ctx, s.logs[at], i, visitBatch, func(damagedRange) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// Close unlocks the store. It may be called more than once.
func (s *Inspection) Close() error {
	if s.lock == nil {
		return nil
	}
	lock := s.lock
	s.lock = nil
	return lock.Close()
}

func (s *Inspection) note(d rillog.Damage) { s.damage = append(s.damage, d) }

func (s *Inspection) inspect(ctx context.Context) error {
	entries, err := s.fs.List(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e rillog.DirEntry) bool { return e.Name == name })
	}
	if !has(formatFile) && !has(checkpointFile) && !has(journal.Names()[0]) {
		return fmt.Errorf("%w: %s is not a Rillog data directory: it has no file named %q", rillog.ErrInvalidConfig, s.dir, formatFile)
	}
	if has(lockFile) { // locking would create it
		if s.lock, err = s.fs.Lock(filepath.Join(s.dir, lockFile)); err != nil {
			return err
		}
	}
	if usable, err := s.inspectFormat(); err != nil || !usable {
		return err
	}
	if err := s.inspectCheckpoint(); err != nil || s.checkpoint == nil {
		return err
	}
	if err := s.inspectJournal(ctx); err != nil {
		return err
	}
	var total int64
	listed := map[string]bool{}
	for _, l := range s.logs {
		total, listed[strings.ToLower(l.m.name)] = total+l.m.size(), true
	}
	counter := progress.New(s.progress, total)
	for _, l := range s.logs {
		if err := s.inspectLog(ctx, l, counter); err != nil {
			return err
		}
	}
	for _, e := range entries {
		if e.Dir && !listed[strings.ToLower(e.Name)] && !strings.HasSuffix(e.Name, vfs.AsideSuffix) {
			if err := s.inspectUnlisted(filepath.Join(s.dir, e.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Inspection) inspectFormat() (usable bool, err error) {
	formatted, err := checkFormat(s.fs, s.dir)
	if formatted || err != nil && !errors.Is(err, rillog.ErrCorrupt) {
		return formatted, err
	}
	d := rillog.Damage{File: filepath.Join(s.dir, formatFile)}
	data, err := vfs.ReadFile(s.fs, d.File)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return false, err
	case string(data) == restoringMark:
		d.Problem, s.halfRestored = "a restore did not finish; remove the directory, and restore again", true
	case string(data) == repairingMark:
		d.Problem, d.Harmless, d.Remedy, s.halfRepaired = "a repair did not finish", true, "finish it", true
	default:
		d.Problem, d.Harmless, d.Remedy, usable = "the file is missing or does not name a Rillog format", true, "write it again", true
	}
	s.note(d)
	return usable, nil
}

func (s *Inspection) inspectCheckpoint() error {
	path := filepath.Join(s.dir, checkpointFile)
	data, err := vfs.ReadFile(s.fs, path)
	if errors.Is(err, fs.ErrNotExist) {
		s.note(rillog.Damage{File: path, Problem: "the file is missing, and every log depends on it"})
		return nil
	}
	if err != nil {
		return err
	}
	var ok bool
	half := len(data) / 2
	if s.checkpoint, ok = decodeCheckpoint(data); !ok {
		s.note(rillog.Damage{File: path, Size: int64(len(data)), Problem: "both copies are damaged, and every log depends on them"})
	} else if !bytes.Equal(data[:half], data[half:]) {
		d := rillog.Damage{File: path, Size: int64(half), Problem: "one of the two copies is damaged", Harmless: true, Remedy: "write it again from the other"}
		if _, firstIsGood := decodeCheckpoint(slices.Repeat(data[:half], 2)); firstIsGood {
			d.Position = int64(half)
		}
		s.note(d)
	}
	return nil
}

// inspectJournal finds each log's last manifest, and the writes that go with it.
func (s *Inspection) inspectJournal(ctx context.Context) (err error) {
	p, latest, writes := s.checkpoint, manifests{}, map[int64][]dataEntry{}
	for _, m := range p.logs {
		latest.note(m)
	}
	from := journal.Position{Sequence: uint64(p.sequence), Frame: uint64(p.frame)}
	s.gaps, err = journal.Scan(s.fs, s.dir, uint64(p.salt), from, func(entries []byte) error {
		s.commits++
		return walkEntries(entries, latest, func(e dataEntry) error {
			writes[e.id] = append(writes[e.id], e)
			return context.Cause(ctx)
		})
	})
	if err != nil {
		return err
	}
	for _, gap := range s.gaps {
		s.note(rillog.Damage{File: gap.Path, Position: gap.Position, Size: gap.Size, Problem: gap.Problem, Remedy: "go on without what was only there"})
	}
	byName := map[string]int64{}
	for _, id := range slices.Sorted(maps.Keys(latest)) {
		byName[strings.ToLower(latest[id].name)], p.nextID = id, max(p.nextID, id+1)
	}
	for _, id := range slices.Sorted(maps.Values(byName)) {
		if m := latest[id]; m.pendingOp != opRemoved {
			s.logs = append(s.logs, &inspectedLog{m: m, dir: filepath.Join(s.dir, m.name), writes: writes[id]})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(writes)) {
		if _, known := latest[id]; !known && len(s.gaps) > 0 {
			s.note(rillog.Damage{File: s.gaps[0].Path, Remedy: "go on without them",
				Problem: fmt.Sprintf("%d writes are to a new log whose name was in the lost commits", len(writes[id]))})
		}
	}
	return nil
}

// inspectUnlisted looks at a directory that is not a log's.
func (s *Inspection) inspectUnlisted(dir string) error {
	entries, err := s.fs.List(dir)
	if errors.Is(err, fs.ErrPermission) {
		return nil // such as lost+found
	}
	if slices.ContainsFunc(entries, holdsRecords) {
		s.noteUnlisted(dir, "the directory holds records, but is not among the logs")
	}
	return err
}

func (s *Inspection) noteUnlisted(path, problem string) {
	s.unlisted = append(s.unlisted, path)
	s.note(rillog.Damage{File: path, Problem: problem, Remedy: "set it aside"})
}
