package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
)

// readerStore is a store of events in the rows that time its readers.
type readerStore interface {
	bulkStore
	follow(ctx context.Context, group string, visit func([]byte)) (stop func(sent uint64) error, err error)
	// getter returns a function that reads the value at an offset of the first partition.
	getter(ctx context.Context) (func(offset uint64) ([]byte, error), error)
	// commitEach stores the reader's place after each value, until more returns false. The store must not run out.
	commitEach(ctx context.Context, more func() bool) error
}

// storedEvents is how many events the readers find.
func (b *bench) storedEvents(most uint64) uint64 {
	return min(most, recordsIn(b.storedMB, eventMeanBytes))
}

// afterFilling is a load that first writes events in bulk.
func afterFilling(events uint64, l func(context.Context, readerStore) (float64, error)) load {
	return func(ctx context.Context, st store, sent *tally) (float64, error) {
		p := sent.generator()
		defer p.commit()
		if err := st.(bulkStore).sendAll(ctx, p.upTo(events)); err != nil {
			return 0, err
		}
		return l(ctx, st.(readerStore))
	}
}

func (b *bench) lookups(ctx context.Context) ([]row, error) {
	events := b.storedEvents(100_000)
	l := afterFilling(events, func(ctx context.Context, st readerStore) (float64, error) {
		get, err := st.getter(ctx)
		if err != nil {
			return 0, err
		}
		var (
			want  []byte
			reads uint64
		)
		run := startCountdown(b.duration)
		for ; reads == 0 || !run.over.Load(); reads++ {
			offset := rand.Uint64N(events)
			value, err := get(offset)
			if want = appendEvent(want[:0], offset); err != nil || !bytes.Equal(value, want) {
				return 0, errors.Join(fmt.Errorf("the record at %d did not come back", offset), err)
			}
		}
		return run.rate(reads), nil
	})
	ours, theirs := eventSpec(kindRillog, plainEvents()), eventSpec(kindJetStream, plainEvents())
	ours.Partitions, theirs.Filling = 1, true
	r := row{title: "One record at a random offset", peer: "JetStream GetMsg", unit: unitRate, goal: atLeast(2, 2)}
	return b.compareEvents(ctx, r, b.fresh(ours, l), b.fresh(theirs, l))
}

func (b *bench) commits(ctx context.Context) ([]row, error) {
	events := b.storedEvents(uint64(20_000*b.duration.Seconds()) + 2)
	l := afterFilling(events, func(ctx context.Context, st readerStore) (rate float64, err error) {
		var (
			run       *countdown
			committed uint64
		)
		err = st.commitEach(ctx, func() bool {
			if run == nil { // the first waited for the reader to start
				run = startCountdown(b.duration)
				return true
			}
			committed++
			rate = run.rate(committed)
			return !run.over.Load() && committed+1 < events
		})
		return rate, err
	})
	r := row{title: "A commit after each record", peer: "JetStream work queue with sync, confirmed acks", unit: unitRate, goal: atLeast(1.5, 1.5)}
	// Only a work queue syncs an acknowledgement before it confirms it. It also drops the record, so nothing is read back.
	s := eventSpec(kindJetStream, plainEvents())
	s.Jobs = plainJobs
	theirs := &side{spec: s, run: func(ctx context.Context) (rate float64, err error) {
		err = b.withQueue(ctx, s, func(q jobQueue) error {
			rate, err = l(ctx, q.(*jetStreamQueue).jetStreamStore, s.tally())
			return err
		})
		return rate, err
	}}
	return b.compareEvents(ctx, r, b.fresh(eventSpec(kindRillog, plainEvents()), l), theirs)
}

func (b *bench) delivery(ctx context.Context) ([]row, error) {
	l := func(ctx context.Context, st store, sent *tally) (latency float64, err error) {
		arrived := make(chan time.Time, 1)
		stop, err := st.(readerStore).follow(ctx, "reader", func([]byte) { arrived <- time.Now() })
		if err != nil {
			return 0, err
		}
		latency, err = b.timeToArrival(ctx, st, sent, arrived, nil)
		return latency, errors.Join(err, stop(sent.count.Load()))
	}
	r := row{title: "From a send to its reader when idle, median", peer: "JetStream with sync", unit: unitLatency, goal: atMost(0.67)}
	return b.compareEvents(ctx, r, b.fresh(eventSpec(kindRillog, plainEvents()), l), b.fresh(eventSpec(kindJetStream, plainEvents()), l))
}

// timeToArrival sends one value at a time, with a pause after each has arrived. The reader closes ended if it stops.
func (b *bench) timeToArrival(ctx context.Context, st store, sent *tally, arrived <-chan time.Time, ended <-chan struct{}) (float64, error) {
	p := sent.generator()
	defer p.commit()
	var latencies []float64
	for run := startCountdown(b.duration); len(latencies) < 2 || !run.over.Load(); time.Sleep(idlePause) {
		value, start := p.next(), time.Now()
		if err := st.send(ctx, value); err != nil {
			return 0, err
		}
		select {
		case at := <-arrived:
			latencies = append(latencies, at.Sub(start).Seconds()*1e6)
		case <-ended:
			return 0, errors.New("the reader stopped early")
		case <-time.After(waitTimeout):
			return 0, errors.New("a value did not arrive")
		}
	}
	return median(latencies[1:]), nil // the first waited for the reader to start
}

func (e *eventStore) getter(ctx context.Context) (func(uint64) ([]byte, error), error) {
	p, err := e.conn.(*broker.Broker).Partition(e.topics[0], 0)
	return func(offset uint64) ([]byte, error) {
		for entry, err := range p.Read(ctx, int64(offset)) {
			return entry.Value, err
		}
		return nil, nil
	}, err
}

func (e *eventStore) commitEach(ctx context.Context, more func() bool) error {
	c, err := consumer.New(e.conn, consumer.Config{Topics: e.topics, Group: "reader", Commit: consumer.CommitManual})
	if err != nil {
		return err
	}
	for _, readErr := range c.Records(ctx) {
		if err = readErr; err == nil {
			err = c.Commit(ctx)
		}
		if err != nil || !more() {
			break
		}
	}
	return errors.Join(err, c.Close(ctx))
}

func (j *jetStreamStore) getter(ctx context.Context) (func(uint64) ([]byte, error), error) {
	stream, err := j.js.Stream(ctx, j.streams[0])
	return func(offset uint64) ([]byte, error) {
		msg, err := stream.GetMsg(ctx, offset+1)
		if err != nil {
			return nil, err
		}
		return msg.Data, nil
	}, err
}

func (j *jetStreamStore) commitEach(ctx context.Context, more func() bool) error {
	q, err := j.queue(ctx)
	if err != nil {
		return err
	}
	messages, err := q.consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err == nil {
			err = msg.DoubleAck(ctx)
		}
		if err != nil || !more() {
			return err
		}
	}
}

// follow uses an ordered consumer, which stores nothing and is the fastest.
func (j *jetStreamStore) follow(ctx context.Context, _ string, visit func([]byte)) (stop func(uint64) error, err error) {
	ordered, err := j.js.OrderedConsumer(ctx, j.streams[0], jetstream.OrderedConsumerConfig{})
	if err != nil {
		return nil, err
	}
	consuming, err := ordered.Consume(func(msg jetstream.Msg) { visit(msg.Data()) })
	return func(uint64) error { consuming.Stop(); return nil }, err
}
