package log

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/pool"
)

// Entry is one record of a log.
type Entry struct {
	// Offset is ignored by Append.
	Offset int64
	// Timestamp is kept to the millisecond. Zero means the time of the append.
	Timestamp  time.Time
	Key, Value []byte
	Headers    []rillog.Header
}

// Append writes entries as one batch, so that a crash keeps all or none, and
// returns the first one's offset once they are durable. Together they can take
// up to 64 MiB. An error means that none was written, unless it is
// [rillog.ErrOutcomeUnknown].
func (l *Log) Append(ctx context.Context, entries ...Entry) (int64, error) {
	return l.appendEntries(ctx, entries, len(entries))
}

// AppendEach is Append with a batch for each entry, so that [Log.Truncate] can
// cut between them. A crash may keep any prefix.
func (l *Log) AppendEach(ctx context.Context, entries ...Entry) (int64, error) {
	return l.appendEntries(ctx, entries, 1)
}

func (l *Log) appendEntries(ctx context.Context, entries []Entry, perBatch int) (int64, error) {
	memory := pool.Get(0) // enough for a small batch
	encoded, err := encodeBatches(memory.Bytes, entries, perBatch, l.store.wall())
	if err != nil {
		return -1, err
	}
	l.mu.Lock()
	epoch := int32(l.m.lastEpoch())
	l.mu.Unlock()
	first, next, err := l.WriteAfter(ctx, encoded, epoch, Barrier{})
	memory.Release()
	l.mu.Lock()
	optedOut := l.cfg.optedOut() // only now, since the write may have queued behind a change of Config
	l.mu.Unlock()
	if err != nil || optedOut {
		return first, err
	}
	if err := l.awaitDurable(ctx, next); err != nil {
		return -1, outcomeUnknown(err)
	}
	return first, nil
}

// EncodeBatch encodes entries as the one record batch that [Log.Append] would write. Those
// without a timestamp get now, in Unix milliseconds. It is wiring, and may change.
func EncodeBatch(entries []Entry, now int64) ([]byte, error) {
	return encodeBatches(nil, entries, len(entries), now)
}

// encodeBatches needs a perBatch that divides the number of entries. The result may be in memory, which may be nil.
func encodeBatches(memory []byte, entries []Entry, perBatch int, now int64) ([]byte, error) {
	if len(entries) == 0 {
		return nil, fmt.Errorf("%w: nothing to append", rillog.ErrInvalidRecord)
	}
	var (
		encoded []byte
		builder batch.Builder
	)
	builder.Reset(memory)
	for i, e := range entries {
		if builder.Size()+batch.MaxRecordSize(e.Key, e.Value, e.Headers) > batch.MaxSize {
			return nil, fmt.Errorf("%w: a batch takes at most %d bytes", rillog.ErrRecordTooLarge, batch.MaxSize)
		}
		timestamp := now
		if !e.Timestamp.IsZero() {
			timestamp = e.Timestamp.UnixMilli()
		}
		if batch.Add(&builder, timestamp, e.Key, e.Value, e.Headers); (i+1)%perBatch != 0 {
			continue
		}
		b, err := builder.Finish(batch.NoProducer(), batch.None, nil)
		if err != nil || perBatch == len(entries) { // a lone batch needs no copy
			return b, err
		}
		encoded = append(encoded, b...)
		builder.Reset(b)
	}
	return encoded, nil
}

// Entries yields the entries from an offset up to the end that the log had
// when it began, and stops after an error. They belong to the caller.
func (l *Log) Entries(ctx context.Context, from int64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		stopped := false
		err := l.walk(ctx, Range{From: from, To: l.Offsets().End, MaxBytes: batch.NextRead(0)}, func(r *batch.Record) bool {
			stopped = !yield(entryOf(r), nil)
			return !stopped
		})
		if err != nil && !stopped {
			yield(Entry{Offset: -1}, err)
		}
	}
}

// Entry returns the entry at an offset, or [rillog.ErrOffsetOutOfRange] if there is none.
func (l *Log) Entry(ctx context.Context, offset int64) (Entry, error) {
	e := Entry{Offset: -1}
	err := l.walk(ctx, Range{From: offset, To: min(offset, math.MaxInt64-1) + 1}, func(r *batch.Record) bool {
		e = entryOf(r)
		return false
	})
	if err == nil && e.Offset != offset {
		return Entry{Offset: -1}, fmt.Errorf("%w: %s has no entry at %d", rillog.ErrOffsetOutOfRange, l.name, offset)
	}
	return e, err
}

