// Package queue is a durable job queue, on a broker in this process or on a cluster.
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
// Every job ends acknowledged, cancelled or among the dead letters. It may run more than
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
)

// Config configures a Queue. Every field may be left zero.
type Config struct {
	// Partitions (num.partitions) sizes the inbox, through which Kafka's clients enqueue.
	// It applies only when the queue is created. The default is 4.
	Partitions int
	// ReplicationFactor (default.replication.factor) applies only when the queue
	// is created. The default is the broker's.
	ReplicationFactor int
	// Logger hears of failed jobs, and of failures that are being retried. The
	// default discards them, but for a wait that stops all work, which goes to the Conn's.
	Logger *slog.Logger
	// Clock gives the time of day, by which jobs come due. It is for tests: the whole
	// queue goes by it while this Queue is in use. The default is the broker's clock.
	Clock func() time.Time
	// Middleware wraps what this Queue enqueues and runs. The first is the outermost.
	Middleware []Middleware
}

// Queue holds jobs whose arguments are a T. They are stored as JSON, except
// that a []byte is stored as it is. It is safe for concurrent use.
type Queue[T any] struct {
	*Admin
	*handle
	kind string
}

// handle is what the views of one Open share.
type handle struct {
	logger *slog.Logger
	// stalls is for what must not go unsaid.
	stalls *slog.Logger
	sender *sender
	// middleware is nil without any.
	middleware *middleware
	// scratch spares each Enqueue the largest of its allocations.
	scratch sync.Pool

	// mu orders the start of a Work with Close.
	mu      sync.Mutex
	life    context.Context
	end     context.CancelFunc
	working int
	rested  chan struct{} // closed once life has ended and no Work is left
}

// Open opens the queue of that name, and creates it if it is missing.
func Open[T any](ctx context.Context, conn rillog.Conn, name string, cfg Config) (*Queue[T], error) {
	a := &Admin{conn: conn, name: name, clock: cfg.Clock}
	err := a.check()
	if err == nil {
		a.shared = a.newCaller()
		if err = a.shared.create(ctx, cfg); err != nil {
			a.shared.client.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open queue %q: %w", name, err)
	}
	h := &handle{
		logger: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("queue", name),
		stalls: cmp.Or(cfg.Logger, conn.Dialer().Logger()).With("queue", name),
		sender: newSender(a.shared), rested: make(chan struct{}), middleware: newMiddleware(cfg.Middleware),
	}
	h.life, h.end = context.WithCancel(context.Background())
	return &Queue[T]{Admin: a, handle: h}, nil
}

// Close stops every Work as the end of its context would, waits for them, and
// then refuses new jobs. Close the queue before its Conn.
//
// With a ctx that was cancelled before the call, handlers still get their whole Grace. A deadline still holds.
func (q *Queue[T]) Close(ctx context.Context) error {
	q.mu.Lock()
	if q.life.Err() == nil && q.working == 0 {
		close(q.rested)
	}
	q.end()
	q.mu.Unlock()

	// Work bounds its own end.
	patient := ctx
	if errors.Is(ctx.Err(), context.Canceled) {
		patient = context.WithoutCancel(ctx)
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			patient, cancel = context.WithDeadline(patient, deadline)
			defer cancel()
		}
	}
	err := errors.Join(chans.Await(patient, q.rested), q.sender.close(ctx))
	if q.shared.close(); err != nil {
		return fmt.Errorf("close queue %q: %w", q.name, err)
	}
	return nil
}

// enter counts a Work in, until leave.
func (h *handle) enter() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		return rillog.ErrClosed
	}
	h.working++
	return nil
}

func (h *handle) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.working--; h.working == 0 && h.life.Err() != nil {
		close(h.rested)
	}
}

func encode[T any](args T) ([]byte, error) {
	if raw, ok := any(&args).(*[]byte); ok {
		return *raw, nil
	}
	return json.Marshal(args)
}

// decode gives data away, if the arguments are raw.
func decode[T any](data []byte, args *T) error {
	if raw, ok := any(args).(*[]byte); ok {
		*raw = data
		return nil
	}
	return json.Unmarshal(data, args)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", rillog.ErrInvalidConfig, fmt.Sprintf(format, args...))
}
