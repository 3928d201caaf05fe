package fetch

import (
	"context"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// DoneHandle stands for a record that was handed over and must be marked done.
//
// A partition's handles form a circular list, in the order of their offsets, around a head that stands for no
// record. A record that is done takes no memory, however long an earlier one stays unfinished.
type DoneHandle struct {
	f      *Fetcher
	cursor *cursor
	offset int64

	// Guarded by Fetcher.mu.
	prev, next *DoneHandle // nil once it has left the list
	seen       bool        // by Stuck
}

// Track returns the handle of the record that was just taken, or nil if its
// partition has been moved or taken away meanwhile.
func (r *Reader) Track() *DoneHandle {
	f, c := r.f, r.cursor
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.dropped {
		return nil
	}
	if c.notDone == nil {
		c.notDone = new(DoneHandle)
		c.notDone.prev, c.notDone.next = c.notDone, c.notDone
	}
	t := &DoneHandle{f: f, cursor: c, offset: r.at - 1, prev: c.notDone.prev, next: c.notDone}
	t.prev.next, t.next.prev = t, t
	r.lastHandle = t
	if f.unfinished++; f.full() {
		r.interrupted.Store(true)
	}
	return t
}

// Done finishes the record. It does nothing if the record is to be read again, or has been.
func (t *DoneHandle) Done() {
	f := t.f
	f.mu.Lock()
	defer f.mu.Unlock()
	if t.next != nil || f.reader.repeat && t == f.reader.lastHandle {
		t.cursor.finish(t.offset + 1) // any unfinished record before it is still in the list
	}
	if t.next != nil {
		t.release()
	}
}

func (t *DoneHandle) release() {
	f := t.f
	t.prev.next, t.next.prev = t.next, t.prev
	if last := t.prev == t.next; f.full() || last && f.suspended {
		f.cond.Broadcast()
	}
	t.prev, t.next = nil, nil
	f.unfinished--
}

// full reports whether the reader must wait for a record to be done.
func (f *Fetcher) full() bool { return f.cfg.MaxUnfinished > 0 && f.unfinished >= f.cfg.MaxUnfinished }

// releaseFrom drops the handles at and after an offset.
func (c *cursor) releaseFrom(offset int64) {
	for c.oldestNotDone() != nil && c.notDone.prev.offset >= offset {
		c.notDone.prev.release()
	}
}

func (c *cursor) oldestNotDone() *DoneHandle {
	if c.notDone == nil || c.notDone.next == c.notDone {
		return nil
	}
	return c.notDone.next
}

// finishedPrefix is the offset below which every record is finished.
func (c *cursor) finishedPrefix() int64 {
	if t := c.oldestNotDone(); t != nil {
		return min(t.offset, c.finished.Load())
	}
	return c.finished.Load()
}

// Unfinished is the oldest record of a partition that is not done.
type Unfinished struct {
	Key    rillog.TopicPartition
	Offset int64
}

// AwaitDone waits, while reads are suspended, until every record of these partitions is
// done. It returns those left when ctx ends or the fetcher fails.
func (f *Fetcher) AwaitDone(ctx context.Context, keys []rillog.TopicPartition) (left []Unfinished) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range keys {
		oldest := func() *DoneHandle {
			if c := f.cursors[key]; c != nil {
				return c.oldestNotDone()
			}
			return nil
		}
		_ = f.await(ctx, func() bool { return oldest() == nil || f.failed != nil }) // the result says what is left
		if t := oldest(); t != nil {
			left = append(left, Unfinished{key, t.offset})
		}
	}
	return left
}

// Stuck lists the records that have held back their partition's commits since
// the last call, and says whether the reader waits for room.
func (f *Fetcher) Stuck() (stuck []Unfinished, full bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range slices.SortedFunc(maps.Keys(f.cursors), kafka.ComparePartitions) {
		if t := f.cursors[key].oldestNotDone(); t != nil {
			if t.seen {
				stuck = append(stuck, Unfinished{key, t.offset})
			}
			t.seen = true
		}
	}
	return stuck, f.full()
}
