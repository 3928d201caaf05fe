package partition

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// Read yields the committed records from an offset up to the last stable offset that held
// when it began, without those of aborted transactions. It stops after an error.
//
// A follower yields what it knows to be committed, which may be less than the leader has.
// A read fails with [rillog.ErrOffsetNotAvailable] on a follower that has not reached
// the offset, and on a new leader that does not yet know how much is committed.
func (p *Partition) Read(ctx context.Context, from int64) iter.Seq2[log.Entry, error] {
	return func(yield func(log.Entry, error) bool) {
		if err := p.read(ctx, &cursor{next: from, epoch: -1, yield: yield}); err != nil {
			yield(log.Entry{Offset: -1}, p.explain(err))
		}
	}
}

func (p *Partition) read(ctx context.Context, c *cursor) error {
	s := p.snapshot()
	r := s.replica
	view := r.stableView()
	switch {
	case s.ended != nil:
		return s.ended
	case view.closed:
		return r.errReplacing()
	case view.leading:
		if err := r.checkWatermark(view.Offsets); err != nil {
			return err
		}
	case c.next > view.End:
		return fmt.Errorf("%w: this replica of %v has reached %d, not %d", rillog.ErrOffsetNotAvailable, r.name, view.End, c.next)
	}
	return r.readEntries(ctx, view, c)
}

// Follow is Read that goes on to yield new records as they are committed, on a leader or
// a follower. It outlasts changes of leader, and the replacement of a damaged replica.
//
// The last item is an error: ctx's, [rillog.ErrClosed], [ErrRemoved], that of a read,
// [rillog.ErrOffsetOutOfRange] if the next record has been deleted, or a
// [rillog.TruncationError] if an election gave up records that were yielded.
func (p *Partition) Follow(ctx context.Context, from int64) iter.Seq2[log.Entry, error] {
	return func(yield func(log.Entry, error) bool) {
		t := tail{cursor: cursor{next: from, epoch: -1, yield: yield}}
		err := p.watch(ctx, func(s snapshot) (bool, error) {
			err := t.readNew(ctx, s)
			return t.stopped, err
		})
		if err != nil {
			yield(log.Entry{Offset: -1}, p.explain(err))
		}
	}
}

// cursor is a reader's place.
type cursor struct {
	next int64
	// epoch is the leader epoch of the batch before next, or -1 before the first.
	epoch int32
	yield func(log.Entry, error) bool
	// stopped says that yield has returned false.
	stopped bool
	// readBytes is what the last read asked for.
	readBytes int
}

// tail is the state of one Follow.
type tail struct {
	cursor
	// damaged met damage in the partition epoch damagedIn. Another read is useless until
	// the replica is replaced, or the controller has decided that it is the best there is.
	damaged   *Replica
	damagedIn int32
}

// readNew yields what can be read now. It returns nil if waiting may bring more.
func (t *tail) readNew(ctx context.Context, s snapshot) error {
	r := s.replica
	view, partitionEpoch := r.stableView(), r.Role().PartitionEpoch
	// Only a leader knows that the records beyond its end do not exist.
	beyondEnd := t.next > view.End && view.leading && s.serving
	switch {
	case s.ended != nil:
		return s.ended
	case view.closed, r == t.damaged && partitionEpoch == t.damagedIn:
		return nil
	case t.epoch >= 0 && (beyondEnd || view.Start < t.next && t.next <= view.HighWatermark && r.log.EpochAt(t.next-1) != t.epoch):
		_, end := r.log.EpochEnd(t.epoch)
		if r.truncatedSince(view) || r.Offsets().Start != view.Start {
			return t.readNew(ctx, s) // the log was cut since the view, so its epochs proved nothing
		}
		return &rillog.TruncationError{Topic: r.name.Topic, Partition: r.name.Partition, Offset: min(end, t.next)}
	case beyondEnd || t.next < view.Start:
		return fmt.Errorf("%w: %v has the offsets from %d up to %d, not %d", rillog.ErrOffsetOutOfRange, r.name, view.Start, view.End, t.next)
	case t.next >= view.readable:
		return nil
	}
	switch err := r.readEntries(ctx, view, &t.cursor); {
	case errors.Is(err, errDamagedCopy):
		t.damaged, t.damagedIn = r, partitionEpoch
	case errors.Is(err, errTruncated), r.stableView().closed:
	default:
		return err
	}
	return nil
}

var errTruncated = fmt.Errorf("%w: the replica was truncated during the read", rillog.ErrOffsetNotAvailable)

// truncatedSince reports whether the log has lost records that the view shows as committed.
// The order matters: a truncation shortens the log, is then counted, and only then can the log grow again.
func (p *Replica) truncatedSince(view stableView) bool {
	return p.log.Offsets().End < view.HighWatermark || p.rewinds.Load() != view.rewinds
}

func (p *Replica) errReplacing() error {
	return fmt.Errorf("%v: %w: its replica here is being replaced", p.name, rillog.ErrNotLeader)
}

// readEntries moves c up to the view's last stable offset, and reports the damage that it meets.
func (p *Replica) readEntries(ctx context.Context, view stableView, c *cursor) error {
	for first := true; first || c.next < view.readable; first = false {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		c.readBytes = batch.NextRead(c.readBytes)
		batches, aborted, err := p.readStable(ctx, view, c.next, c.readBytes)
		if p.truncatedSince(view) {
			return fmt.Errorf("%v: %w", p.name, errTruncated) // what was read may not be committed
		}
		if err != nil || len(batches) == 0 {
			return p.checkDamage(err)
		}
		for b := range batch.All(batches) {
			if _, dropped := aborted.holding(b); !dropped && !b.Control() {
				if err := c.yieldRecords(ctx, b, p.host.coder); err != nil || c.stopped {
					return p.checkDamage(err)
				}
			}
			c.next, c.epoch = b.NextOffset(), b.LeaderEpoch()
		}
	}
	return nil
}

func (c *cursor) yieldRecords(ctx context.Context, b batch.Batch, coder *batch.Coder) error {
	return coder.Walk(ctx, b, func(r *batch.Record) bool { return r.Offset >= c.next }, func(r *batch.Record) bool {
		c.next, c.epoch = r.Offset+1, b.LeaderEpoch()
		entry := log.Entry{Offset: r.Offset, Timestamp: time.UnixMilli(r.Timestamp), Key: r.Key, Value: r.Value, Headers: batch.Headers(r)}
		c.stopped = !c.yield(entry, nil)
		return !c.stopped
	})
}
