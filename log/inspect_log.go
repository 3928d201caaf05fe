package log

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/progress"
	"github.com/rillog/rillog/internal/vfs"
)

// inspectedLog is one log of an Inspection.
type inspectedLog struct {
	m      manifest
	dir    string
	writes []dataEntry
	// segments has one element for each of m.segments.
	segments []*inspectedSegment
	end      int64
}

// inspectedSegment is one segment of an Inspection.
type inspectedSegment struct {
	path    string
	missing bool
	source  segmentReader
	// open, syncedSize and syncedEnd are as in segmentScan.
	open                  bool
	syncedSize, syncedEnd int64
	// keyFiles are the paths of its index by key.
	keyFiles []string
	// rewrite, reindex and dropKeys say what a repair must do.
	rewrite, reindex, dropKeys bool
}

func segmentFile(base int64, suffix string) string { return fmt.Sprintf("%020d%s", base, suffix) }

func (s *Inspection) inspectLog(ctx context.Context, l *inspectedLog, counter *progress.Counter) error {
	if l.end = l.m.start; l.m.pendingOp == opRemove {
		return nil
	}
	if err := s.findSegments(l); err != nil {
		return err
	}
	for i, p := range l.segments {
		var walked int64
		err := s.walk(ctx, l, i, func(b batch.Batch) error {
			l.end, walked = b.NextOffset(), walked+int64(len(b))
			counter.Add(len(b))
			return nil
		}, func(h damagedRange) error {
			l.end, p.rewrite = h.next, true
			s.note(p.describe(h, l.m.start))
			return nil
		})
		if err != nil {
			return err
		}
		if p.open && !p.rewrite && walked < p.source.fileSize {
			if err := s.inspectUnrecorded(l, p, place{offset: l.end, position: walked}); err != nil {
				return err
			}
		}
		if p.missing && !p.rewrite && len(p.source.patches) == 0 {
			p.rewrite = true
			s.note(rillog.Damage{File: p.path, Problem: "the file is missing, and was empty", Harmless: true, Remedy: "create it"})
		}
		// The last segment's index is not synced, and a pending file operation may not have reached the indexes yet.
		if !p.rewrite && l.m.pendingOp == opNone && (!p.open || s.commits == 0) {
			if err := s.inspectIndexes(l, i); err != nil {
				return err
			}
		}
		if err := s.inspectKeyFiles(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

// inspectUnrecorded reports batches past a log's end, unless a crash could have left them.
func (s *Inspection) inspectUnrecorded(l *inspectedLog, p *inspectedSegment, end place) error {
	f, err := s.fs.OpenRead(p.path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // nothing was written
	size := p.source.fileSize
	found, err := findUnrecorded(&segmentReader{file: f, fileSize: size, size: size}, &l.m, end)
	if err == nil && found.stale {
		p.rewrite = true
		s.note(rillog.Damage{File: p.path, Position: end.position, Size: size - end.position, Remedy: "set them aside",
			Problem: fmt.Sprintf("%d whole batches are newer than the checkpoint and journal, which may be from an older copy", found.batches)})
	}
	return err
}

func (p *inspectedSegment) describe(h damagedRange, start int64) rillog.Damage {
	d := rillog.Damage{File: p.path, Position: h.position, Size: h.size, First: min(max(h.first, start), h.next), Next: h.next, Problem: withoutKind(h.cause)}
	if p.missing {
		d.Problem = "the file is missing"
	}
	if d.Harmless, d.Remedy = d.First == d.Next, "leave these offsets empty, and keep the rest of the segment"; d.Harmless {
		d.Remedy = "write the segment again without these bytes"
	}
	return d
}

// findSegments matches the files with the manifest, and gives each segment its share of the journal.
func (s *Inspection) findSegments(l *inspectedLog) error {
	entries, err := s.fs.List(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	m, sizes, keyFiles := &l.m, map[string]int64{}, map[int64][]string{}
	listed := len(m.segments)
	rolled := slices.ContainsFunc(l.writes, func(e dataEntry) bool { return e.generation > m.generation })
	for _, e := range entries {
		sizes[e.Name] = e.Size
		base, suffix, _ := parseFileName(e.Name)
		if isKeyFile(e.Name) {
			keyFiles[base] = append(keyFiles[base], filepath.Join(l.dir, e.Name))
		}
		if _, known := m.find(base); known || suffix != logSuffix || base < m.start || m.pendingOp != opNone {
			continue
		}
		// A roll that failed leaves an empty file too, and the segment before it may have grown since.
		if len(s.gaps) > 0 && (e.Size > 0 || rolled) && base >= m.end() && (m.active() != nil || base == m.start) {
			// The commit that began this segment is lost.
			if last := m.active(); last != nil {
				last.next = base
			}
			m.segments = append(m.segments, newSegment(base, 0))
		} else if e.Size > 0 {
			s.noteUnlisted(filepath.Join(l.dir, e.Name), "the file holds records, but is not among the log's segments")
		}
	}
	for i, seg := range m.segments {
		name := segmentFile(seg.base, logSuffix)
		if _, waiting := sizes[segmentFile(seg.base, compactedSuffix)]; waiting && m.pendingOp == opSwap && m.swapped == seg.base {
			name = segmentFile(seg.base, compactedSuffix)
		}
		size, found := sizes[name]
		p := &inspectedSegment{path: filepath.Join(l.dir, name), missing: !found, open: i == len(m.segments)-1, syncedSize: seg.size, keyFiles: keyFiles[seg.base]}
		if p.open && m.pendingOp == opTruncate {
			p.open, size = false, min(size, seg.size)
		}
		if i == listed-1 && m.pendingOp != opTruncate {
			p.syncedSize, p.syncedEnd = max(p.syncedSize, m.syncedSize), m.syncedEnd
		}
		p.source, p.rewrite = segmentReader{fileSize: size, size: size}, len(m.segments) > listed && i >= listed-1
		l.segments = append(l.segments, p)
	}
	unplaced := 0
	for _, e := range l.writes {
		switch {
		case e.generation == m.generation && listed > 0:
			l.segments[listed-1].add(e)
			m.watermark = max(m.watermark, e.watermark)
		case e.generation > m.generation && len(m.segments) > listed:
			l.segments[min(m.holding(e.end-1), len(l.segments)-1)].add(e)
		case e.generation > m.generation && len(m.segments) == listed:
			unplaced++
		}
	}
	if unplaced > 0 {
		s.note(rillog.Damage{File: l.dir, Problem: fmt.Sprintf("the journal has %d writes to a segment that is not known", unplaced), Remedy: "go on without them"})
	}
	l.writes = nil
	return nil
}

func (p *inspectedSegment) add(e dataEntry) {
	end, src := e.position+int64(len(e.data)), &p.source
	if p.syncedSize, p.syncedEnd = max(p.syncedSize, end), max(p.syncedEnd, e.end); len(e.data) == 0 {
		return
	}
	src.size = max(src.size, end)
	if n := len(src.patches) - 1; n >= 0 && src.patches[n].at+int64(len(src.patches[n].data)) == e.position {
		src.patches[n].data = append(src.patches[n].data, e.data...)
	} else {
		src.patches = append(src.patches, patch{e.position, append([]byte(nil), e.data...)})
	}
}

// walk scans a log's i-th segment.
func (s *Inspection) walk(ctx context.Context, l *inspectedLog, i int, good func(batch.Batch) error, bad func(damagedRange) error) (err error) {
	p := l.segments[i]
	src := p.source
	if !p.missing {
		f, err := s.fs.OpenRead(p.path)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }() // nothing was written
		src.file = f
	}
	return (&segmentScan{segmentReader: &src, m: &l.m, stored: l.m.segments[i], open: p.open, syncedSize: p.syncedSize, syncedEnd: p.syncedEnd, newEpochs: len(s.gaps) > 0}).run(ctx, good, bad)
}

func (s *Inspection) inspectIndexes(l *inspectedLog, i int) error {
	seg := &l.m.segments[i]
	for _, index := range []struct {
		suffix string
		want   indexFile
	}{{offsetSuffix, seg.index.offsets}, {timeSuffix, seg.index.times}} {
		if index.want.size == 0 {
			continue
		}
		path := filepath.Join(l.dir, segmentFile(seg.base, index.suffix))
		data, err := vfs.ReadFile(s.fs, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, io.EOF) {
			return err
		}
		var found indexFile
		if found.grow(data[:min(int64(len(data)), index.want.size)]); found != index.want {
			l.segments[i].reindex = true
			s.note(rillog.Damage{File: path, Problem: "the index is missing or fails its checksum", Harmless: true, Remedy: "build it again"})
		}
	}
	return nil
}
