package monitor

import (
	"sync/atomic"
	"time"
)

// writes follows the calls other than reads, which the cache goes on answering when the disk is stuck.
type writes struct {
	started time.Time
	bytes   atomic.Int64
	onSync  atomic.Pointer[func(time.Duration)]
	// busy counts the calls under way, and progress is the time since started
	// at which one last ended, or began on an idle disk.
	busy, progress atomic.Int64
}

// BytesWritten counts what has been written to files.
func (w *writes) BytesWritten() int64 { return w.bytes.Load() }

// OnSync has fn told how long each later sync takes.
func (w *writes) OnSync(fn func(time.Duration)) { w.onSync.Store(&fn) }

// Stalled is how long writes have been under way without one ending.
func (w *writes) Stalled() time.Duration {
	if w.busy.Load() == 0 {
		return 0
	}
	return max(time.Since(w.started)-time.Duration(w.progress.Load()), 0)
}

// enter and leave store progress first, so that Stalled never pairs a new call with an old time.
func (w *writes) enter() {
	if w.busy.Load() == 0 {
		w.progress.Store(int64(time.Since(w.started)))
	}
	w.busy.Add(1)
}

func (w *writes) leave() {
	w.progress.Store(int64(time.Since(w.started)))
	w.busy.Add(-1)
}

func (m *FS) sync(call func() error) error {
	began := time.Now()
	err := m.run(call)
	if fn := m.onSync.Load(); fn != nil {
		(*fn)(time.Since(began))
	}
	return err
}