func entryOf(r *batch.Record) Entry {
	return Entry{Offset: r.Offset, Timestamp: time.UnixMilli(r.Timestamp), Key: r.Key, Value: r.Value, Headers: batch.Headers(r)}
}

func (e Entry) clone() Entry {
	e.Key, e.Value, e.Headers = slices.Clone(e.Key), slices.Clone(e.Value), slices.Clone(e.Headers)
	for i, h := range e.Headers {
		e.Headers[i] = rillog.Header{Key: strings.Clone(h.Key), Value: slices.Clone(h.Value)}
	}
	return e
}

// EntryAt returns the first entry whose timestamp is t or later, and whether there is one.
func (l *Log) EntryAt(ctx context.Context, t time.Time) (Entry, bool, error) {
	return l.firstAt(ctx, t, func(r *batch.Record) Entry { return entryOf(r).clone() })
}

// OffsetAt is EntryAt for an entry's Offset and Timestamp alone. It is wiring, and may change.
func (l *Log) OffsetAt(ctx context.Context, t time.Time) (Entry, bool, error) {
	return l.firstAt(ctx, t, func(r *batch.Record) Entry {
		return Entry{Offset: r.Offset, Timestamp: time.UnixMilli(r.Timestamp)}
	})
}

// firstAt gives take a record that is valid only until it returns.
func (l *Log) firstAt(ctx context.Context, t time.Time, take func(*batch.Record) Entry) (Entry, bool, error) {
	timestamp := t.UnixMilli()
	for from := int64(0); ; {
		r, err := l.candidates(ctx, from, timestamp)
		if err != nil || r.From >= r.To {
			return Entry{Offset: -1}, false, err
		}
		e := Entry{Offset: -1}
		err = l.eachBatch(ctx, r, func(b batch.Batch, from int64) (bool, error) {
			if b.MaxTimestamp() < timestamp {
				return true, nil
			}
			err := l.store.coder.Unpack(ctx, b, func(records batch.Cursor) error {
				for r := new(batch.Record); e.Offset < 0 && records.Next(r); {
					if r.Offset >= from && r.Timestamp >= timestamp {
						e = take(r)
					}
				}
				return records.Err()
			})
			return e.Offset < 0, err
		})
		switch {
		case errors.Is(err, rillog.ErrOffsetOutOfRange): // the log's bounds moved meanwhile
		case err != nil || e.Offset >= 0:
			return e, err == nil, err
		default:
			from = r.To
		}
	}
}

// candidates narrows a search by time to part of one segment.
func (l *Log) candidates(ctx context.Context, from, timestamp int64) (Range, error) {
	if err := l.lock(ctx); err != nil {
		return Range{}, err
	}
	defer l.unlock()
	if err := l.readable(); err != nil {
		return Range{}, err
	}
	from = max(from, l.m.start)
	for i := l.m.holding(from); i < len(l.m.segments); i++ {
		if s := l.m.segments[i]; s.maxTimestamp >= timestamp && s.size > 0 {
			return Range{From: max(from, l.earlierThan(i, timestamp)), To: s.next, MaxBytes: 64 << 10}, nil
		}
	}
	return Range{}, nil
}

// LatestTimestamp is the greatest timestamp in the log's segments, and whether any record has one.
func (l *Log) LatestTimestamp() (time.Time, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	latest := int64(-1)
	for i := range l.m.segments {
		latest = max(latest, l.m.segments[i].maxTimestamp)
	}
	return time.UnixMilli(latest), latest >= 0
}

// walk visits the records in r until visit returns false. They stay valid.
func (l *Log) walk(ctx context.Context, r Range, visit func(*batch.Record) bool) error {
	return l.eachBatch(ctx, r, func(b batch.Batch, from int64) (bool, error) {
		more := true
		err := l.store.coder.Walk(ctx, b, func(r *batch.Record) bool { return r.Offset >= from }, func(r *batch.Record) bool {
			more = visit(r)
			return more
		})
		return more, err
	})
}

// eachBatch visits the batches in r but for control batches, each with the first offset that is wanted of it.
func (l *Log) eachBatch(ctx context.Context, r Range, visit func(b batch.Batch, from int64) (more bool, err error)) error {
	for first := true; first || r.From < r.To; first = false {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		batches, err := l.ReadExcerpt(ctx, r)
		if err != nil || len(batches) == 0 {
			return err
		}
		for b := range batch.All(batches) {
			from := r.From
			if r.From = b.NextOffset(); b.Control() {
				continue
			}
			if more, err := visit(b, from); err != nil || !more {
				return err
			}
		}
		r.MaxBytes = batch.NextRead(r.MaxBytes)
	}
	return nil
}
