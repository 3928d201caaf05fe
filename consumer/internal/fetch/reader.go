package fetch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

// Reader decodes one chunk at a time, for the one goroutine between Begin and
// End. Peek, Take and Finish, which run for each record, take no lock.
type Reader struct {
	f           *Fetcher
	coder       batch.Coder
	interrupted atomic.Bool

	// Written with Fetcher.mu held.
	cursor     *cursor   // whose chunk this is, or nil
	delivering []*cursor // those that may have handed over more than they finished
	repeat     bool      // the next read takes again what they did not finish
	// lastHandle is what Track last returned, since Next.
	lastHandle *DoneHandle

	decoder
}

// decoder is a place within a chunk.
type decoder struct {
	rest                 []byte
	records              batch.Cursor
	aborts               aborts
	batchStart, batchEnd int64
	chunkEnd             int64
	at                   int64 // equals cursor.position
	limit                int64 // no record at or after it is taken
	record               batch.Record
	peeked               bool // record is decoded but not yet taken
	err                  error
}

// Begin claims the reader, which End gives back.
func (f *Fetcher) Begin() (*Reader, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed != nil {
		return nil, f.failed
	}
	if f.reading {
		return nil, fmt.Errorf("%w: another read of this consumer is in progress", rillog.ErrInvalidRequest)
	}
	f.reading = true
	return &f.reader, nil
}

// StopAtEndOffsets makes the read end at the end offsets of this moment.
func (r *Reader) StopAtEndOffsets(ctx context.Context) error {
	f := r.f
	var ends map[rillog.TopicPartition]end
	if err := f.client.Retry(ctx, func() (err error) {
		if ends, err = f.findEnds(ctx); err != nil {
			f.client.Rotate()
		}
		return err
	}); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ends = ends
	f.replanFetches()
	return nil
}

// Ending says what becomes of the records that a read took and did not finish.
type Ending int8

// The endings.
const (
	FinishLater Ending = iota // the next read finishes them
	Hold                      // the same, and SuspendReads waits for that
	Repeat                    // the next read takes them again, unless they are finished before it
)

// End finishes no record.
func (r *Reader) End(ending Ending) {
	f := r.f
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reading, f.held = false, ending == Hold
	if ending == Repeat {
		r.repeat = true
		for _, c := range r.delivering {
			c.releaseFrom(c.finished.Load())
		}
	}
	f.reads++
	if f.ends != nil {
		f.ends = nil
		f.replanFetches()
	} else if f.suspended {
		f.cond.Broadcast()
	}
}

