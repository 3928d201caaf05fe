package log

import (
	"context"

	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log/internal/journal"
)

// DeleteBefore durably moves the log's start up to start, and removes the
// segments that lie wholly below it. It works on a full disk.
func (l *Log) DeleteBefore(ctx context.Context, start int64) error {
	return l.change(ctx, func() error { return l.deleteBefore(start) })
}

func (l *Log) deleteBefore(start int64) error {
	if err := l.usable(); err != nil || start <= l.m.start {
		return err
	}
	if start > l.m.end() {
		return l.outOfRange(start)
	}
	l.summarize()
	m := l.m.clone()
	gone := m.holding(start)
	m.trim(start, len(m.segments)-gone)
	err := l.commitManifest(m, journal.Reserve/2)
	if vfs.IsFull(err) {
		// A manifest can be larger than the whole reserve, the last of which is kept for making room.
		reserve := 0
		if gone == 0 {
			reserve = journal.Reserve / 4
		}
		err = l.commitAs(m, reserve, encodeTrimEntry)
	}
	if err != nil || gone == 0 {
		return err
	}
	// This needs no pending file operation: recovery removes any segment below the start.
	defer l.drainReaders()()
	if err := l.removeUnlisted(); err != nil {
		return outcomeUnknown(vfs.Classify(err))
	}
	return nil
}

// trim moves the start, and keeps that many of the last segments.
func (m *manifest) trim(start int64, kept int) {
	m.start = start
	if m.segments = m.segments[len(m.segments)-kept:]; kept == 0 {
		m.generation++
	} else {
		m.epochs = m.epochs[max(0, epochIndex(m.epochs, m.segments[0].base)):]
	}
}

// trimEntry stands for a manifest that differs from the revision before it by
// a trim. It leaves a new summary to the next checkpoint.
type trimEntry struct {
	id, revision, start, kept, syncedSize int64
}

// apply turns the revision before into the entry's, and reports whether that is a valid manifest.
func (e trimEntry) apply(m *manifest) bool {
	if e.kept < 0 || e.kept > int64(len(m.segments)) {
		return false
	}
	m.trim(e.start, int(e.kept))
	m.revision, m.syncedSize = e.revision, e.syncedSize
	return m.plausible()
}
