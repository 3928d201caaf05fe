package queue

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
)

// Option changes how a job is enqueued. Of two that set the same thing, the last counts.
type Option struct{ apply func(*envelope) }

// After holds the job back for a while.
func After(delay time.Duration) Option {
	return Option{func(e *envelope) { e.due = dueAfter(e.enqueued, delay) }}
}

// At holds the job back until a time. One in the past holds nothing back.
func At(t time.Time) Option {
	return Option{func(e *envelope) { e.due = t.Add(time.Millisecond - 1).UnixMilli() }}
}

// Key makes the job wait until the earlier jobs of that key have ended, retries
// included. A job that is held back takes its place in the order when it is
// due. An empty key orders nothing.
func Key(key string) Option {
	return Option{func(e *envelope) { e.key = append([]byte(nil), key...) }}
}

// ID replaces the job's random id with one of at most 255 bytes, by which a
// handler can know work that it has done. The queue does not compare ids.
func ID(id string) Option {
	return Option{func(e *envelope) { e.id = id }}
}

// Item is one job for [Queue.EnqueueMany].
type Item[T any] struct {
	Args    T
	Options []Option
}

// Enqueue adds a job, and returns its id once it is durable. After an error
// that matches [rillog.ErrOutcomeUnknown] the job may run; after any other it will not.
func (q *Queue[T]) Enqueue(ctx context.Context, args T, options ...Option) (string, error) {
	id, rec, err := q.wrap(args, options, q.wall())
	if err == nil {
		_, err = q.producer.Send(ctx, rec)
	}
	if err != nil {
		return "", fmt.Errorf("enqueue to %q: %w", q.name, err)
	}
	return id, nil
}

// EnqueueMany adds jobs in order, and returns their ids once all are durable.
// If one is invalid it adds none. It is not atomic: when some may have been
// added, the error matches [rillog.ErrOutcomeUnknown], and the ids of all but
// those that are known to be durable are empty.
func (q *Queue[T]) EnqueueMany(ctx context.Context, items []Item[T]) ([]string, error) {
	ids, records, now := make([]string, len(items)), make([]rillog.Record, len(items)), q.wall()
	for i, item := range items {
		var err error
		if ids[i], records[i], err = q.wrap(item.Args, item.Options, now); err != nil {
			clear(ids)
			return ids, fmt.Errorf("enqueue to %q: item %d: %w", q.name, i, err)
		}
	}
	var failed error
	someAdded := false
	for i, err := range sendAll(ctx, q.producer, records) {
		someAdded = someAdded || err == nil || errors.Is(err, rillog.ErrOutcomeUnknown)
		if err != nil {
			ids[i], failed = "", cmp.Or(failed, err)
		}
	}
	if failed == nil {
		return ids, nil
	}
	if someAdded {
		failed = client.Unknown(failed)
	}
	return ids, fmt.Errorf("enqueue to %q: %w", q.name, failed)
}

func (q *Queue[T]) wrap(args T, options []Option, now int64) (id string, rec rillog.Record, err error) {
	e := envelope{enqueued: now}
	if e.args, err = encode(args); err != nil {
		return "", rec, fmt.Errorf("%w: encode the job: %w", rillog.ErrInvalidRecord, err)
	}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&e)
		}
	}
	switch {
	case e.size() > maxJobSize:
		return "", rec, fmt.Errorf("%w: the job and its key take %d bytes, and the limit is %d", rillog.ErrRecordTooLarge, e.size(), maxJobSize)
	case len(e.id) > maxIDSize:
		return "", rec, fmt.Errorf("%w: the job's id takes %d bytes, and the limit is %d", rillog.ErrInvalidRecord, len(e.id), maxIDSize)
	case e.id == "":
		e.id = randomID()
	}
	return e.id, e.onward(q.names, now), nil
}

func randomID() string {
	var raw [16]byte
	var text [32]byte
	binary.LittleEndian.PutUint64(raw[:], rand.Uint64())
	binary.LittleEndian.PutUint64(raw[8:], rand.Uint64())
	hex.Encode(text[:], raw[:])
	return string(text[:])
}
