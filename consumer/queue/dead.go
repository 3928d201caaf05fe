package queue

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/producer"
)

// DeadLetter is a job that failed for good. It is kept until it is sent again or discarded.
type DeadLetter struct {
	ID, Key string
	// Args is the job as it is stored.
	Args []byte
	// Error is the text of the last failure, cut to 4 KiB.
	Error                string
	Attempts             int
	EnqueuedAt, FailedAt time.Time
}

func letterOf(e *envelope) DeadLetter {
	return DeadLetter{
		ID: e.id, Key: string(e.key), Args: append(e.args[:0:0], e.args...), Error: e.failure, Attempts: e.attempts,
		EnqueuedAt: time.UnixMilli(e.enqueued), FailedAt: time.UnixMilli(e.written),
	}
}

// DeadLetters yields the dead letters that there are when its loop begins,
// oldest first. It only reads, and ends after an error.
func (a *Admin) DeadLetters(ctx context.Context) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		if err := a.visit("list the dead letters", func(s *site) error {
			return s.deadLane().eachLetter(ctx, func(_ int64, e *envelope) bool { return yield(letterOf(e), nil) })
		}); err != nil {
			yield(DeadLetter{}, err)
		}
	}
}

// All picks every dead letter, for [Admin.Resend] and [Admin.Discard].
func All(DeadLetter) bool { return true }

// Resend enqueues the dead letters that pick chooses, with their ids and keys
// and a full set of attempts, and then removes them. It returns how many it
// removed. After an error, some may be both enqueued and still listed.
func (a *Admin) Resend(ctx context.Context, pick func(DeadLetter) bool) (n int, err error) {
	err = a.visit("resend the dead letters", func(s *site) error {
		n, err = removeLetters(ctx, s, pick, true)
		return err
	})
	return n, err
}

// Discard removes the dead letters that pick chooses, and returns how many.
func (a *Admin) Discard(ctx context.Context, pick func(DeadLetter) bool) (n int, err error) {
	err = a.visit("discard the dead letters", func(s *site) error {
		n, err = removeLetters(ctx, s, pick, false)
		return err
	})
	return n, err
}

// removed returns the offsets of the dead letters that are gone. Its first span
// begins at 0. Anyone may write the set, so the last few versions are joined.
func (l *lane) removed(ctx context.Context) (spans, error) {
	states, err := l.survey(ctx)
	if err != nil {
		return nil, err
	}
	all := spans{{0, l.held.from}}
	for _, data := range states {
		some, err := decodeSpans(data)
		if err != nil {
			return nil, l.unreadable(err)
		}
		if len(some) > 0 && some[len(some)-1].to <= l.held.to {
			all = append(all, some...)
		}
	}
	return all.merged(), nil
}

func (l *lane) eachLetter(ctx context.Context, visit func(offset int64, e *envelope) bool) error {
	removed, err := l.removed(ctx)
	if err != nil {
		return err
	}
	for rec, err := range l.scan(ctx, l.records, span{removed[0].to, l.held.to}) {
		if err != nil {
			return err
		}
		if !removed.has(rec.Offset) && !visit(rec.Offset, new(unwrap(&rec))) {
			break
		}
	}
	return nil
}

// removal is a batch of dead letters on their way out.
type removal struct {
	lane     *lane
	producer *producer.Producer
	offsets  spans
	jobs     []rillog.Record
	bytes    int
	done     int
}

func removeLetters(ctx context.Context, s *site, pick func(DeadLetter) bool, resend bool) (int, error) {
	const batchLetters = 4096
	if pick == nil {
		return 0, invalid("pick is nil: use queue.All for every dead letter")
	}
	p, err := newProducer(s.conn)
	if err != nil {
		return 0, err
	}
	defer func() { _ = p.Close(shutdown.Expired(ctx)) }() // every outcome that matters has been heard
	r := &removal{lane: s.deadLane(), producer: p}
	var failed error
	err = s.deadLane().eachLetter(ctx, func(offset int64, e *envelope) bool {
		if !pick(letterOf(e)) {
			return true
		}
		r.offsets = append(r.offsets, span{offset, offset + 1})
		if resend {
			e.detach()
			e.attempts = 0
			r.jobs, r.bytes = append(r.jobs, e.record(s.names.jobs, s.wall())), r.bytes+e.size()
		}
		if len(r.offsets) >= batchLetters || r.bytes >= windowBytes {
			failed = r.flush(ctx)
		}
		return failed == nil
	})
	if err = cmp.Or(err, failed); err == nil {
		err = r.flush(ctx)
	}
	return r.done, err
}

// flush removes a letter only once its job is durable.
func (r *removal) flush(ctx context.Context) error {
	var failed error
	gone := r.offsets
	if len(r.jobs) > 0 {
		gone = nil
		for i, err := range sendAll(ctx, r.producer, r.jobs) {
			if failed = cmp.Or(failed, err); err == nil {
				gone = append(gone, r.offsets[i])
			}
		}
	}
	r.offsets, r.jobs, r.bytes = nil, nil, 0
	if len(gone) == 0 {
		return failed
	}
	removed, err := r.lane.removed(ctx)
	if err != nil {
		return cmp.Or(failed, err)
	}
	removed = append(removed, gone...).merged()
	if _, err := r.producer.Send(ctx, r.lane.stateRecord(removed.encode())); err != nil {
		return cmp.Or(failed, err)
	}
	if r.done += len(gone); removed[0].to > r.lane.held.from {
		err = r.lane.trim(ctx, removed[0].to)
	}
	return cmp.Or(failed, err)
}
