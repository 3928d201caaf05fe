package log

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
)

var errLogChanged = errors.New("the segments changed during compaction")

// replacement is a segment being written to take the place of several.
type replacement struct {
	segment
	entries  indexEntries
	out      *bufio.Writer
	interval int64
	// gapEnd and gapEpoch describe the dropped batches that follow segment.next.
	gapEnd   int64
	gapEpoch int32
}

func (r *replacement) write(b batch.Batch) {
	_, _ = r.out.Write(b) // Flush reports the error
	r.add(b, r.interval, &r.entries)
}

// skip extends the gap. An empty batch covers one leader epoch, as any batch does.
func (r *replacement) skip(next int64, epoch int32) {
	if epoch != r.gapEpoch {
		r.closeGap()
	}
	r.gapEnd, r.gapEpoch = next, epoch
}

func (r *replacement) closeGap() {
	if r.gapEnd > r.next {
		r.write(batch.Empty(r.next, r.gapEnd, r.gapEpoch))
	}
}

// rewrite replaces adjacent segments with one. The manifest that lists it is the commit point.
func (p *pass) rewrite(ctx context.Context, old []segment) error {
	l, base := p.log, old[0].base
	path := l.path(base, compactedSuffix)
	// Both steps that touch names hold the write lock and wait for it whatever happens
	// to ctx, so that the file is never made or removed behind the log's back.
	var file rillog.File
	err := l.exclusively(context.WithoutCancel(ctx), func() (err error) {
		if err = l.usable(); err == nil {
			file, err = l.store.fs.Create(path)
		}
		return err
	})
	if err != nil {
		return err
	}
	r, err := p.fill(ctx, file, old)
	err = errors.Join(err, file.Close())
	swapErr := l.exclusively(context.WithoutCancel(ctx), func() error {
		if err == nil {
			err = p.swap(old, r)
		}
		if err != nil && l.m.pendingOp == opNone && l.store.failed() == nil {
			_ = l.store.fs.Remove(path) // else the next opening removes it
		}
		return nil
	})
	return vfs.Classify(errors.Join(err, swapErr))
}

func (p *pass) fill(ctx context.Context, file rillog.File, old []segment) (*replacement, error) {
	first, last := old[0], old[len(old)-1]
	r := &replacement{
		segment: newSegment(first.base, first.created), interval: p.cfg.IndexBytes,
		out: bufio.NewWriterSize(io.NewOffsetWriter(file, 0), int(min(scanBytes, p.cfg.SegmentBytes))),
	}
	r.modified = last.modified
	err := p.batches(ctx, max(first.base, p.start), last.next, func(b batch.Batch) error {
		// Batches wholly below the log's start cannot be read, and become a gap.
		for r.gapEnd = max(r.gapEnd, r.next); r.gapEnd < b.BaseOffset(); {
			epoch := p.log.EpochAt(r.gapEnd)
			_, end := p.log.EpochEnd(epoch)
			if end <= r.gapEnd {
				return errLogChanged
			}
			r.skip(min(end, b.BaseOffset()), epoch)
		}
		kept, err := p.filter(ctx, b)
		if kept == nil {
			r.skip(b.NextOffset(), b.LeaderEpoch())
			return err
		}
		r.closeGap()
		r.write(kept)
		return nil
	})
	if err != nil {
		return nil, err
	}
	r.closeGap()
	if err := errors.Join(r.out.Flush(), file.Truncate(r.size)); err != nil {
		return nil, err
	}
	return r, file.Sync()
}

func (p *pass) swap(old []segment, r *replacement) error {
	l := p.log
	if err := l.usable(); err != nil {
		return err
	}
	i, listed := l.m.find(r.base)
	if !listed || l.cuts != p.cuts {
		return errLogChanged
	}
	if err := l.store.syncDir(l.dir); err != nil {
		return err
	}
	l.summarize()
	m := l.m.clone()
	r.index.checked = false
	m.segments = slices.Replace(m.segments, i, i+len(old), r.segment)
	m.pendingOp, m.swapped = opSwap, r.base
	if p.purged > 0 {
		m.purged, m.purges, p.purged = max(m.purged, p.purged), m.purges+1, 0
	}
	if r.next >= p.mapped {
		// Only now: a pass that is cut short must map the same keys again.
		m.compacted = max(m.compacted, p.mapped)
	}
	if err := l.commitManifest(m, 0); err != nil {
		return err
	}
	l.writeIndex(&r.segment, r.entries)
	return l.finishCommittedOp()
}

// moveCompacted renames the replacement that a swap manifest lists, unless that is done.
func (l *Log) moveCompacted() error {
	from, to := l.path(l.m.swapped, compactedSuffix), l.path(l.m.swapped, logSuffix)
	l.store.preserve(to)
	l.store.files.Forget(to)
	if err := l.store.fs.Rename(from, to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
