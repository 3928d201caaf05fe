package log

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log/internal/keyindex"
)

// keyScanBytes is how much of the log is indexed in one step.
const keyScanBytes = 256 << 10

// UpdateKeys returns once the index by key covers all that was written before the call. What it has done stays
// done if ctx ends first. It is wiring, and may change.
func (l *Log) UpdateKeys(ctx context.Context) error {
	k, err := l.keyIndex()
	if err == nil {
		if _, _, err = k.pinCurrent(ctx); err == nil {
			l.unpin()
		}
	}
	return err
}

// pinCurrent pins the log, and returns a state that covers all that was written before the call.
func (k *keyIndex) pinCurrent(ctx context.Context) (*keyState, keyBounds, error) {
	for goal := (keyBounds{rewrites: -1}); ; {
		at, err := k.log.pinKeys(ctx)
		if err != nil {
			return nil, at, err
		}
		if at.rewrites != goal.rewrites {
			goal = at // compaction may have dropped records in favour of some past the old goal
		}
		if st := k.state.Load(); st.rewrites == at.rewrites && st.end >= goal.end {
			return st, at, nil
		}
		k.log.unpin()
		if err := k.step(ctx); err != nil && !errors.Is(err, errRewritten) {
			if ctx.Err() != nil {
				return nil, at, context.Cause(ctx)
			}
			return nil, at, vfs.Classify(err)
		}
	}
}

// stepBuffers is the memory of one step, which is done with it when it returns.
type stepBuffers struct {
	batches []byte
	entries []keyindex.Entry
}

var stepBufferPool = sync.Pool{New: func() any { return &stepBuffers{batches: make([]byte, keyScanBytes)} }}

// step indexes some batches at the first gap.
func (k *keyIndex) step(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := k.lock(ctx); err != nil {
		return err
	}
	defer k.unlock()
	if k.writeErr != nil { // which may rule out taking on more
		if err := k.writeDue(ctx); err != nil && !errors.Is(err, errRewritten) {
			return err
		}
	}
	buffers, _ := stepBufferPool.Get().(*stepBuffers)
	defer stepBufferPool.Put(buffers)
	st, gap, err := k.readGap(ctx, buffers.batches)
	if err != nil || len(gap.batches) == 0 {
		return err
	}
	// The part before the gap grows if it can. Its readers look no further than the span that they know.
	p, before := gap.keyPart, gap.index
	if i := gap.index - 1; i >= 0 && k.mayGrow(st.parts[i]) && st.parts[i].base == p.base && st.parts[i].Next == p.From {
		p, before = *st.parts[i], i
	} else {
		expected := 0
		if i >= 0 && st.parts[i].memory != nil { // it will probably fill as the last one did
			expected = st.parts[i].memory.Len()
		}
		p.memory, p.firstPosition = keyindex.NewMemory(expected), p.End
	}
	entries := buffers.entries[:0]
	for b := range batch.All(gap.batches) {
		var longer []keyindex.Entry
		if longer, err = k.appendEntries(ctx, entries, b, &p); err != nil {
			break
		}
		entries = longer
		p.Next, p.LastPosition, p.LastChecksum, p.End = b.NextOffset(), p.End, b.Checksum(), p.End+int64(len(b))
	}
	if p.Next == gap.From {
		return err
	}
	p.memory.Add(entries)
	buffers.entries = entries
	k.logProgress(k.publish(st.rewrites, slices.Concat(st.parts[:before], []*keyPart{&p}, st.parts[gap.index:])))
	return errors.Join(err, k.writeDue(ctx))
}

// logProgress says when a long build begins, and when it ends. It needs updating.
func (k *keyIndex) logProgress(st *keyState) {
	l := k.log
	missing := l.Offsets().End - st.end
	for _, p := range st.parts[len(st.beforeGap()):] {
		missing -= p.Next - p.From
	}
	switch long := 16 * int64(l.store.tuning.keyEntries); {
	case k.buildingSince.IsZero() && missing > long:
		k.buildingSince = time.Now()
		l.store.logger.Info("building the index by key; reads by key and conditional writes wait for it", "log", l.name, "offsets", missing)
	case !k.buildingSince.IsZero() && missing <= 0:
		l.store.logger.Info("built the index by key", "log", l.name, "took", time.Since(k.buildingSince))
		k.buildingSince = time.Time{}
	}
}

