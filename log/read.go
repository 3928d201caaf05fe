package log

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/internal/vfs"
)

// Range selects batches for [Log.Read].
type Range struct {
	// From is an offset in the first batch, which may also hold earlier ones.
	From int64
	// To leaves out the batches that start at it or later.
	To int64
	// MaxBytes bounds the result, except that a first batch is returned
	// whatever its size unless Strict is set.
	MaxBytes int
	Strict   bool
}

// Allocator supplies the memory of a read. A nil one allocates, and the reader
// may keep the result. It is wiring, and may change.
type Allocator interface {
	// Get returns size bytes.
	Get(size int64) []byte
	// Trim is given the used prefix of what Get returned last, and returns it or a smaller copy.
	Trim(used []byte) []byte
}

// Read returns whole, verified record batches from one segment, in memory that
// belongs to the caller. It returns none at the log's end, and may return
// records that are not yet durable.
func (l *Log) Read(ctx context.Context, r Range) ([]byte, error) {
	batches, _, err := l.read(ctx, r, nil)
	return batches, err
}

// read also returns the position of the batches in their segment.
func (l *Log) read(ctx context.Context, r Range, alloc Allocator) ([]byte, int64, error) {
	v, place, pinned := l.pin(r.From)
	if pinned {
		defer l.unpin()
		if l.store.closing.Load() {
			return nil, 0, rillog.ErrClosed
		}
		return l.readFrom(&v, place, r, alloc)
	}
	// The index belongs to the holder of the write lock.
	if err := l.lock(ctx); err != nil {
		return nil, 0, err
	}
	v, place, err := l.seek(r)
	if err != nil || v.file == "" {
		l.unlock()
		return nil, 0, vfs.Classify(err)
	}
	l.mu.Lock()
	l.readers++
	l.mu.Unlock()
	defer l.unpin()
	if l.m.pendingOp != opNone {
		defer l.unlock() // applyFileOp expects no readers
	} else {
		l.unlock()
	}
	return l.readFrom(&v, place, r, alloc)
}

// pin registers a reader, if the place of offset is known without the index.
func (l *Log) pin(offset int64) (v view, at place, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.mayPin(offset) {
		return v, at, false
	}
	if offset < l.m.end() {
		s := l.m.segments[l.m.holding(offset)]
		if at, ok = l.hints.find(offset); offset == s.base {
			at = place{offset, 0}
		} else if !ok {
			return v, at, false
		}
		v = l.viewOf(s)
	}
	l.readers++
	return v, at, true
}

// mayPin needs mu.
func (l *Log) mayPin(offset int64) bool {
	return l.draining == nil && l.m.pendingOp == opNone && l.m.start <= offset && offset <= l.m.end()
}

func (l *Log) unpin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.readers--; l.readers == 0 && l.draining != nil {
		chans.Nudge(l.draining)
	}
}

// drainReaders waits until no read is under way, and holds new ones back until resume is called.
func (l *Log) drainReaders() (resume func()) {
	drained := make(chan struct{}, 1)
	l.mu.Lock()
	l.draining = drained
	busy := l.readers > 0
	l.mu.Unlock()
	if busy {
		<-drained
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.draining = nil
	}
}

// readable needs the write lock.
func (l *Log) readable() error {
	if l.m.pendingOp >= opRemove {
		return errRemoved
	}
	if l.m.pendingOp == opSwap {
		return l.applyFileOp()
	}
	return nil
}

// seek returns a zero view if there is nothing to read.
func (l *Log) seek(r Range) (view, place, error) {
	if err := l.readable(); err != nil {
		return view{}, place{}, err
	}
	if r.From < l.m.start || r.From > l.m.end() {
		return view{}, place{}, l.outOfRange(r.From)
	}
	if r.From >= min(r.To, l.m.end()) {
		return view{}, place{}, nil
	}
	i := l.m.holding(r.From)
	v := l.viewOf(l.m.segments[i])
	at, err := l.walkTo(&v, l.nearest(i, r.From), r.From)
	return v, at, err
}

func (l *Log) outOfRange(offset int64) error {
	return fmt.Errorf("%w: %s holds offsets from %d up to %d, not %d", rillog.ErrOffsetOutOfRange, l.name, l.m.start, l.m.end(), offset)
}

// walkTo steps over headers to the batch that holds offset. They go without a
// checksum, but a wrong size or count in one shows as a wrong offset in the next.
func (l *Log) walkTo(v *view, at place, offset int64) (place, error) {
	h := make(batch.Batch, batch.HeaderSize)
	for {
		size, err := l.header(v, h, at.position)
		switch {
		case err != nil:
			return at, err
		case h.BaseOffset() != at.offset:
			return at, v.damage(at.position, misplaced(h, at.offset))
		case h.LastOffset() >= offset:
			return at, nil
		}
		at = place{h.NextOffset(), at.position + size}
	}
}

func (l *Log) readFrom(v *view, at place, r Range, alloc Allocator) ([]byte, int64, error) {
	if v.file == "" || r.From >= r.To {
		return nil, 0, nil
	}
	s := span{at.position, at.offset, r.To, int64(r.MaxBytes), r.Strict}
	size, err := l.extent(v, s)
	if size == 0 {
		return nil, 0, vfs.Classify(err)
	}
	if alloc == nil {
		alloc = (*pool.Loans)(nil) // which allocates
	}
	buf := alloc.Get(size)
	batches, next, err := l.fill(v, s, buf)
	if batches = alloc.Trim(buf[:len(batches)]); err != nil {
		return nil, 0, vfs.Classify(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ensureHints().add(place{next, at.position + int64(len(batches))})
	return batches, at.position, nil
}

// ensureHints needs mu.
func (l *Log) ensureHints() *hints {
	if l.hints == nil {
		l.hints = new(hints)
	}
	return l.hints
}

// place is where the batch with a base offset begins, within its segment.
type place struct {
	offset, position int64
}

// hints remembers where recent reads ended, so that reading on needs no index. A change to the files voids them.
type hints struct {
	places [8]place
	next   int
	// outlines are in the order of their offsets, and guarded by the mutex of the store's.
	outlines []*outline
}

func (h *hints) add(p place) {
	if _, known := h.find(p.offset); !known {
		h.places[h.next%len(h.places)] = p
		h.next++
	}
}

func (h *hints) find(offset int64) (place, bool) {
	if h != nil {
		for _, p := range h.places[:min(h.next, len(h.places))] {
			if p.offset == offset {
				return p, true
			}
		}
	}
	return place{}, false
}

// ReadWith is [Log.Read], into memory from alloc.
// It is wiring, and may change.
func (l *Log) ReadWith(ctx context.Context, from, to int64, maxBytes int, strict bool, alloc Allocator) ([]byte, error) {
	batches, _, err := l.read(ctx, Range{From: from, To: to, MaxBytes: maxBytes, Strict: strict}, alloc)
	return batches, err
}
