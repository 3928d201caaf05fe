package stream

import (
	"context"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

// Output takes the results of one input. It is valid until the function that
// was given it returns, and is not safe for concurrent use.
type Output struct {
	ctx      context.Context
	producer *producer.Producer
	// flush sends what lingers, and waits for the outcomes.
	flush       func(context.Context) error
	deadLetters *deadLetters
	// stores are those of the current input's partition.
	stores []*storePartition
	err    error
}

// Emit copies a record for sending, and waits only while the producer's buffer
// is full. A failure goes to the stream, which then does not commit the input.
func (o *Output) Emit(rec rillog.Record) {
	if o.err == nil {
		o.err = o.producer.SendAsync(o.ctx, rec, nil)
	}
}

// Sink emits keys and values of Go types to one topic. It is safe for concurrent use.
type Sink[K, V any] struct{ typed *producer.Typed[K, V] }

// To returns a Sink. A nil serializer writes nulls.
func To[K, V any](topic string, key producer.Serializer[K], value producer.Serializer[V]) Sink[K, V] {
	return Sink[K, V]{producer.NewTyped(nil, topic, key, value)}
}

// Emit is Output.Emit for a key and a value. If a serializer fails, the stream stops.
func (s Sink[K, V]) Emit(out *Output, key K, value V) {
	if out.err != nil {
		return
	}
	var rec rillog.Record
	if rec, out.err = s.typed.Record(key, value); out.err == nil {
		out.Emit(rec)
	}
}

// Policy deals with a record that cannot be decoded, and why. If it returns nil
// the record counts as processed. An error stops the stream before that record.
type Policy func(ctx context.Context, rec consumer.Record, why error, out *Output) error

// Stop is the Policy that stops the stream with rillog.ErrInvalidRecord.
func Stop(_ context.Context, _ consumer.Record, why error, _ *Output) error { return why }

// Skip is the Policy that drops the record.
func Skip(context.Context, consumer.Record, error, *Output) error { return nil }
