// Package stream reads topics, passes each record to one function, and writes
// what that emits to any topics. By default each input takes effect exactly once,
// through any crash. To scale, run more instances with the same Group.
package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

// Func turns one input into any number of outputs. It is called for one record
// at a time, in order within each partition. An error stops the stream.
//
// After a crash or an abort it is called again for the same input, so whatever
// it does besides emitting and changing a [Store] happens at least once.
type Func[K, V any] func(ctx context.Context, in consumer.TypedRecord[K, V], out *Output) error

// stopTime is what a stream whose context has ended has left to commit and leave its group.
const stopTime = 10 * time.Second

// Run processes records until ctx ends. It then commits what is finished,
// leaves the group and returns nil. Otherwise it returns what stopped it, and
// the next run goes on from the last commit.
func Run[K, V any](ctx context.Context, conn rillog.Conn, cfg Config, key consumer.Deserializer[K], value consumer.Deserializer[V], fn Func[K, V]) error {
	cfg, err := cfg.resolve()
	if err == nil && (key == nil || value == nil || fn == nil) {
		err = invalid("the deserializers and the function must not be nil")
	}
	if err == nil {
		err = run(ctx, conn, cfg, decoding(cfg.OnUndecodable, consumer.NewTyped(nil, key, value), fn))
	}
	if err != nil {
		return fmt.Errorf("stream %q: %w", cfg.Group, err)
	}
	return nil
}

// step processes one record.
type step func(ctx context.Context, rec *consumer.Record, out *Output) error

func decoding[K, V any](policy Policy, typed *consumer.Typed[K, V], fn Func[K, V]) step {
	return func(ctx context.Context, rec *consumer.Record, out *Output) error {
		in, err := typed.Deserialize(*rec)
		if err != nil {
			return policy(ctx, *rec, err, out)
		}
		if err := fn(ctx, in, out); err != nil {
			return fmt.Errorf("topic %q, partition %d, offset %d: %w", rec.Topic, rec.Partition, rec.Offset, err)
		}
		return nil
	}
}

func run(ctx context.Context, conn rillog.Conn, cfg Config, process step) error {
	// Writes and commits outlive ctx, so that stopping wastes no finished work.
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		timer := time.NewTimer(stopTime)
		defer timer.Stop()
		select {
		case <-timer.C:
			cancel()
		case <-work.Done():
		}
	})()
	if cfg.Guarantee == AtLeastOnce {
		return runAtLeastOnce(ctx, work, conn, cfg, process)
	}
	return runExactlyOnce(ctx, work, conn, cfg, process)
}

// runAtLeastOnce leaves commits to the consumer, which flushes the outputs before each.
func runAtLeastOnce(ctx, work context.Context, conn rillog.Conn, cfg Config, process step) (err error) {
	p, err := producer.New(conn, cfg.Producer)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSoon(work, p.Close)) }()
	out := &Output{ctx: work, producer: p, flush: stickyFlush(p.Flush), deadLetters: newDeadLetters(conn, cfg)}
	cfg.Consumer.AutoCommitInterval, cfg.Consumer.Flush = cfg.CommitInterval, out.flush
	c, err := consumer.New(conn, cfg.Consumer)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSoon(work, c.Close)) }()

	var rec consumer.Record
	for rec, err = range c.Records(ctx) {
		if err == nil {
			err = process(ctx, &rec, out)
		}
		if err != nil || out.err != nil {
			break
		}
	}
	return errors.Join(unlessStopped(ctx, err), out.err)
}

// stickyFlush returns a lost output's error to every later caller. A producer reports it only once.
func stickyFlush(flush func(context.Context) error) func(context.Context) error {
	var lost error
	lock := make(chan struct{}, 1)
	return func(ctx context.Context) error {
		select {
		case lock <- struct{}{}:
			defer func() { <-lock }()
		case <-ctx.Done():
			return ctx.Err()
		}
		if lost != nil {
			return lost
		}
		err := flush(ctx)
		lost = unlessStopped(ctx, err)
		return err
	}
}

func closeSoon(ctx context.Context, closeIt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, stopTime)
	defer cancel()
	return closeIt(ctx)
}

// unlessStopped drops the error that the end of ctx causes.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}
