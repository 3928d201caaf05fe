package log

import (
	"context"
)

// Watermark is the stored high watermark.
// It is wiring, and may change.
func (l *Log) Watermark() int64 { return l.watermark.Load() }

// SetWatermark sets the high watermark, which is stored with the next write or checkpoint.
// It is wiring, and may change.
func (l *Log) SetWatermark(offset int64) {
	if l.watermark.Swap(offset) != offset && !l.store.changed.Load() {
		l.store.changed.Store(true)
	}
}

// MayHaveLostRecords says that the log took writes without syncing them, and was then
// not closed. It holds across restarts until MarkComplete.
// It is wiring, and may change.
func (l *Log) MayHaveLostRecords() bool { return l.mayHaveLost.Load() }

// MarkComplete ends what MayHaveLostRecords reports. That is not stored until a checkpoint.
// A crash before that only brings the flag back.
// It is wiring, and may change.
func (l *Log) MarkComplete() {
	if l.mayHaveLost.Swap(false) {
		l.store.changed.Store(true)
	}
}

// MarkedDamaged says that MarkDamaged has ever been called on the log.
// It is wiring, and may change.
func (l *Log) MarkedDamaged() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.flags&flagDamaged != 0
}

// MarkDamaged durably marks the log as damaged.
// It is wiring, and may change.
func (l *Log) MarkDamaged(ctx context.Context) error {
	return l.change(ctx, func() error {
		if err := l.usable(); err != nil || l.m.flags&flagDamaged != 0 {
			return err
		}
		m := l.m.clone()
		m.flags |= flagDamaged
		return l.commitManifest(m, 0)
	})
}

// Compacted says how far compaction has come.
// It is wiring, and may change.
func (l *Log) Compacted() Compacted {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Compacted{Below: l.m.compacted, Purged: l.m.purged, Purges: l.m.purges}
}

// HoldTombstones keeps later passes of compaction from dropping tombstones and markers.
// It is wiring, and may change.
func (l *Log) HoldTombstones(hold bool) { l.tombstonesHeld.Store(hold) }

// Compacted is what compaction has done to a log.
type Compacted struct {
	// Below ends the offsets that have lost records to later ones.
	Below int64
	// Purged is past the last tombstone or marker that was dropped. A replica
	// that ends before it may hold what that one cancelled.
	Purged int64
	// Purges rises whenever any is dropped.
	Purges int64
}
