package table

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
)

const (
	defaultViewBytes = 256 << 20
	// viewEntryOverhead is about what a key costs beside its bytes: its entry and its place in the map.
	viewEntryOverhead = 150
	pollRecords       = 4096
)

// follower reads a topic into a view. It is the only writer of the view's
// entries, so it reads them without the lock.
type follower[T, S any] struct {
	view       *View[S]
	consumer   *consumer.Consumer
	projection Projection[T, S]
	// prefix is what the keys in the view begin with.
	prefix          []byte
	bytes, maxBytes int64

	// held is the state of the last record's key. The view gets it when another key
	// follows or the batch is known to have ended, since the Append may go on until then.
	held          *sized[S]
	heldPartition int32
}

func newFollower[T, S any](conn rillog.Conn, topic string, maxBytes int64, logger *slog.Logger, projection Projection[T, S]) (*follower[T, S], error) {
	if maxBytes < 0 {
		return nil, fmt.Errorf("%w: MaxBytes is %d, but must be positive", rillog.ErrInvalidConfig, maxBytes)
	}
	c, err := consumer.New(conn, consumer.Config{Topics: []string{topic}, MaxPollRecords: pollRecords, Logger: logger})
	if err != nil {
		return nil, err
	}
	view := &View[S]{topic: topic, entries: map[string]*sized[S]{}, next: map[int32]int64{}}
	return &follower[T, S]{view: view, consumer: c, projection: projection, maxBytes: cmp.Or(maxBytes, defaultViewBytes)}, nil
}

func (f *follower[T, S]) close(ctx context.Context) {
	_ = f.consumer.Close(ctx) // it has nothing to commit
}

// load reads to the end twice. During a long first pass, compaction may remove
// a key's record in favour of one beyond that pass's end.
func (f *follower[T, S]) load(ctx context.Context) error {
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	return f.catchUp(ctx)
}

func (f *follower[T, S]) catchUp(ctx context.Context) error {
	for rec, err := range f.consumer.CatchUp(ctx) {
		if err == nil {
			err = f.apply(&rec)
		}
		if err != nil {
			return err
		}
	}
	f.publish()
	// The positions also count the records that compaction has removed.
	positions, err := f.consumer.Positions(ctx)
	f.view.update(func() {
		for at, offset := range positions {
			f.view.next[at.Partition] = offset
		}
	})
	return err
}

// follow returns only with an error.
func (f *follower[T, S]) follow(ctx context.Context) error {
	for {
		records, err := f.consumer.Poll(ctx)
		for i := 0; i < len(records) && err == nil; i++ {
			err = f.apply(&records[i])
		}
		if err != nil {
			return err
		}
		if !f.consumer.InBatch() {
			f.publish()
		}
	}
}

func (f *follower[T, S]) apply(rec *consumer.Record) error {
	if rec.Key == nil || !bytes.HasPrefix(rec.Key, f.prefix) {
		f.publish()
		f.view.update(func() { f.view.next[rec.Partition] = rec.Offset + 1 })
		return nil
	}
	event, err := entryWithKeyInError[T](rec)
	if err != nil {
		return err
	}
	before := f.held
	if before == nil || before.Key != event.Key || f.heldPartition != rec.Partition {
		f.publish()
		before = f.view.entries[event.Key]
	}
	after := &sized[S]{Entry: Entry[S]{Key: event.Key, Version: event.Version, Deleted: event.Deleted, Timestamp: event.Timestamp}}
	if before != nil {
		after.Value, f.bytes = before.Value, f.bytes-before.bytes
	}
	if event.Deleted {
		after.Value = *new(S)
	} else if err := f.project(after, event, len(rec.Value)); err != nil {
		return fmt.Errorf("key %.64q, version %d: %w", event.Key, event.Version, err)
	}
	f.held, f.heldPartition = after, rec.Partition
	return nil
}

func entryWithKeyInError[T any](rec *consumer.Record) (Entry[T], error) {
	e, err := entryOf[T](*rec)
	if err != nil {
		err = fmt.Errorf("key %.64q: %w", e.Key, err)
	}
	return e, err
}

func (f *follower[T, S]) project(e *sized[S], event Entry[T], size int) (err error) {
	if e.Value, err = f.projection.Apply(e.Value, event); err != nil {
		return err
	}
	if f.projection.Size != nil {
		size = f.projection.Size(e.Value)
	}
	e.bytes = int64(viewEntryOverhead + len(e.Key) + size)
	if f.bytes += e.bytes; f.bytes > f.maxBytes {
		return fmt.Errorf("%w: they need more than %d bytes; raise MaxBytes", ErrViewTooLarge, f.maxBytes)
	}
	return nil
}

func (f *follower[T, S]) publish() {
	e, v := f.held, f.view
	if e == nil {
		return
	}
	f.held = nil
	v.update(func() {
		if v.next[f.heldPartition] = int64(e.Version); e.Deleted {
			delete(v.entries, e.Key)
		} else {
			v.entries[e.Key] = e
		}
	})
}
