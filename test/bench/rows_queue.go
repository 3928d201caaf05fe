package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer/queue"
)

const queueWorkers = 64

// jobQueue is Rillog's queue or a peer's. Its send enqueues.
type jobQueue interface {
	store
	// work runs handle on queueWorkers workers until ctx ends, and returns once every acknowledgement is stored.
	work(ctx context.Context, handle func(value []byte)) error
}

func (b *bench) queueRate(ctx context.Context) (rows []row, err error) {
	const title = "Durable enqueue and work, 64 workers"
	for _, size := range b.sizes {
		ours, theirs := b.queueSide(specOf(kindRillog, size, 4)), b.queueSide(specOf(kindJetStream, size, 1))
		if err := b.interleave(ctx, title, ours, theirs); err != nil {
			return rows, err
		}
		rows = append(rows, row{
			title: title, peer: "JetStream work queue with sync", unit: unitRate, size: size,
			ours: ours.figures, theirs: theirs.figures, floor: atLeast(10, 10), goal: atLeast(20, 20),
		})
	}
	return rows, nil
}

// queueSide has 64 senders enqueue beside the workers. The clock runs until the last job is acknowledged.
func (b *bench) queueSide(s spec) *side {
	return &side{spec: s, run: func(ctx context.Context) (figure float64, err error) {
		err = b.withQueue(ctx, s, func(q jobQueue) error {
			sent := newTally(s.Size)
			c := startWorkers(ctx, q, sent, nil)
			defer c.stop()
			if _, err := waitingSenders(64)(ctx, q, sent, b.duration/warmUpShare); err != nil {
				return err
			}
			if err := c.catchUp(); err != nil {
				return err
			}
			before, run := sent.count.Load(), countdown{start: time.Now()}
			if _, err := waitingSenders(64)(ctx, q, sent, b.duration); err != nil {
				return err
			}
			err := c.finish()
			figure = run.rate(sent.count.Load() - before)
			return err
		})
		return figure, err
	}}
}

func (b *bench) withQueue(ctx context.Context, s spec, f func(jobQueue) error) error {
	return b.inNewDir(s, func(s spec) error {
		open := openRillogQueue
		if s.Kind == kindJetStream {
			open = openJetStreamQueue
		}
		q, err := open(ctx, s)
		if err != nil {
			return err
		}
		return errors.Join(f(q), q.close(context.WithoutCancel(ctx)))
	})
}

// workerPool works a queue, and sums up the jobs that ran.
type workerPool struct {
	sent       *tally
	count, sum atomic.Uint64
	cancel     context.CancelFunc
	ended      chan struct{}
	err        error
}

// startWorkers holds each job until gate is closed, if there is one.
func startWorkers(ctx context.Context, q jobQueue, sent *tally, gate <-chan struct{}) *workerPool {
	c := &workerPool{sent: sent, ended: make(chan struct{})}
	ctx, c.cancel = context.WithCancel(ctx)
	go func() {
		defer close(c.ended)
		c.err = q.work(ctx, func(value []byte) {
			if gate != nil {
				<-gate
			}
			if len(value) == len(sent.pattern) && slices.Equal(value[stampBytes:], sent.pattern[stampBytes:]) {
				c.sum.Add(scramble(stampOf(value)))
			}
			c.count.Add(1)
		})
	}()
	return c
}

func (c *workerPool) stop() {
	c.cancel()
	<-c.ended
}

func (c *workerPool) catchUp() error {
	for deadline := time.Now().Add(waitTimeout); c.count.Load() < c.sent.count.Load(); {
		select {
		case <-c.ended:
			return errors.Join(errors.New("the workers stopped early"), c.err)
		case now := <-time.After(time.Millisecond):
			if now.After(deadline) {
				return fmt.Errorf("only %d of %d jobs ran", c.count.Load(), c.sent.count.Load())
			}
		}
	}
	return nil
}

// finish wants each job to have run once, byte for byte.
func (c *workerPool) finish() error {
	if err := c.catchUp(); err != nil {
		return err
	}
	if c.stop(); c.count.Load() != c.sent.count.Load() || c.sum.Load() != c.sent.sum.Load() {
		return fmt.Errorf("the %d jobs that ran are not the %d enqueued", c.count.Load(), c.sent.count.Load())
	}
	return c.err
}

