package log

import (
	"context"
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

// Truncate durably removes the records from end on. End must lie between two
// batches, and not below the log's start. Past the log's end it does nothing.
func (l *Log) Truncate(ctx context.Context, end int64) error {
	return l.change(ctx, func() error {
		if err := l.usable(); err != nil || end >= l.m.end() {
			return err
		}
		if end < l.m.start {
			return l.outOfRange(end)
		}
		m := l.m.clone()
		if end == m.start {
			m.segments = nil
		} else if err := l.cutSegments(&m, end); err != nil {
			return err
		}
		m.epochs = m.epochs[:epochIndex(m.epochs, end-1)+1]
		m.compacted = min(m.compacted, end)
		l.cutSummary(&m, end)
		l.watermark.Store(min(l.watermark.Load(), end))
		return l.cut(m)
	})
}

// cutSegments ends m's segments at end, and syncs what is kept.
func (l *Log) cutSegments(m *manifest, end int64) error {
	if err := l.syncActive(); err != nil {
		return err
	}
	m.segments = m.segments[:m.holding(end-1)+1]
	last := m.active()
	if last.next == end {
		return nil
	}
	l.mu.Lock()
	kept := l.stable
	l.mu.Unlock()
	if kept.base != last.base || kept.next > end {
		kept = newSegment(last.base, last.created)
	}
	// The entries go to the files at once: where they differ from those there, the checksum tells.
	var entries indexEntries
	err := l.scan(l.viewOf(*last), kept.size, kept.next, end, func(b batch.Batch) error {
		kept.add(b, l.cfg.IndexBytes, &entries)
		return nil
	})
	if err != nil {
		return err
	}
	if kept.next != end {
		return fmt.Errorf("%w: offset %d is inside a batch, and a log can be cut only between batches", rillog.ErrOffsetOutOfRange, end)
	}
	l.writeIndex(&kept, entries)
	kept.modified, kept.index.checked, last.index.checked = last.modified, false, false
	*last = kept
	return nil
}

// Reset durably removes every record, and continues at start, which may be any offset.
func (l *Log) Reset(ctx context.Context, start int64) error {
	return l.ResetAsCopy(ctx, start, 0, nil)
}

func (l *Log) cut(m manifest) error {
	m.generation++
	m.pendingOp = opTruncate
	if err := l.commitManifest(m, 0); err != nil {
		return err
	}
	return l.finishCommittedOp()
}

// ResetAsCopy durably removes every record, and continues as a copy of another log from start.
// It is wiring, and may change.
func (l *Log) ResetAsCopy(ctx context.Context, start, purged int64, summary []byte) error {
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
		next.id, next.name, next.owner, next.generation, next.flags = m.id, m.name, m.owner, m.generation, m.flags
		l.watermark.Store(0)
		return l.cut(next)
	})
}
