package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

// Update is what a watch yields: an entry, or the mark between the present state and the changes.
type Update[T any] struct {
	Entry[T]
	// CaughtUp is set once, in an Update without an entry. It ends the present state.
	CaughtUp bool
}

// WatchConfig may be left zero.
type WatchConfig struct {
	// Prefix limits the watch to the keys that begin with it.
	Prefix string
	// MaxBytes bounds the present state, which is gathered in memory and counted as a view's. The default is 256 MiB.
	MaxBytes int64
}

// Watch yields the latest entry of each key that exists, sorted by key, then an Update
// with CaughtUp, and then every later append and delete, in order for each key. It
// reads the whole table to begin with. It ends only after yielding an error, which may be that of ctx.
func (t *Table[T]) Watch(ctx context.Context, cfg WatchConfig) iter.Seq2[Update[T], error] {
	return t.watch(ctx, func(ctx context.Context, yield func(Update[T]) bool) error {
		f, err := newFollower(t.conn, t.name, cfg.MaxBytes, t.conn.Dialer().Logger(), latest[T]())
		if err != nil {
			return err
		}
		defer f.close(ctx)
		f.prefix = []byte(cfg.Prefix)
		if err := f.load(ctx); err != nil {
			return err
		}
		for _, key := range slices.Sorted(maps.Keys(f.view.entries)) {
			if !yield(Update[T]{Entry: f.view.entries[key].Entry}) {
				return nil
			}
		}
		f.view = nil // the changes need no memory
		return yieldChanges(ctx, f.consumer, yield, func(rec *consumer.Record) bool { return bytes.HasPrefix(rec.Key, f.prefix) })
	})
}

// WatchKey is Watch for one key. It finds the present state in the index, and reads only what comes later in the key's partition.
func (t *Table[T]) WatchKey(ctx context.Context, key string) iter.Seq2[Update[T], error] {
	return t.watch(ctx, func(ctx context.Context, yield func(Update[T]) bool) error {
		partition := rillog.TopicPartition{Topic: t.name, Partition: producer.PartitionForKey([]byte(key), t.partitions)}
		c, err := consumer.New(t.conn, consumer.Config{Partitions: []rillog.TopicPartition{partition}, Start: consumer.Latest(), Logger: t.conn.Dialer().Logger()})
		if err != nil {
			return err
		}
		defer func() { _ = c.Close(ctx) }() // it has nothing to commit
		// The start is fixed before the state is read, so that no change falls between them.
		starts, err := c.Positions(ctx)
		if err != nil {
			return err
		}
		present, err := t.lastEntry(ctx, key, Version(starts[partition]+1))
		if err != nil || !present.Deleted && !yield(Update[T]{Entry: present}) {
			return err
		}
		return yieldChanges(ctx, c, yield, func(rec *consumer.Record) bool { return string(rec.Key) == key && rec.Offset >= int64(present.Version) })
	})
}

// lastEntry is Get, but gives a key that does not exist as deleted. The delete has its version if that is at least from.
func (t *Table[T]) lastEntry(ctx context.Context, key string, from Version) (Entry[T], error) {
	last, err := t.Get(ctx, key)
	if !errors.Is(err, ErrNotFound) {
		return last, err
	}
	last = Entry[T]{Deleted: true}
	for last, err = range t.HistoryFrom(ctx, key, from) {
		if err != nil {
			return last, err
		}
	}
	return last, nil
}

// watch ends run with the table. Run returns nil once the loop body has left.
func (t *Table[T]) watch(ctx context.Context, run func(context.Context, func(Update[T]) bool) error) iter.Seq2[Update[T], error] {
	return func(yield func(Update[T], error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(t.life, cancel)()
		err := run(ctx, func(u Update[T]) bool { return yield(u, nil) })
		if err == nil {
			return
		}
		if t.life.Err() != nil {
			err = rillog.ErrClosed
		}
		yield(Update[T]{}, fmt.Errorf("watch table %q: %w", t.name, err))
	}
}

func yieldChanges[T any](ctx context.Context, c *consumer.Consumer, yield func(Update[T]) bool, wanted func(*consumer.Record) bool) error {
	if !yield(Update[T]{CaughtUp: true}) {
		return nil
	}
	for rec, err := range c.Records(ctx) {
		if err != nil {
			return err
		}
		if !wanted(&rec) {
			continue
		}
		entry, err := entryWithKeyInError[T](&rec)
		if err != nil || !yield(Update[T]{Entry: entry}) {
			return err
		}
	}
	return nil
}
