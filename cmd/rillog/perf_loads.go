package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/producer"
)

const (
	// bulkSampling is how many records share one timed one, since timing each would slow the test.
	bulkSampling = 61
	// readBackTimeout is how long a record that was acknowledged may take to come back.
	readBackTimeout = 30 * time.Second
)

type perfTest struct {
	name string
	run  func(*perfRun, context.Context) (perfResult, error)
}

// perfTests starts with the one whose consumer must first read all that is in the topic.
func perfTests() []perfTest {
	return []perfTest{
		{"end-to-end", (*perfRun).endToEnd},
		{"single", func(r *perfRun, ctx context.Context) (perfResult, error) { return r.waiting(ctx, 1) }},
		{"senders", func(r *perfRun, ctx context.Context) (perfResult, error) { return r.waiting(ctx, r.senders) }},
		{"bulk", (*perfRun).bulk},
	}
}

func perfTestNames() (names []string) {
	for _, test := range perfTests() {
		names = append(names, test.name)
	}
	return names
}

// perfLimits bounds each test.
type perfLimits struct {
	duration      time.Duration
	records       int64
	size, senders int
	// throughput is in records a second, or -1.
	throughput int64
}

// perfRun puts loads on one topic, one at a time.
type perfRun struct {
	perfLimits
	conn     rillog.Conn
	topic    string
	producer *producer.Producer
	reading  consumer.Config
	values   perfValues
	// sent is how many records were acknowledged. Their sequence numbers count up from 0.
	sent int64
}

// testProgress is the state that the senders of one test share.
type testProgress struct {
	*perfRun
	start     time.Time
	limit     int64
	claimed   atomic.Int64
	over      atomic.Bool
	latencies histogram
	// fail ends the context that the senders use.
	fail context.CancelCauseFunc
}

// timed runs a test's senders, which must send every record that they claim.
func (r *perfRun) timed(ctx context.Context, senders int, send func(context.Context, *testProgress) error) (perfResult, error) {
	l := &testProgress{perfRun: r, start: time.Now(), limit: r.records}
	if r.throughput > 0 {
		l.limit = int64(min(float64(l.limit), math.Ceil(float64(r.throughput)*r.duration.Seconds())))
	}
	ctx, l.fail = context.WithCancelCause(ctx)
	defer l.fail(nil)
	defer context.AfterFunc(ctx, func() { l.over.Store(true) })()
	defer time.AfterFunc(r.duration, func() { l.over.Store(true) }).Stop()
	var running sync.WaitGroup
	for range senders {
		running.Go(func() {
			if err := send(ctx, l); err != nil {
				l.fail(err)
			}
		})
	}
	if running.Wait(); ctx.Err() != nil {
		return perfResult{}, context.Cause(ctx)
	}
	records, took := min(l.claimed.Load(), l.limit), time.Since(l.start)
	r.sent += records
	// The last record of a paced test has its share of the time too.
	result := r.result(records, max(took, l.dueAfter(records)))
	result.Latency = l.latencies.percentiles()
	return result, nil
}

func (r *perfRun) result(records int64, took time.Duration) perfResult {
	seconds := max(took, time.Microsecond).Seconds()
	rate := float64(records) / seconds
	return perfResult{Records: records, Seconds: seconds, RecordsPerSecond: rate, MBPerSecond: rate * float64(r.size) / 1e6}
}

// claim gives the number of the test's next record. There is always a first.
func (l *testProgress) claim() (n int64, ok bool) {
	if l.over.Load() && l.claimed.Load() > 0 {
		return 0, false
	}
	n = l.claimed.Add(1) - 1
	return n, n < l.limit
}

func (l *testProgress) dueAfter(n int64) time.Duration {
	return time.Duration(float64(n) / float64(l.throughput) * float64(time.Second))
}

// begin waits for a record's turn, and returns the time that its latency counts
// from. A late one counts from when it was due, so a stall shows in all that it delays.
func (l *testProgress) begin(ctx context.Context, n int64) time.Time {
	if l.throughput > 0 {
		due := l.start.Add(l.dueAfter(n))
		wait := time.Until(due)
		if wait <= 0 {
			return due
		}
		chans.Sleep(ctx, wait)
	}
	return time.Now()
}

// record writes its value into buf.
func (r *perfRun) record(buf []byte, n int64) rillog.Record {
	return rillog.Record{Topic: r.topic, Value: r.values.fill(buf, r.sent+n)}
}

