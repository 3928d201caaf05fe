package log

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
)

// Lend is the log's Read, into borrowed memory.
func (l *Log) Lend(ctx context.Context, from, to int64, maxBytes int, strict bool, alloc Allocator) ([]byte, error) {
	return l.read(ctx, Range{From: from, To: to, MaxBytes: maxBytes, Strict: strict}, alloc)
}

// Watermark is the stored high watermark.
func (l *Log) Watermark() int64 { return l.watermark.Load() }

// SetWatermark is stored with the next write or checkpoint.
func (l *Log) SetWatermark(offset int64) {
	if l.watermark.Swap(offset) != offset && !l.store.outdated.Load() {
		l.store.outdated.Store(true)
	}
}

// Unsure says that the log took writes without syncing them, and was then
// not closed. It holds across restarts until Vouch.
func (l *Log) Unsure() bool { return l.unsure.Load() }

// Vouch is not stored until a checkpoint. A crash before that only brings the doubt back.
func (l *Log) Vouch() {
	if l.unsure.Swap(false) {
		l.store.outdated.Store(true)
	}
}

// Condemned says that Condemn has ever been called on the log.
func (l *Log) Condemned() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.doubts&doubtDamaged != 0
}

func (l *Log) Condemn(ctx context.Context) error {
	return l.change(ctx, func() error {
		if err := l.usable(); err != nil || l.m.doubts&doubtDamaged != 0 {
			return err
		}
		m := l.m.clone()
		m.doubts |= doubtDamaged
		return l.commitManifest(m, 0)
	})
}

// Compacted says how far compaction has come.
func (l *Log) Compacted() Compacted {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Compacted{Below: l.m.compacted, Purged: l.m.purged, Purges: l.m.purges}
}

// HoldTombstones keeps later passes of compaction from dropping tombstones and markers.
func (l *Log) HoldTombstones(hold bool) { l.tombstonesHeld.Store(hold) }

// Restart durably removes every record, and continues as a copy of another log from start.
func (l *Log) Restart(ctx context.Context, start, purged int64, summary []byte) error {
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

// Pulse is polled by one caller. It says for how long some call to the disk
// has at least been under way, and how many calls have failed so far.
func (s *Store) Pulse(now time.Time) (time.Duration, int64) { return s.monitor.Pulse(now) }

// Reached says how far a log that cannot be opened had been synced. It does not touch the disk.
func (s *Store) Reached(name string) End {
	l := s.find(name)
	if l == nil {
		return End{LastEpoch: -1}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.historyTo(max(l.m.end(), l.m.reach))
}

// End says where the log ends, and in which epochs it came there.
func (l *Log) End() End {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.historyTo(l.m.end())
}

func (m *manifest) historyTo(end int64) End {
	h := End{LastEpoch: epochAt(m.epochs, end-1), End: end}
	written := epochIndex(m.epochs, end-1) + 1
	for _, e := range m.epochs[max(0, written-SurveyedEpochs):written] {
		h.Epochs = append(h.Epochs, EpochStart{Epoch: int32(e.epoch), Offset: e.offset})
	}
	return h
}
