package log

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rillog/rillog/internal/batch"
)

// outlineBytes bounds a store's outlines, which then cover up to 2 GiB of batches.
const outlineBytes = 4 << 20

// ReadExcerpt is [Log.Read] for a reader that wants records, and not the batches as they are stored.
// Of a large batch that a read has begun inside before, it fetches and checks only the records
// around r.From, and returns them as a batch of their own. It is wiring, and may change.
func (l *Log) ReadExcerpt(ctx context.Context, r Range) ([]byte, error) {
	known, excerpt := l.excerpt(r)
	if excerpt != nil {
		return excerpt, nil
	}
	batches, position, err := l.read(ctx, r, nil)
	if first, _, _ := batch.Next(batches); first != nil && first.BaseOffset() < r.From && known != nil {
		if o := batch.OutlineOf(first); o != nil {
			l.store.outlines.add(&outline{o, position, known})
		}
	}
	return batches, err
}

// excerpt returns no batch if it meets any trouble, which the read of the whole batch then reports.
// The hints are those from before that read, so what it learns is void if the files change meanwhile.
func (l *Log) excerpt(r Range) (*hints, batch.Batch) {
	l.mu.Lock()
	if !l.mayPin(r.From) || r.From >= min(r.To, l.m.end()) || l.store.closing.Load() {
		l.mu.Unlock()
		return nil, nil
	}
	known := l.ensureHints()
	o := l.store.outlines.find(known, r.From)
	if o == nil {
		l.mu.Unlock()
		return known, nil
	}
	v := l.viewOf(l.m.segments[l.m.holding(r.From)])
	l.readers++
	l.mu.Unlock()
	defer l.unpin()
	return known, o.Excerpt(r.From, r.MaxBytes, func(buf []byte, at int64) error { return l.readAt(&v, buf, o.position+at) })
}

// outline is that of a stored batch.
type outline struct {
	*batch.Outline
	position int64 // in its segment
	owner    *hints
}

// outlines holds those of all logs, and drops the oldest. Its mutex is taken after a Log's.
type outlines struct {
	mu    sync.Mutex
	byAge []*outline
	bytes int
}

// search returns the index of the first outline that ends after offset.
func (h *hints) search(offset int64) (i int, holds bool) {
	i, _ = slices.BinarySearchFunc(h.outlines, offset, func(o *outline, offset int64) int {
		return cmp.Compare(o.Header().LastOffset(), offset)
	})
	return i, i < len(h.outlines) && h.outlines[i].Header().BaseOffset() <= offset
}

func (c *outlines) find(h *hints, offset int64) *outline {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i, holds := h.search(offset); holds {
		return h.outlines[i]
	}
	return nil
}

func (c *outlines) add(o *outline) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, holds := o.owner.search(o.Header().BaseOffset())
	if holds {
		return
	}
	o.owner.outlines = slices.Insert(o.owner.outlines, i, o)
	c.byAge, c.bytes = append(c.byAge, o), c.bytes+o.Footprint()
	for c.bytes > outlineBytes {
		old := c.byAge[0]
		c.byAge[0], c.byAge, c.bytes = nil, c.byAge[1:], c.bytes-old.Footprint()
		i, _ := old.owner.search(old.Header().BaseOffset())
		if old.owner.outlines = slices.Delete(old.owner.outlines, i, i+1); len(old.owner.outlines) == 0 {
			old.owner.outlines = nil
		}
	}
}
