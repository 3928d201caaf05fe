package consumer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/batch"
)

// Records yields records as they arrive. It ends only after yielding an error,
// which may be that of ctx.
//
// In a group with CommitAuto or CommitDone, a record on which the loop body
// breaks, returns or panics comes again at the next read, unless it has been
// finished by then. Otherwise the next read goes on after it.
func (c *Consumer) Records(ctx context.Context) iter.Seq2[Record, error] {
	return c.loop(ctx, false)
}

// CatchUp is Records, but ends at the end offsets seen when its loop began. It
// covers the partitions that are not paused and, in a group, that this member
// has once the group is stable.
func (c *Consumer) CatchUp(ctx context.Context) iter.Seq2[Record, error] {
	return c.loop(ctx, true)
}

func (c *Consumer) loop(ctx context.Context, bounded bool) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := c.read(ctx, bounded, yield); err != nil {
			yield(Record{Position: rillog.Position{Partition: -1, Offset: -1}}, err)
		}
	}
}

func (c *Consumer) begin(ctx context.Context) (*fetch.Reader, error) {
	if c.inCallback(ctx) {
		return nil, fmt.Errorf("%w: a callback cannot read from its consumer", rillog.ErrInvalidRequest)
	}
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil { // and so finishes nothing that the cancellation cut short
		return nil, err
	}
	return c.fetcher.Begin()
}

func (c *Consumer) read(ctx context.Context, bounded bool, yield func(Record, error) bool) error {
	r, err := c.begin(ctx)
	if err != nil {
		return err
	}
	if bounded {
		if err := r.StopAtEndOffsets(ctx); err != nil {
			r.End(fetch.FinishLater) // as for the records of an earlier Poll
			return err
		}
	}
	c.undecodable = false
	defer func() {
		if c.undecodable {
			r.End(fetch.FinishLater)
		} else {
			r.End(c.cfg.cutShort()) // next leaves nothing unfinished, so only a body can
		}
	}()
	var rec Record
	for {
		limit, err := c.next(ctx, r)
		if err != nil || limit < 0 {
			return err
		}
		key := r.Partition()
		for raw := r.Peek(); raw != nil && raw.Offset < limit && ctx.Err() == nil; raw = r.Peek() {
			if c.take(&rec, r, key, raw) && !yield(rec, nil) {
				return nil
			}
			r.Finish()
		}
	}
}

// Poll waits for at least one record, and returns up to MaxPollRecords. The
// slice belongs to the caller. In a group, a rebalance waits for the
// application to finish them.
func (c *Consumer) Poll(ctx context.Context) (records []Record, err error) {
	r, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	ending := c.cfg.cutShort() // in case an interceptor panics
	defer func() { r.End(ending) }()
	for len(records) == 0 {
		limit, err := c.next(ctx, r)
		if err != nil {
			return nil, err
		}
		records = c.gather(records, r, limit)
		// One commit ahead covers one partition.
		for c.cfg.Commit != CommitBefore && len(records) > 0 && len(records) < c.cfg.MaxPollRecords && r.More() {
			records = c.gather(records, r, r.EndOffset())
		}
	}
	if ending = fetch.Hold; c.cfg.Commit == CommitDone {
		ending = fetch.FinishLater // they are finished by Done
	}
	return records, nil
}

// InBatch reports whether the Poll that has just returned ended inside a batch, which the
// next one goes on with. It must not run beside a read. It is wiring, and may change.
func (c *Consumer) InBatch() bool { return c.fetcher.InBatch() }

// cutShort is what becomes of the records that a read took, if the application did not get through them.
func (c Config) cutShort() fetch.Ending {
	if c.commitsOnInterval() {
		return fetch.Repeat
	}
	return fetch.FinishLater
}

func (c *Consumer) gather(records []Record, r *fetch.Reader, limit int64) []Record {
	const mostAtOnce = 4096 // offsets overstate the records of a compacted topic
	key := r.Partition()
	var rec Record
	for raw := r.Peek(); raw != nil && raw.Offset < limit && len(records) < c.cfg.MaxPollRecords; raw = r.Peek() {
		if records == nil {
			records = make([]Record, 0, min(limit-raw.Offset, int64(c.cfg.MaxPollRecords), mostAtOnce))
		}
		if c.take(&rec, r, key, raw) {
			records = append(records, rec)
		}
	}
	return records
}

// next waits for one partition's fetched batches, and returns the offset up to which their records
// may be handed over: negative at the end of a catch-up. With CommitBefore it commits them first.
func (c *Consumer) next(ctx context.Context, r *fetch.Reader) (limit int64, err error) {
	for refusals := 1; ; refusals++ {
		if ready, err := r.Next(ctx); !ready {
			return -1, err
		}
		if c.cfg.Commit != CommitBefore {
			return r.EndOffset(), nil
		}
		if limit, err = c.commitAhead(ctx, r); !errors.Is(err, rillog.ErrRebalanced) {
			return limit, err
		}
		// The member is about to take the partition away.
		if err := c.client.Pause(ctx, refusals); err != nil {
			return -1, err
		}
	}
}

// take fills in rec, moves the position past it, and reports whether it is to be handed over.
func (c *Consumer) take(rec *Record, r *fetch.Reader, key TopicPartition, raw *batch.Record) bool {
	rec.Topic, rec.Key, rec.Value, rec.Headers = key.Topic, raw.Key, raw.Value, nil
	rec.Position = rillog.Position{Partition: key.Partition, Offset: raw.Offset}
	if raw.HeaderCount > 0 {
		rec.Headers = batch.Headers(raw)
	}
	rec.Timestamp, rec.LogAppendTime = time.Time{}, raw.LogAppendTime
	if raw.Timestamp >= 0 {
		rec.Timestamp = time.UnixMilli(raw.Timestamp)
	}
	// Take's atomic store comes after those above and so flushes them, which makes the copy of rec that follows cheap.
	r.Take()
	if c.cfg.Commit == CommitBefore && c.closing.Load() {
		return false // Close may have seen the position before this record, and given it back
	}
	if len(c.cfg.Interceptors) > 0 && !c.intercept(rec) {
		return false
	}
	if c.cfg.Commit == CommitDone {
		rec.done = r.Track()
	}
	return true
}

func (c *Consumer) intercept(rec *Record) bool {
	c.intercepted = *rec
	c.intercepted.Route, c.intercepted.done = rillog.Route{}, nil
	for _, i := range c.cfg.Interceptors {
		if i.OnRead != nil && !i.OnRead(&c.intercepted) {
			return false
		}
	}
	*rec, c.intercepted = c.intercepted, Record{}
	return true
}
