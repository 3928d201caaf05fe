package consumer

import (
	"context"
	"fmt"
	"iter"

	"github.com/rillog/rillog"
)

// Typed reads through a Consumer, and deserializes keys and values.
type Typed[K, V any] struct {
	consumer *Consumer
	key      Deserializer[K]
	value    Deserializer[V]
}

// TypedRecord is a record with its key and value deserialized. Their bytes are
// in Record.Key and Record.Value, which tell a nil from an empty one.
type TypedRecord[K, V any] struct {
	Record
	Key   K
	Value V
}

// NewTyped wraps c, which is still the one to seek, commit and close.
func NewTyped[K, V any](c *Consumer, key Deserializer[K], value Deserializer[V]) *Typed[K, V] {
	return &Typed[K, V]{consumer: c, key: key, value: value}
}

// Records is Consumer.Records. A record that cannot be deserialized is yielded
// with its bytes, beside a rillog.ErrInvalidRecord, and the loop may go on.
// It does not come again if the loop body breaks on it.
func (t *Typed[K, V]) Records(ctx context.Context) iter.Seq2[TypedRecord[K, V], error] {
	return t.convert(t.consumer.Records(ctx))
}

// CatchUp is Consumer.CatchUp, with the errors of Records.
func (t *Typed[K, V]) CatchUp(ctx context.Context) iter.Seq2[TypedRecord[K, V], error] {
	return t.convert(t.consumer.CatchUp(ctx))
}

func (t *Typed[K, V]) convert(records iter.Seq2[Record, error]) iter.Seq2[TypedRecord[K, V], error] {
	return func(yield func(TypedRecord[K, V], error) bool) {
		for rec, err := range records {
			typed := TypedRecord[K, V]{Record: rec}
			if err != nil { // the read has ended, so the reader's state is no longer ours
				yield(typed, err)
				return
			}
			typed, err = t.Deserialize(rec)
			if t.consumer.undecodable = err != nil; !yield(typed, err) {
				return
			}
			t.consumer.undecodable = false
		}
	}
}

// Deserialize converts one record, such as one from Consumer.Poll.
func (t *Typed[K, V]) Deserialize(rec Record) (typed TypedRecord[K, V], err error) {
	typed.Record = rec
	if t.key == nil || t.value == nil {
		return typed, invalid("a deserializer is nil")
	}
	part := "key"
	if typed.Key, err = t.key(rec.Key); err == nil {
		part = "value"
		typed.Value, err = t.value(rec.Value)
	}
	if err != nil {
		err = fmt.Errorf("%w: topic %q, partition %d, offset %d: %s: %w", rillog.ErrInvalidRecord, rec.Topic, rec.Partition, rec.Offset, part, err)
	}
	return typed, err
}