// warmUp keeps connecting, and the first write to each partition, out of the figures.
func (r *perfRun) warmUp(ctx context.Context, partitions int) error {
	buf := make([]byte, r.size)
	for p := range partitions {
		record := r.record(buf, int64(p))
		record.Route = rillog.ToPartition(int32(p))
		if err := r.producer.SendAsync(ctx, record, nil); err != nil {
			return err
		}
	}
	r.sent += int64(partitions)
	return r.producer.Flush(ctx)
}

func (r *perfRun) waiting(ctx context.Context, senders int) (perfResult, error) {
	return r.timed(ctx, senders, func(ctx context.Context, l *testProgress) error {
		buf := make([]byte, r.size)
		for n, ok := l.claim(); ok; n, ok = l.claim() {
			began := l.begin(ctx, n)
			if _, err := r.producer.Send(ctx, r.record(buf, n)); err != nil {
				return err
			}
			l.latencies.add(time.Since(began))
		}
		return nil
	})
}

func (l *testProgress) failOnError(_ rillog.Position, err error) {
	if err != nil {
		l.fail(err)
	}
}

func (r *perfRun) bulk(ctx context.Context) (perfResult, error) {
	return r.timed(ctx, 1, func(ctx context.Context, l *testProgress) error {
		buf, untimed := make([]byte, r.size), l.failOnError
		for n, ok := l.claim(); ok; n, ok = l.claim() {
			done := untimed
			if r.throughput > 0 || n%bulkSampling == 0 {
				began := l.begin(ctx, n)
				done = func(pos rillog.Position, err error) {
					l.latencies.add(time.Since(began))
					l.failOnError(pos, err)
				}
			}
			if err := r.producer.SendAsync(ctx, r.record(buf, n), done); err != nil {
				return err
			}
		}
		return r.producer.Flush(ctx)
	})
}

// endToEnd times one record after another, from its send until a consumer has it.
func (r *perfRun) endToEnd(ctx context.Context) (result perfResult, err error) {
	err = r.withReader(ctx, func(reader *perfReader) error {
		if err := reader.await(ctx, r.sent); err != nil {
			return err
		}
		result, err = r.timed(ctx, 1, func(ctx context.Context, l *testProgress) error {
			buf := make([]byte, r.size)
			for n, ok := l.claim(); ok; n, ok = l.claim() {
				began := l.begin(ctx, n)
				if err := r.producer.SendAsync(ctx, r.record(buf, n), l.failOnError); err != nil {
					return err
				}
				if err := reader.await(ctx, r.sent+n+1); err != nil {
					return err
				}
				l.latencies.add(time.Since(began))
			}
			return r.producer.Flush(ctx)
		})
		return err
	})
	return result, err
}

// consume reads the whole topic, and so checks every test.
func (r *perfRun) consume(ctx context.Context) (result perfResult, err error) {
	err = r.withReader(ctx, func(reader *perfReader) error {
		start := time.Now()
		err := reader.await(ctx, r.sent)
		result = r.result(reader.read, time.Since(start))
		return err
	})
	return result, err
}

// perfReader reads the topic from its start.
type perfReader struct {
	consumer *consumer.Consumer
	receivedSet
}

func (r *perfRun) withReader(ctx context.Context, work func(*perfReader) error) error {
	c, err := consumer.New(r.conn, r.reading)
	if err != nil {
		return err
	}
	return errors.Join(work(&perfReader{consumer: c, receivedSet: receivedSet{values: r.values}}), shut(ctx, c))
}

// await reads until it has seen every sequence number below sent.
func (p *perfReader) await(ctx context.Context, sent int64) error {
	for p.distinct < sent {
		before := p.distinct
		err := p.readFor(ctx, readBackTimeout, sent)
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			if p.distinct == before {
				return fmt.Errorf("%d of %s did not come back within %v", sent-p.distinct, count(sent, "record"), readBackTimeout)
			}
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (p *perfReader) readFor(ctx context.Context, limit time.Duration, sent int64) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for record, err := range p.consumer.Records(ctx) {
		if err != nil {
			return err
		}
		if !p.accept(record.Value, sent) {
			return fmt.Errorf("the record at offset %d of partition %d is not one that was sent", record.Offset, record.Partition)
		}
		if p.distinct == sent {
			return nil
		}
	}
	return ctx.Err()
}
