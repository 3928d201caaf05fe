// Package producer writes records to topics, on an embedded broker, a remote
// one or Apache Kafka.
//
// By default a record is acknowledged once it is durable, and is written once
// and in order however often it is retried. Every write ends in one of three
// ways: done (no error), unknown (an error that matches
// [rillog.ErrOutcomeUnknown]) or not done (any other error).
package producer

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/internal/wire"
)

// Producer gathers records into batches and sends them. It is safe for
// concurrent use, and one producer shared by many goroutines is the fastest.
type Producer struct {
	cfg Config
	// client makes metadata and coordinator requests. links carries the batches, so that no lookup waits behind a sync.
	client, links *client.Client
	coder         batch.Coder
	batches       batchPool
	waiters       sync.Pool

	// lifetime ends when the producer stops, with the reason as its cause.
	lifetime context.Context
	end      context.CancelCauseFunc
	// refusing is closed when the producer takes no more records.
	refusing chan struct{}
	// exited is closed when the last goroutine has ended.
	exited chan struct{}
	// callbackGoroutine is the id of the goroutine that runs callbacks.
	callbackGoroutine atomic.Uint64

	// mu guards the fields below, and every topic, partition, sender and queued
	// batch. It is held neither across I/O nor across the application's code.
	mu         sync.Mutex
	refusal    error // why no more records are taken
	stopped    bool  // every batch has its outcome
	goroutines int
	topics     map[string]*topic
	recent     *topic // the last one used, which saves most sends a map lookup
	evictAt    int    // the number of topics at which idle ones are dropped
	senders    map[rillog.Node]*sender
	active     []*partition // those with batches
	identity   identity
	txnManager *txnManager // nil without a TransactionalID
	memory     memory
	timestamps timestampCache
	alarm      alarm
	callbacks  callbackQueue
	woken      *waiter // Sends that unlockAndWake must wake
	flushing   int
	unreported *failureReport
	// While draining is set, undelivered counts every record of SendAsync that fails.
	draining    bool
	undelivered wire.Undelivered
}

// New checks cfg and returns a producer. It does no I/O. Closing conn
// first delivers what the producer still holds, and then stops it.
func New(conn rillog.Conn, cfg Config) (*Producer, error) {
	if conn == nil {
		return nil, fmt.Errorf("new producer: %w: the Conn is nil", rillog.ErrInvalidConfig)
	}
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, fmt.Errorf("new producer: %w", err)
	}
	c := client.New(conn.Dialer(), client.Options{ClientID: cfg.ClientID, RequestTimeout: cfg.RequestTimeout, Backoff: cfg.RetryBackoff})
	if err := c.Err(); err != nil {
		return nil, fmt.Errorf("new producer: %w", err)
	}
	p := &Producer{
		cfg:        cfg,
		client:     c,
		links:      c.Dedicated(0),
		refusing:   make(chan struct{}),
		exited:     make(chan struct{}),
		topics:     map[string]*topic{},
		senders:    map[rillog.Node]*sender{},
		unreported: new(failureReport),
		memory:     memory{limit: cfg.BufferMemory, turn: make(chan struct{}, 1)},
		alarm:      alarm{timer: time.NewTimer(cfg.DeliveryTimeout)},
	}
	p.lifetime, p.end = context.WithCancelCause(context.Background())
	p.callbacks.wake.L = &p.mu
	if cfg.TransactionalID != "" {
		p.txnManager = &txnManager{coordinator: client.Transaction(cfg.TransactionalID), stale: true}
		p.txnManager.callsDone.L = &p.mu
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	remove, err := conn.Dialer().OnClose(p.drain)
	if err != nil {
		p.end(err)
		p.alarm.timer.Stop()
		c.Close()
		return nil, fmt.Errorf("new producer: %w", err)
	}
	p.spawn(func() {
		defer remove()
		p.runTimer()
	})
	p.spawn(p.callbackLoop)
	return p, nil
}

// spawn needs mu, and a producer that has not stopped.
func (p *Producer) spawn(run func()) {
	p.goroutines++
	go func() {
		defer func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.goroutines--; p.goroutines == 0 {
				close(p.exited)
			}
		}()
		run()
	}()
}

// closeGrace is how long a Close that is out of time waits for the callbacks
// of the records that it has just failed.
const closeGrace = 100 * time.Millisecond

// Close refuses new records, releases blocked senders, flushes, and stops the
// producer. If ctx ends first, the records still held fail with
// [rillog.ErrClosed], and Close returns the context's error. It may be called
// more than once, concurrently, and from a callback. It aborts an open transaction.
//
// A ctx that was cancelled before the call gives it 5 seconds. A deadline still holds.
func (p *Producer) Close(ctx context.Context) error {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	p.mu.Lock()
	p.refuse(errProducerClosed)
	unreported := p.unreported
	p.mu.Unlock()

	err := p.closeTransaction(ctx)
	if err == nil {
		err = p.flush(ctx)
	}

	p.mu.Lock()
	p.stop(errProducerClosed)
	p.unlockAndWake()
	if !p.inCallback() && chans.Await(ctx, p.exited) != nil {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeGrace)
		defer cancel()
		if chans.Await(grace, p.exited) != nil {
			err = ctx.Err()
		}
	}
	if err == nil {
		err = p.takeFailure(unreported)
	}
	if err != nil {
		return fmt.Errorf("close producer: %w", err)
	}
	return nil
}

var errProducerClosed = fmt.Errorf("producer is %w", rillog.ErrClosed)

// refuse needs mu.
func (p *Producer) refuse(why error) {
	if p.refusal == nil {
		p.refusal = why
		close(p.refusing)
	}
}

// stop fails every batch and tells the goroutines to end. It needs mu.
func (p *Producer) stop(why error) {
	if p.stopped {
		return
	}
	p.refuse(why)
	p.stopped = true
	for len(p.active) > 0 {
		p.failAll(p.active[0], why)
	}
	p.end(why)
	p.callbacks.wake.Signal()
	for _, s := range p.senders {
		s.wake.Broadcast()
	}
}
