package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/client"
)

// ErrDuplicate comes with the id of the job that has the [Unique] key. No job was added. [Admin.Resend] gives it too.
var ErrDuplicate = errors.New("another job has this unique key")

// Item is one job for [Queue.EnqueueMany].
type Item[T any] struct {
	Args    T
	Options []Option
}

// prepare appends the job to buf. It builds it in s, which it leaves zero.
func (q *Queue[T]) prepare(s *spec, buf []byte, args T, options []Option) (submission, error) {
	defer func() { *s = spec{} }()
	if err := build(s, q.kind, args, options); err != nil {
		return submission{}, err
	}
	return submission{job: s.Append(slices.Grow(buf, s.Size())), name: s.Name}, nil
}

// scratch is the memory of one Enqueue.
type scratch struct {
	spec spec
	job  []byte
}

// maxScratch is the largest job whose memory is used again.
const maxScratch = 64 << 10

// Enqueue adds a job, and returns its id once it is durable. After an error
// that matches [rillog.ErrOutcomeUnknown] the job may run; after any other it will not.
func (q *Queue[T]) Enqueue(ctx context.Context, args T, options ...Option) (string, error) {
	if q.middleware != nil {
		return q.enqueueWrapped(ctx, args, options)
	}
	s, _ := q.scratch.Get().(*scratch)
	if s == nil {
		s = new(scratch)
	}
	sub, err := q.prepare(&s.spec, s.job[:0], args, options)
	if err == nil {
		var done []submission
		if done, err = q.sender.submit(ctx, sub); err == nil {
			sub, err = done[0], done[0].err
		}
	}
	if err != nil {
		return sub.id, fmt.Errorf("enqueue to %q: %w", q.name, err)
	}
	// Only now is the sender known to be done with it.
	if s.job = sub.job; cap(s.job) <= maxScratch {
		q.scratch.Put(s)
	}
	return sub.id, nil
}

// EnqueueMany adds jobs in order, and returns their ids once all are durable.
// If one is invalid it adds none. It is not atomic: when some may have been
// added, the error matches [rillog.ErrOutcomeUnknown], and the ids of all but
// those that are known to be durable are empty.
//
// If the only fault is that some were duplicates, the error matches [ErrDuplicate], and each of those has the other job's id.
func (q *Queue[T]) EnqueueMany(ctx context.Context, items []Item[T]) ([]string, error) {
	if q.middleware != nil && len(items) > 0 {
		return q.enqueueManyWrapped(ctx, items)
	}
	ids, all := make([]string, len(items)), make([]submission, len(items))
	s := new(spec)
	for i, item := range items {
		var err error
		if all[i], err = q.prepare(s, nil, item.Args, item.Options); err != nil {
			return ids, fmt.Errorf("enqueue to %q: item %d: %w", q.name, i, err)
		}
	}
	if err := q.submitAll(ctx, all, ids); err != nil {
		return ids, fmt.Errorf("enqueue to %q: %w", q.name, err)
	}
	return ids, nil
}

// submitAll fills in the ids.
func (h *handle) submitAll(ctx context.Context, all []submission, ids []string) error {
	var failed, duplicate error
	someAdded := false
	// One request at a time, so that no job overtakes one that fails.
	for at := 0; at < len(all) && failed == nil; {
		var done []submission
		done, failed = h.sender.submit(ctx, all[at:at+requestLength(all[at:])]...)
		for _, sub := range done {
			ids[at] = sub.id
			if errors.Is(sub.err, ErrDuplicate) {
				duplicate = cmp.Or(duplicate, fmt.Errorf("item %d: %w", at, sub.err))
			} else {
				failed = cmp.Or(failed, sub.err)
			}
			someAdded = someAdded || sub.err == nil || errors.Is(sub.err, rillog.ErrOutcomeUnknown)
			at++
		}
	}
	if failed != nil && someAdded {
		failed = client.Unknown(failed)
	}
	return cmp.Or(failed, duplicate)
}

// requestLength is how many of the jobs fit in one request.
func requestLength(all []submission) int {
	size := 0
	for i, sub := range all {
		if size += len(sub.job); i > 0 && size > requestBytes || i == protocol.MaxBatch {
			return i
		}
	}
	return len(all)
}
