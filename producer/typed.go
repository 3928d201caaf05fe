package producer

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"github.com/rillog/rillog"
)

// Serializer turns a key or value into bytes. Nil bytes are a null.
type Serializer[T any] func(T) ([]byte, error)

// Bytes is the Serializer that changes nothing.
func Bytes(v []byte) ([]byte, error) { return v, nil }

// String writes the string's bytes. An empty string is empty, not null.
func String(v string) ([]byte, error) { return []byte(v), nil }

// Int32 writes four bytes, big-endian, as Kafka's IntegerSerializer does.
func Int32(v int32) ([]byte, error) { return binary.BigEndian.AppendUint32(nil, uint32(v)), nil }

// Int64 writes eight bytes, big-endian, as Kafka's LongSerializer does.
func Int64(v int64) ([]byte, error) { return binary.BigEndian.AppendUint64(nil, uint64(v)), nil }

// Float64 writes IEEE 754 bits, big-endian, as Kafka's DoubleSerializer does.
// Like Java, it writes every NaN the same way.
func Float64(v float64) ([]byte, error) {
	if math.IsNaN(v) {
		return Int64(0x7ff8 << 48)
	}
	return Int64(int64(math.Float64bits(v)))
}

// JSON writes what encoding/json does.
func JSON[T any](v T) ([]byte, error) { return json.Marshal(v) }

// Typed sends keys and values of Go types to one topic. Flush and close the Producer under it.
type Typed[K, V any] struct {
	producer *Producer
	topic    string
	key      Serializer[K]
	value    Serializer[V]
}

// NewTyped returns a typed view of p. A nil Serializer writes nulls, which
// suits a topic without keys.
func NewTyped[K, V any](p *Producer, topic string, key Serializer[K], value Serializer[V]) *Typed[K, V] {
	return &Typed[K, V]{producer: p, topic: topic, key: key, value: value}
}

// Record serializes a key and a value, for a caller that adds headers, a
// timestamp or a route before sending. Its error matches [rillog.ErrInvalidRecord].
func (t *Typed[K, V]) Record(key K, value V) (rillog.Record, error) {
	k, err := serialize(t.key, key, "key", t.topic)
	if err != nil {
		return rillog.Record{}, err
	}
	v, err := serialize(t.value, value, "value", t.topic)
	if err != nil {
		return rillog.Record{}, err
	}
	return rillog.Record{Topic: t.topic, Key: k, Value: v}, nil
}

func serialize[T any](with Serializer[T], v T, what, topic string) (data []byte, err error) {
	if with != nil {
		if data, err = with(v); err != nil {
			return nil, fmt.Errorf("%w: serialize the %s for topic %q: %w", rillog.ErrInvalidRecord, what, topic, err)
		}
	}
	return data, nil
}

// Send is [Producer.Send] for a key and a value.
func (t *Typed[K, V]) Send(ctx context.Context, key K, value V) (rillog.Position, error) {
	rec, err := t.Record(key, value)
	if err != nil {
		return noPosition(), err
	}
	return t.producer.Send(ctx, rec)
}

// SendAsync is [Producer.SendAsync] for a key and a value.
func (t *Typed[K, V]) SendAsync(ctx context.Context, key K, value V, done func(rillog.Position, error)) error {
	rec, err := t.Record(key, value)
	if err != nil {
		return err
	}
	return t.producer.SendAsync(ctx, rec, done)
}
