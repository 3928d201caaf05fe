package stream

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/producer"
)

// exactlyOnce runs a stream in rounds: read for CommitInterval, then commit the
// outputs, the stores' changes and the offsets as one transaction, or else abort and rewind.
//
// The group's generation, not the transactional id, keeps an instance that has
// lost its partitions from committing (KIP-447).
type exactlyOnce struct {
	conn     rillog.Conn
	cfg      Config
	process  step
	consumer *consumer.Consumer
	// ownID says that no other producer has the transactional id, so that a fence only means a timeout.
	ownID bool

	// lock guards the rest between reads. During one, the consumer keeps its
	// callbacks apart from the loop body.
	lock chan struct{}
	out  Output
	open bool // a transaction has begun
	// abortCause is why the records read since the last commit must be read again.
	abortCause error
	state      *state
	progress   progress
}

func runExactlyOnce(ctx, work context.Context, conn rillog.Conn, cfg Config, process step) (err error) {
	e := &exactlyOnce{conn: conn, cfg: cfg, process: process, lock: make(chan struct{}, 1)}
	e.state, e.progress = newState(conn, cfg), progress{cfg: cfg, inputs: map[rillog.TopicPartition]*inputProgress{}}
	e.out = Output{ctx: work, flush: e.flush, deadLetters: newDeadLetters(conn, cfg)}
	if id := &e.cfg.Producer.TransactionalID; *id == "" {
		instance := cfg.Consumer.InstanceID
		if e.ownID = instance == ""; e.ownID {
			instance = rand.Text()
		}
		*id = cfg.Group + "-" + instance
	}
	if e.out.producer, err = producer.New(conn, e.cfg.Producer); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSoon(work, e.out.producer.Close)) }()
	reading := cfg.Consumer
	reading.Commit, reading.OnRevoke = consumer.CommitManual, e.commitBefore(reading.OnRevoke)
	if len(cfg.Stores) > 0 {
		reading.OnAssign = e.commitBefore(reading.OnAssign)
	}
	if e.consumer, err = consumer.New(conn, reading); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSoon(work, e.consumer.Close)) }()
	defer e.discardRound()
	return unlessStopped(ctx, e.run(ctx, work))
}

func (e *exactlyOnce) run(ctx, work context.Context) error {
	// This aborts what an earlier instance with the id left open, which would hold up the group's offsets.
	e.abortCause = e.out.producer.Transact(ctx, func(context.Context) error { return nil })
	for failures := 0; ctx.Err() == nil; {
		// After a failure one record goes alone, so that even one that outlasts a transaction gets through.
		if err := e.read(ctx, failures > 0); err != nil {
			return err
		}
		committed, err := e.endRound(ctx, work)
		if err != nil {
			return err
		}
		if failures++; committed {
			failures = 0
		}
		chans.Sleep(ctx, client.Poll(failures))
	}
	return nil
}

func (e *exactlyOnce) endRound(ctx, work context.Context) (committed bool, err error) {
	e.lock <- struct{}{}
	defer func() { <-e.lock }() // also if OnCommit panics
	e.commit(work)
	committed = e.abortCause == nil
	return committed, e.recover(ctx)
}

// read returns when a commit is due, or the round must abort. Its error stops the stream.
func (e *exactlyOnce) read(ctx context.Context, single bool) error {
	if e.mustAbort() {
		return nil
	}
	round, end := context.WithCancel(ctx)
	defer end()
	var due *time.Timer
	var rec consumer.Record
	var err error
	for rec, err = range e.consumer.Records(round) {
		if err != nil {
			break
		}
		if !e.open && e.abortCause == nil {
			e.abortCause = e.begin(ctx)
			e.open = e.abortCause == nil
		}
		if e.abortCause != nil {
			return nil
		}
		if single {
			end()
		} else if due == nil {
			due = time.AfterFunc(e.cfg.CommitInterval, end)
			defer due.Stop()
		}
		e.abortCause = errUnfinished // until it returns, in case it panics
		if err := e.handOver(ctx, &rec); err != nil {
			return errors.Join(err, e.out.err) // which may be why the function failed
		}
		if e.abortCause, e.out.err = e.out.err, nil; e.abortCause != nil {
			return nil
		}
	}
	return unlessStopped(round, err)
}