// queueHeap charges the jobs with all that the process gains once the queue is
// open: in the embedded broker, the producer, and workers that are all busy.
func (b *bench) queueHeap(ctx context.Context) (rows []row, err error) {
	s := specOf(kindRillog, slices.Min(b.sizes), 4)
	for _, delay := range []time.Duration{0, 30 * 24 * time.Hour} {
		title := fmt.Sprintf("Heap added by %d waiting jobs", b.jobs)
		if delay > 0 {
			title = fmt.Sprintf("Heap added by %d jobs due next month", b.jobs)
		}
		if err := b.withQueue(ctx, s, func(q jobQueue) error {
			added, err := b.heapOfJobs(ctx, q.(*rillogQueue), s.Size, delay)
			rows = append(rows, row{title: title, unit: "MiB", size: s.Size, ours: []float64{added / (1 << 20)}, floor: atMost(64)})
			return err
		}); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (b *bench) heapOfJobs(ctx context.Context, q *rillogQueue, size int, delay time.Duration) (float64, error) {
	before, sent, gate := liveBytes(), newTally(size), make(chan struct{})
	c := startWorkers(ctx, q, sent, gate)
	defer c.stop()
	p := sent.generator()
	err := q.fill(ctx, p.upTo(b.jobs), delay)
	time.Sleep(b.duration / 3) // for the workers to read as far ahead as they will
	added := liveBytes() - before
	stats, statsErr := q.Stats(ctx)
	close(gate)
	if err = errors.Join(err, statsErr); err != nil {
		return 0, err
	}
	if held := stats.Waiting + stats.Running + stats.Delayed; held != int64(b.jobs) {
		return 0, fmt.Errorf("the queue holds %d of %d jobs", held, b.jobs)
	}
	if delay == 0 {
		p.commit()
	}
	return added, c.finish()
}

// rillogQueue has every setting at its default but the workers.
type rillogQueue struct {
	store // only for what a queue is never asked
	*queue.Queue[[]byte]
	broker *broker.Broker
}

func openRillogQueue(ctx context.Context, s spec) (jobQueue, error) {
	b, err := broker.Open(ctx, broker.Config{Dir: s.Dir})
	if err != nil {
		return nil, err
	}
	q, err := queue.Open[[]byte](ctx, b, topic, queue.Config{Partitions: s.Partitions})
	if err != nil {
		return nil, errors.Join(err, b.Close(ctx))
	}
	return &rillogQueue{Queue: q, broker: b}, nil
}

func (r *rillogQueue) send(ctx context.Context, value []byte) error {
	_, err := r.Enqueue(ctx, value)
	return err
}

func (r *rillogQueue) fill(ctx context.Context, next source, delay time.Duration) error {
	options := []queue.Option{queue.After(delay)}
	for value := next(); value != nil; {
		var items []queue.Item[[]byte]
		for ; value != nil && len(items) < 10_000; value = next() {
			items = append(items, queue.Item[[]byte]{Args: slices.Clone(value), Options: options})
		}
		if _, err := r.EnqueueMany(ctx, items); err != nil {
			return err
		}
	}
	return nil
}

func (r *rillogQueue) work(ctx context.Context, handle func([]byte)) error {
	return r.Work(ctx, queue.WorkConfig{Workers: queueWorkers}, func(_ context.Context, job queue.Job[[]byte]) error {
		handle(job.Args)
		return nil
	})
}

func (r *rillogQueue) close(ctx context.Context) error {
	return errors.Join(r.Close(ctx), r.broker.Close(ctx))
}

// jetStreamQueue is a stream with work-queue retention and a durable consumer.
// Its workers do not wait for their acknowledgements, which is its fastest way.
type jetStreamQueue struct {
	*jetStreamStore
	stream   jetstream.Stream
	consumer jetstream.Consumer
}

func openJetStreamQueue(ctx context.Context, s spec) (jobQueue, error) {
	s.Exists = true
	st, err := openJetStream(ctx, s)
	if err != nil {
		return nil, err
	}
	j := &jetStreamQueue{jetStreamStore: st.(*jetStreamStore)}
	j.stream, err = j.js.CreateStream(ctx, jetstream.StreamConfig{Name: j.streams[0], Storage: jetstream.FileStorage, Retention: jetstream.WorkQueuePolicy})
	if err == nil {
		j.consumer, err = j.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: "workers", AckPolicy: jetstream.AckExplicitPolicy, AckWait: waitTimeout, MaxAckPending: pullMessages,
		})
	}
	if err != nil {
		return nil, errors.Join(err, j.close(ctx))
	}
	return j, nil
}

func (j *jetStreamQueue) work(ctx context.Context, handle func([]byte)) error {
	messages := make(chan jetstream.Msg, pullMessages)
	consuming, err := j.consumer.Consume(func(msg jetstream.Msg) { messages <- msg }, jetstream.PullMaxMessages(pullMessages))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	var workers errgroup.Group
	for range queueWorkers {
		workers.Go(func() (err error) {
			for err == nil {
				select {
				case msg := <-messages:
					handle(msg.Data())
					err = msg.Ack()
				case <-ctx.Done():
					return nil
				}
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), waitTimeout)
	defer cancel()
	for ; ; time.Sleep(time.Millisecond) {
		if info, err := j.consumer.Info(ctx); err != nil || info.NumAckPending == 0 {
			return err
		}
	}
}