// keyGap is an empty part at the start of a gap, with the batches that follow.
type keyGap struct {
	keyPart
	// index is where the part belongs among the others.
	index   int
	batches []byte
}

// readGap matches the state with the log, and reads on from its end. It needs updating.
func (k *keyIndex) readGap(ctx context.Context, buf []byte) (st *keyState, gap keyGap, err error) {
	l := k.log
	at, err := l.pinKeys(ctx)
	if err != nil {
		return nil, gap, err
	}
	if st = k.state.Load(); st.rewrites != at.rewrites {
		st, err = k.load(at)
	} else if st.end < at.start || len(st.parts) > 0 && st.parts[0].Next <= at.start {
		st = k.publish(st.rewrites, st.parts)
	}
	if err != nil || st.end >= at.end {
		l.unpin()
		return st, gap, err
	}
	l.mu.Lock()
	i := l.m.holding(st.end)
	if i == len(l.m.segments) { // all its records have just been deleted
		l.mu.Unlock()
		l.unpin()
		return st, gap, errRewritten
	}
	v := l.viewOf(l.m.segments[i])
	l.mu.Unlock()

	gap.index = len(st.beforeGap())
	from, limit := place{offset: st.end}, at.end
	if gap.index < len(st.parts) {
		limit = st.parts[gap.index].From
	}
	switch {
	case st.end == v.base:
	case gap.index > 0 && st.parts[gap.index-1].Next == st.end:
		from.position = st.parts[gap.index-1].End
	default:
		l.unpin()
		if from, err = l.placeOf(ctx, st.end); err != nil {
			return st, gap, err
		}
		if err := l.pinUnchanged(ctx, at.rewrites, st.end+1); err != nil {
			return st, gap, err
		}
	}
	defer l.unpin()
	gap.keyPart = keyPart{Span: keyindex.Span{From: from.offset, Next: from.offset, End: from.position}, base: v.base, segmentPath: v.file}
	gap.batches, _, err = l.fetch(&v, span{position: from.position, offset: from.offset, limit: limit, maxBytes: min(keyScanBytes, l.store.tuning.keyBytes)}, buf)
	return st, gap, err
}

// placeOf finds the batch at the log's start, which may lie inside a segment.
func (l *Log) placeOf(ctx context.Context, start int64) (place, error) {
	if err := l.lock(ctx); err != nil {
		return place{}, err
	}
	defer l.unlock()
	if start != l.m.start || start >= l.m.end() {
		return place{}, errRewritten
	}
	_, at, err := l.seek(Range{From: start, To: start + 1})
	return at, err
}

// appendEntries adds those of the batch that follows p. The log must not be pinned, since the hook may read it.
func (k *keyIndex) appendEntries(ctx context.Context, entries []keyindex.Entry, b batch.Batch, p *keyPart) ([]keyindex.Entry, error) {
	if b.Control() || b.Count() == 0 {
		return entries, nil
	}
	if b.Transactional() {
		k.log.mu.Lock()
		hook := k.log.hooks.Aborted
		k.log.mu.Unlock()
		if hook != nil {
			if aborted, err := hook(ctx, b); aborted || err != nil {
				return entries, err
			}
		}
	}
	err := k.log.store.indexing.coder.Unpack(ctx, b, func(records batch.Cursor) error {
		var r batch.Record
		for from := records.Position(); records.Next(&r); from = records.Position() {
			if r.Key == nil {
				continue
			}
			e := keyindex.Entry{Hash: k.log.store.tuning.hash(r.Key), Offset: uint32(r.Offset - p.base), Position: uint32(p.End), Timestamp: r.Timestamp, LogAppendTime: r.LogAppendTime}
			if b.Codec() == batch.None {
				raw := b[from:records.Position()]
				e.Position, e.Size, e.Checksum = e.Position+uint32(from), uint32(len(raw)), keyindex.Checksum(raw)
			}
			entries = append(entries, e)
		}
		return records.Err()
	})
	return entries, err
}