func (e *exactlyOnce) begin(ctx context.Context) error {
	if e.state.stale {
		if err := e.state.restore(ctx, e.out.producer, e.consumer.Assignment()); err != nil {
			return err
		}
		e.progress.current = nil // so that handOver looks the stores up again
	}
	return e.out.producer.Begin(ctx)
}

func (e *exactlyOnce) handOver(ctx context.Context, rec *consumer.Record) error {
	if input := (rillog.TopicPartition{Topic: rec.Topic, Partition: rec.Partition}); e.progress.switchTo(input) {
		e.out.stores = e.state.byInput[input]
	}
	if err := e.progress.advance(ctx, rec.Offset); err != nil {
		return err
	}
	return e.process(ctx, rec, &e.out)
}

// flush leaves a lost output to the transaction, which refuses all that follows it.
func (e *exactlyOnce) flush(ctx context.Context) error {
	_ = e.out.producer.Flush(ctx)
	return ctx.Err()
}

var errUnfinished = errors.New("the function did not finish a record")

func (e *exactlyOnce) mustAbort() bool {
	e.lock <- struct{}{}
	defer func() { <-e.lock }()
	return e.abortCause != nil
}

// commit leaves any failure in abortCause.
func (e *exactlyOnce) commit(ctx context.Context) {
	if !e.open {
		return
	}
	e.open = false
	p := e.out.producer
	if e.abortCause == nil {
		e.abortCause = p.AddOffsets(ctx, e.consumer)
	}
	// This comes second, so that an instance that has lost its partitions leaves their changelogs alone.
	if e.abortCause == nil {
		e.abortCause = e.state.write(ctx, p)
	}
	if e.abortCause == nil {
		e.abortCause = p.Commit(ctx)
	} else {
		_ = p.Abort(ctx) // it can fail only to wait, and the next Begin waits again
	}
	if e.abortCause == nil {
		e.state.commit()
	} else {
		e.state.rollBack()
	}
	e.progress.endTransaction(e.abortCause == nil)
}

// commitBefore commits before partitions go, and before the stores of new ones are
// restored. Nothing is needed for partitions that are lost: the consumer then refuses to add its offsets.
func (e *exactlyOnce) commitBefore(then consumer.Callback) consumer.Callback {
	return func(ctx context.Context, partitions []consumer.TopicPartition) error {
		e.lock <- struct{}{}
		e.commit(ctx)
		e.state.markStale()
		<-e.lock
		if then == nil {
			return nil
		}
		return then(ctx, partitions)
	}
}

// discardRound keeps Close from committing a round that was cut short.
func (e *exactlyOnce) discardRound() {
	e.lock <- struct{}{}
	defer func() { <-e.lock }()
	e.abortCause = errUnfinished
}

// recover goes back to the last commit after a round that failed. That may be the
// round's own, if its outcome was unknown: the group's offsets tell.
func (e *exactlyOnce) recover(ctx context.Context) error {
	for e.abortCause != nil {
		cause := e.abortCause
		fenced := errors.Is(cause, rillog.ErrProducerFenced)
		if fenced && !e.ownID || !retriable(cause) {
			return cause
		}
		select {
		case <-ctx.Done():
			return nil // a clean stop: abortCause stays set, so the round is not committed
		default:
		}
		e.cfg.Consumer.Logger.Warn("stream goes back to its last commit", "group", e.cfg.Group, "cause", cause)
		if fenced {
			fresh, err := producer.New(e.conn, e.cfg.Producer)
			if err != nil {
				return err
			}
			_ = closeSoon(ctx, e.out.producer.Close) // it holds nothing
			e.out.producer = fresh
		}
		e.abortCause = e.consumer.Rewind(ctx)
	}
	return nil
}

// retriable reports whether another attempt at the same records may succeed.
func retriable(err error) bool {
	is := func(kind error) bool { return errors.Is(err, kind) }
	return !is(rillog.ErrClosed) && slices.ContainsFunc([]error{
		rillog.ErrRebalanced, rillog.ErrOutcomeUnknown, rillog.ErrTimeout, rillog.ErrBufferFull, rillog.ErrProducerFenced,
		rillog.ErrInvalidProducerEpoch, rillog.ErrInvalidProducerIDMapping, rillog.ErrInvalidTransactionState, rillog.ErrTxnAbortable,
		rillog.ErrOutOfOrderSequence, rillog.ErrUnknownProducerID, errLetterRefused, errRestoreInterrupted,
	}, is)
}