// Next finishes every record taken so far, except after Repeat, and waits for a
// chunk to Peek into. It returns false with no error at the end of a bounded read.
func (r *Reader) Next(ctx context.Context) (ready bool, err error) {
	f := r.f
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range r.delivering {
		if finished := c.finished.Load(); r.repeat && !c.dropped && finished < c.position.Load() {
			// They are fetched again, since the application may have changed their bytes.
			c.position.Store(finished)
			r.rewind(c)
		} else {
			c.finish(c.position.Load())
		}
	}
	clear(r.delivering)
	r.repeat, r.lastHandle = false, nil
	r.delivering, f.held, f.revokedUncommitted = r.delivering[:0], false, false
	if f.suspended {
		f.cond.Broadcast()
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if waitErr := f.awaitAsReader(ctx, func() bool {
		if err = f.takeReadError(); err != nil {
			return true
		}
		if f.suspended || f.fenced {
			return false
		}
		if !f.full() {
			if ready, err = r.advance(true); ready || err != nil {
				return true
			}
		}
		err = f.missingPartition()
		return err != nil || f.caughtUp()
	}); waitErr != nil {
		return false, waitErr
	}
	return ready, err
}

// More moves on to a chunk that is ready now. It finishes nothing, and leaves errors for Next.
func (r *Reader) More() bool {
	f := r.f
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.suspended || f.fenced || f.full() || f.failed != nil || f.reported != nil {
		return false
	}
	ready, _ := r.advance(false)
	return ready
}

// advance stays in the current chunk while it can, so that at most one is ever half read.
func (r *Reader) advance(takeErrors bool) (bool, error) {
	f := r.f
	for {
		if c := r.cursor; c != nil {
			switch wanted := f.wanted(c, r.at); {
			case wanted && r.err != nil:
				if !takeErrors {
					return false, nil
				}
				err := partitionError(c.key, r.err)
				r.rewind(c)
				return false, err
			case wanted && r.at < r.chunkEnd:
				r.deliverFrom(c)
				return true, nil
			case r.at < r.chunkEnd:
				r.rewind(c)
			}
			r.cursor, r.decoder = nil, decoder{}
		}
		if len(f.queue) == 0 || f.queue[0].err != nil && !takeErrors {
			return false, nil
		}
		ch := f.dequeue()
		if ch.err == nil {
			r.cursor, r.decoder = ch.cursor, decoder{rest: ch.data, aborts: newAborts(ch.aborted), chunkEnd: ch.next, at: ch.cursor.position.Load()}
		} else if err := f.takeError(ch); err != nil {
			return false, err
		}
	}
}

func (r *Reader) deliverFrom(c *cursor) {
	r.limit = math.MaxInt64
	if r.f.ends != nil {
		r.limit = r.f.ends[c.key].offset
	}
	r.delivering = append(r.delivering, c)
	r.f.held = true
	r.interrupted.Store(false)
}

// rewind forgets what was fetched past the position, so that a partition that
// is not being read holds no memory.
func (r *Reader) rewind(c *cursor) {
	r.cursor, r.decoder = nil, decoder{}
	r.f.purge(c)
	c.fetchAt = c.position.Load()
	c.history.cut(c.fetchAt)
	r.f.replanFetches()
}

// takeError lets the cursor try again, so an error lasts only as long as its cause.
func (f *Fetcher) takeError(ch chunk) error {
	c := ch.cursor
	c.err = nil
	defer f.replanFetches()
	switch {
	case c.resolved && !f.wanted(c, c.position.Load()):
		return nil
	case f.cfg.Reset != nil && errors.Is(ch.err, rillog.ErrOffsetOutOfRange):
		f.cfg.Logger.Warn("consumer resets a position", "error", ch.err)
		if cut, ok := errors.AsType[*rillog.TruncationError](ch.err); ok {
			f.open(c.key, Start{Value: cut.Offset, Exact: true})
		} else {
			c.start, c.resetting = *f.cfg.Reset, c.resolved
		}
		return nil
	}
	return ch.err
}

// missingPartition names a chosen partition that does not exist.
func (f *Fetcher) missingPartition() error {
	for _, key := range f.cfg.Chosen {
		if c := f.cursors[key]; c != nil && !c.present && !f.paused[key] {
			return partitionError(key, rillog.ErrUnknownTopicOrPartition)
		}
	}
	return nil
}

func (f *Fetcher) caughtUp() bool {
	if f.ends == nil || !f.assigned || f.cfg.Grouped && f.assignedLayout != f.view.LayoutVersion {
		return false
	}
	for _, c := range f.cursors {
		if f.wanted(c, c.position.Load()) {
			return false
		}
	}
	return true
}

// Partition is the partition of the current chunk.
func (r *Reader) Partition() rillog.TopicPartition { return r.cursor.key }

// EndOffset is the end of the offsets that the current chunk may yield.
func (r *Reader) EndOffset() int64 { return min(r.chunkEnd, r.limit) }

// Peek returns the next record, valid until the next Peek after Take. It
// returns nil when the reader must go back to Next or More.
func (r *Reader) Peek() *batch.Record {
	if r.interrupted.Load() {
		return nil
	}
	for !r.peeked {
		if r.records.Next(&r.record) {
			r.peeked = r.record.Offset >= r.at
		} else if !r.nextBatch() {
			return nil
		}
	}
	if r.record.Offset >= r.limit {
		r.moveTo(r.limit)
		return nil
	}
	return &r.record
}

// nextBatch moves the position over whatever offsets compaction, a marker or an abort left without records.
func (r *Reader) nextBatch() bool {
	if r.err == nil {
		r.err = r.records.Err()
	}
	if r.err != nil {
		return false
	}
	if r.batchEnd > r.at {
		r.cursor.committedThrough.CompareAndSwap(r.at, r.batchEnd)
		r.moveTo(r.batchEnd)
	}
	if len(r.rest) == 0 {
		return false
	}
	var b batch.Batch
	if b, r.rest, r.err = batch.Next(r.rest); r.err != nil {
		return false
	}
	r.batchStart, r.batchEnd, r.records = b.BaseOffset(), b.NextOffset(), batch.Cursor{}
	if !r.aborts.isAborted(b) && !b.Control() {
		r.records, r.err = b.Records(&r.coder, batch.MaxSize)
	}
	return r.err == nil
}

func (r *Reader) moveTo(offset int64) {
	if offset > r.at {
		r.at = offset
		r.cursor.position.Store(offset)
	}
}

// InBatch reports whether Peek has left off inside a batch.
func (f *Fetcher) InBatch() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reader.batchStart < f.reader.at && f.reader.at < f.reader.batchEnd
}

// Take moves the position past the record that Peek returned.
func (r *Reader) Take() {
	r.peeked = false
	r.moveTo(r.record.Offset + 1)
}

// Finish marks the records taken from the current chunk as finished.
func (r *Reader) Finish() { r.cursor.finished.Store(r.at) }
