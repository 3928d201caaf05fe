package stream

import (
	"errors"
	"fmt"
	"iter"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

// ErrStateTooLarge stops a stream whose stores need more than Config.MaxStateBytes.
var ErrStateTooLarge = errors.New("the stream's state is too large")

// Store keeps values by key, separately for each input partition. Its changes
// commit with the outputs and offsets, roll back with an abort, and follow the
// partition to another instance. List it in Config.Stores.
//
// A Store is only a name and a type, so instances may share one. Its methods reach the
// values of the current input's partition through the Output. As with Emit, a failure
// goes to the stream, which then does not commit the input.
type Store[V any] struct {
	name        string
	serialize   producer.Serializer[V]
	deserialize consumer.Deserializer[V]
}

// AnyStore is a *Store of any type.
type AnyStore interface {
	// Name is the name that NewStore was given.
	Name() string
	complete() bool
}

// NewStore declares a store. Its values are kept serialized, in memory and in the
// compacted topic GROUP-NAME-INPUT-changelog, which the stream creates.
func NewStore[V any](name string, serialize producer.Serializer[V], deserialize consumer.Deserializer[V]) *Store[V] {
	return &Store[V]{name: name, serialize: serialize, deserialize: deserialize}
}

// Name is the name that NewStore was given.
func (s *Store[V]) Name() string { return s.name }

func (s *Store[V]) complete() bool { return s != nil && s.serialize != nil && s.deserialize != nil }

// Get returns a copy of the key's value, or the zero V and false.
func (s *Store[V]) Get(out *Output, key string) (value V, ok bool) {
	if part := s.partition(out); part != nil {
		if e := part.entries[key]; e != nil && e.present {
			return s.decode(out, e)
		}
	}
	return value, false
}

// Put sets the key's value. One that is serialized as nil deletes the key, as in Kafka Streams.
func (s *Store[V]) Put(out *Output, key string, value V) {
	part := s.partition(out)
	if part == nil {
		return
	}
	data, err := s.serialize(value)
	if err != nil {
		err = fmt.Errorf("%w: serialize the value: %w", rillog.ErrInvalidRecord, err)
	} else {
		err = part.change(key, data)
	}
	s.report(out, key, err)
}

// Delete removes the key, if it is there.
func (s *Store[V]) Delete(out *Output, key string) {
	if part := s.partition(out); part != nil {
		s.report(out, key, part.change(key, nil))
	}
}

// All yields the keys and values in no fixed order. The loop body may change them, as with a map.
func (s *Store[V]) All(out *Output) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		part := s.partition(out)
		if part == nil {
			return
		}
		for key, e := range part.entries {
			if !e.present {
				continue
			}
			if value, ok := s.decode(out, e); !ok || !yield(key, value) {
				return
			}
		}
	}
}

// partition returns nil once the input has failed.
func (s *Store[V]) partition(out *Output) *storePartition {
	if out.err != nil {
		return nil
	}
	for _, part := range out.stores {
		if part.store == s.name {
			return part
		}
	}
	out.err = invalid("store %q is not in Config.Stores", s.name)
	return nil
}

func (s *Store[V]) decode(out *Output, e *entry) (V, bool) {
	value, err := s.deserialize([]byte(e.data))
	if err != nil {
		s.report(out, e.key, fmt.Errorf("%w: deserialize the value: %w", rillog.ErrInvalidRecord, err))
		return *new(V), false
	}
	return value, true
}

func (s *Store[V]) report(out *Output, key string, err error) {
	if err != nil {
		out.err = keyError(s.name, key, err)
	}
}

func keyError(store, key string, err error) error {
	return fmt.Errorf("store %q, key %.100q: %w", store, key, err)
}
