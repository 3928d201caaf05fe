// Package queue is a durable job queue, on a broker in this process, on a
// cluster or on Apache Kafka.
//
//	q, err := queue.Open[Email](ctx, conn, "emails", queue.Config{})
//	defer q.Close(ctx)
//
//	id, err := q.Enqueue(ctx, Email{To: "ada@example.com"}, queue.After(time.Minute))
//
//	err = q.Work(ctx, queue.WorkConfig{Workers: 32}, func(ctx context.Context, job queue.Job[Email]) error {
//		return send(ctx, job.Args)
//	})
//
// Every job ends acknowledged or among the dead letters. It may run more than
// once, so a handler must be safe to repeat: see docs/queue.md for when.
package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/producer"
)

// Config configures a Queue. Every field may be left zero.
type Config struct {
	// Partitions (num.partitions) is the most processes that can work at once.
	// It applies only when the queue is created. The default is 4.
	Partitions int
	// ReplicationFactor (default.replication.factor) applies only when the queue
	// is created. The default is the broker's.
	ReplicationFactor int
	// Logger hears of failed jobs, and of failures that are being retried. The
	// default discards them.
	Logger *slog.Logger
	// Clock gives the time of day, by which jobs come due. It is for tests. The
	// default is time.Now.
	Clock func() time.Time
}

// Queue holds jobs whose arguments are a T. They are stored as JSON, except
// that a []byte is stored as it is. It is safe for concurrent use.
type Queue[T any] struct {
	*Admin
	logger   *slog.Logger
	producer *producer.Producer

	// mu orders the start of a Work with Close.
	mu      sync.Mutex
	life    context.Context
	end     context.CancelFunc
	working int
	rested  chan struct{} // closed once life has ended and no Work is left
}

// Open opens the queue of that name, and creates its topics if they are missing.
func Open[T any](ctx context.Context, conn rillog.Conn, name string, cfg Config) (*Queue[T], error) {
	q := &Queue[T]{
		Admin: NewAdmin(conn, name), rested: make(chan struct{}),
		logger: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("queue", name),
	}
	q.wall = clock.Of(cfg.Clock)
	err := q.check()
	if err == nil {
		err = ensureTopics(ctx, conn, q.names, cfg)
	}
	if err == nil {
		q.producer, err = newProducer(conn)
	}
	if err != nil {
		return nil, fmt.Errorf("open queue %q: %w", name, err)
	}
	q.life, q.end = context.WithCancel(context.Background())
	return q, nil
}

// Close stops every Work as the end of its context would, waits for them, and
// then refuses new jobs. Close the queue before its Conn.
//
// A ctx that was cancelled before the call gives it 5 seconds. A deadline still holds.
func (q *Queue[T]) Close(ctx context.Context) error {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	q.mu.Lock()
	if q.life.Err() == nil && q.working == 0 {
		close(q.rested)
	}
	q.end()
	busy := q.working > 0
	q.mu.Unlock()

	var err error
	if busy {
		err = chans.Await(ctx, q.rested)
	}
	if err = errors.Join(err, q.producer.Close(ctx)); err != nil {
		return fmt.Errorf("close queue %q: %w", q.name, err)
	}
	return nil
}

// enter counts a Work in, until leave.
func (q *Queue[T]) enter() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.life.Err() != nil {
		return rillog.ErrClosed
	}
	q.working++
	return nil
}

func (q *Queue[T]) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.working--; q.working == 0 && q.life.Err() != nil {
		close(q.rested)
	}
}

func encode[T any](args T) ([]byte, error) {
	if raw, ok := any(&args).(*[]byte); ok {
		return *raw, nil
	}
	return json.Marshal(args)
}

// decode shares no memory with data, which a retry needs unchanged.
func decode[T any](data []byte, args *T) error {
	if raw, ok := any(args).(*[]byte); ok {
		*raw = append(data[:0:0], data...)
		return nil
	}
	return json.Unmarshal(data, args)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", rillog.ErrInvalidConfig, fmt.Sprintf(format, args...))
}
