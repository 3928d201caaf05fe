package log

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/hatch"
	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/internal/replication"
)

// A broker, which keeps copies of logs, reaches their other methods through these.
type (
	logHatch   = hatch.To[replication.Log]
	storeHatch = hatch.To[replication.Store]
)

type replicated struct{ *Log }

func (l replicated) Lend(ctx context.Context, from, to int64, maxBytes int, strict bool, loans *pool.Loans) ([]byte, error) {
	return l.read(ctx, Range{From: from, To: to, MaxBytes: maxBytes, Strict: strict}, loans)
}

func (l replicated) Watermark() int64 { return l.watermark.Load() }

func (l replicated) SetWatermark(offset int64) {
	if l.watermark.Swap(offset) != offset && !l.store.outdated.Load() {
		l.store.outdated.Store(true)
	}
}

func (l replicated) Unsure() bool { return l.unsure.Load() }

// Vouch is not stored until a checkpoint. A crash before that only brings the doubt back.
func (l replicated) Vouch() {
	if l.unsure.Swap(false) {
		l.store.outdated.Store(true)
	}
}

func (l replicated) Condemned() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.doubts&doubtDamaged != 0
}

func (l replicated) Condemn(ctx context.Context) error {
	return l.change(ctx, func() error {
		if err := l.usable(); err != nil || l.m.doubts&doubtDamaged != 0 {
			return err
		}
		m := l.m.clone()
		m.doubts |= doubtDamaged
		return l.commitManifest(m, 0)
	})
}

func (l replicated) Compacted() replication.Compacted {
	l.mu.Lock()
	defer l.mu.Unlock()
	return replication.Compacted{Below: l.m.compacted, Purged: l.m.purged, Purges: l.m.purges}
}

func (l replicated) HoldTombstones(hold bool) { l.tombstonesHeld.Store(hold) }

func (l replicated) Restart(ctx context.Context, start, purged int64, summary []byte) error {
	if start < 0 {
		return fmt.Errorf("%w: a log cannot start at %d", rillog.ErrOffsetOutOfRange, start)
	}
	next := manifest{start: start, purged: purged}
	if summary != nil {
		next.summary, next.summaryEnd = slices.Clone(summary), start
	}
	return l.change(ctx, func() error {
		if err := l.usable(); err != nil {
			return err
		}
		m := &l.m
		next.id, next.name, next.owner, next.generation, next.doubts = m.id, m.name, m.owner, m.generation, m.doubts
		l.watermark.Store(0)
		return l.cut(next)
	})
}

type replicatedStore struct{ tended }

func (s replicatedStore) Pulse(now time.Time) (time.Duration, int64) { return s.monitor.Pulse(now) }

// find returns nil if there is no such log.
func (s replicatedStore) find(name string) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.logs[strings.ToLower(name)]; l != nil && l.name == name {
		return l
	}
	return nil
}

func (s replicatedStore) Reached(name string) metadata.LogEnd {
	l := s.find(name)
	if l == nil {
		return metadata.LogEnd{LastEpoch: -1}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.historyTo(max(l.m.end(), l.m.reach))
}

func (l replicated) End() metadata.LogEnd {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.historyTo(l.m.end())
}

func (m *manifest) historyTo(end int64) metadata.LogEnd {
	h := metadata.LogEnd{LastEpoch: epochAt(m.epochs, end-1), End: end}
	written := epochIndex(m.epochs, end-1) + 1
	for _, e := range m.epochs[max(0, written-metadata.SurveyedEpochs):written] {
		h.Epochs = append(h.Epochs, metadata.EpochStart{Epoch: int32(e.epoch), Offset: e.offset})
	}
	return h
}

func (s replicatedStore) SetAside(ctx context.Context, name string) (string, error) {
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

// asideSuffix ends the name of a directory that was set aside. No partition's does, since those end in a number.
const asideSuffix = ".aside"

// moveAside comes before the log is dropped. A crash between the two leaves a log whose files are missing.
func (l *Log) moveAside() (string, error) {
	s := l.store
	if err := s.Err(); err != nil || l.m.chore >= choreDrop {
		return "", err
	}
	if l.flushTail() == nil && l.activePath != "" { // the files may be past writing to
		if err := s.syncFile(l.activePath); err != nil {
			return "", err
		}
	}
	defer l.drainReaders()()
	files, err := s.fs.List(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", s.syncDir(s.dir) // an earlier call may have moved it, and failed to sync
	}
	siblings, listErr := s.fs.List(s.dir)
	if err = errors.Join(err, listErr); err != nil {
		return "", err
	}
	for _, e := range files {
		s.preserve(filepath.Join(l.dir, e.Name))
		s.files.Forget(filepath.Join(l.dir, e.Name))
	}
	taken := map[string]bool{}
	for _, e := range siblings {
		taken[strings.ToLower(e.Name)] = true
	}
	var name string
	for n := 1; name == "" || taken[strings.ToLower(name)]; n++ {
		name = fmt.Sprintf("%.230s.%d%s", l.name, n, asideSuffix)
	}
	path := filepath.Join(s.dir, name)
	if err := s.fs.Rename(l.dir, path); err != nil {
		return "", err
	}
	// If the drop is not reached, opening the log again would not miss its files.
	l.mu.Lock()
	l.m.doubts |= doubtDamaged
	l.mu.Unlock()
	return path, s.syncDir(s.dir)
}
