// Package consumer reads records from a broker in this process, from a cluster
// or from Apache Kafka, alone or as a member of a group.
//
// # Finished records
//
// Automatic commits cover only finished records. A record of [Consumer.Records]
// or [Consumer.CatchUp] is finished when the loop body that was given it runs
// to its end or continues. One on which the body breaks, returns or panics comes
// again at the next read, unless [Consumer.Commit] finishes it first. A record of
// [Consumer.Poll] is finished when the application reads again or calls Commit.
// With [CommitDone], only [Record.Done] finishes a record. Close finishes nothing.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/consumer/internal/member"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/shutdown"
)

// Consumer reads partitions, each in order. One goroutine may read at a time.
// Its other methods are safe for concurrent use, and within a loop body.
type Consumer struct {
	cfg     Config
	client  *client.Client
	fetcher *fetch.Fetcher
	member  *member.Member // nil without a group

	// intercepted is the reader's record while interceptors have it, which
	// keeps every other record off the heap.
	intercepted Record
	// undecodable belongs to the reader, and is set while a loop body has a record
	// that came with an error. Reading that again would only repeat the error.
	undecodable bool
	// flushErr is the failure of Config.Flush. It belongs to the commit under way.
	flushErr error

	// mu guards the start and the beginning of the close.
	mu      sync.Mutex
	closing atomic.Bool
	// lifetime is nil until the first call that needs a broker, and ends with the close.
	lifetime context.Context
	end      context.CancelFunc
	// stopJoining ends the rebalances, and joining waits for that.
	stopJoining context.CancelFunc
	joining     sync.WaitGroup
	background  sync.WaitGroup

	closed   chan struct{}
	closeErr error // set before closed is closed
}

// New checks the configuration and does no I/O. The consumer finds its start,
// and joins its group, at the first read, Seek or Positions.
func New(conn rillog.Conn, cfg Config) (*Consumer, error) {
	if conn == nil {
		return nil, fmt.Errorf("consumer: %w", invalid("the Conn is nil"))
	}
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	fetching := cfg.fetching()
	c := &Consumer{cfg: cfg, closed: make(chan struct{})}
	c.client = client.New(conn.Dialer(), client.Options{ClientID: cfg.ClientID, UntilDeadline: true})
	if err := c.client.Err(); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	c.fetcher = fetch.New(c.client, fetching)
	if cfg.Group != "" {
		c.member = member.New(c.client, c.fetcher, c.membership())
	}
	return c, nil
}

func (c Config) fetching() fetch.Config {
	cfg := fetch.Config{
		Topics: c.Topics, Chosen: c.Partitions, Start: c.Start.place(), ReadUncommitted: c.ReadUncommitted,
		Assigned: c.Group != "" || len(c.Partitions) > 0, Grouped: c.joins(),
		MaxBytes: int32(c.FetchMaxBytes), PartitionMaxBytes: int32(c.PartitionMaxBytes), MinBytes: int32(c.FetchMinBytes),
		MaxWait: c.FetchMaxWait, MetadataMaxAge: c.MetadataMaxAge, Rack: c.Rack, Logger: c.Logger,
	}
	for _, tp := range c.Partitions {
		cfg.Topics = append(cfg.Topics, tp.Topic)
	}
	cfg.Topics = slices.Compact(cfg.Topics)
	switch c.OutOfRange {
	case ResetEarliest:
		cfg.Reset = new(Earliest().place())
	case ResetLatest:
		cfg.Reset = new(Latest().place())
	}
	cfg.Match = c.Match
	if c.Commit == CommitDone {
		cfg.MaxUnfinished = c.MaxUnfinished
	}
	return cfg
}

// callbackKey marks the context of a consumer's callbacks.
type callbackKey struct{}

func (c *Consumer) inCallback(ctx context.Context) bool { return ctx.Value(callbackKey{}) == c }

// usable fails once Close has begun, except for the callbacks that it runs.
func (c *Consumer) usable(ctx context.Context) error {
	if c.closing.Load() && !c.inCallback(ctx) {
		return rillog.ErrClosed
	}
	return c.client.Err()
}

// start is usable, and also sets the background work going.
func (c *Consumer) start(ctx context.Context) error {
	if err := c.usable(ctx); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lifetime != nil {
		return nil
	}
	if c.closing.Load() {
		return rillog.ErrClosed
	}
	c.lifetime, c.end = context.WithCancel(context.WithoutCancel(ctx))
	var joinCtx context.Context
	joinCtx, c.stopJoining = context.WithCancel(c.lifetime)
	c.fetcher.Run(c.lifetime)
	if c.cfg.joins() {
		c.joining.Go(func() { c.member.Run(joinCtx) })
		c.background.Go(func() { c.member.Heartbeat(c.lifetime) })
	} else if len(c.cfg.Partitions) > 0 {
		c.joining.Go(func() { c.assignChosen(joinCtx) })
	}
	if c.cfg.commitsOnInterval() {
		c.background.Go(func() { c.commitOnInterval(c.lifetime) })
	}
	if c.cfg.Commit == CommitDone {
		c.background.Go(func() { c.watchUnfinished(c.lifetime) })
	}
	return nil
}

// Close ends blocked reads with rillog.ErrClosed. In a group it then commits as
// Config.Commit says, runs OnRevoke and leaves. It does not wait for a loop
// body, or for a record to be done. If ctx ends first, the rest is abandoned. Every call returns the
// outcome of the first.
//
// A ctx that was cancelled before the call gives it 5 seconds. A deadline still holds.
func (c *Consumer) Close(ctx context.Context) error {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	if c.inCallback(ctx) {
		return fmt.Errorf("%w: a callback cannot close its consumer", rillog.ErrInvalidRequest)
	}
	c.mu.Lock()
	if !c.closing.Swap(true) {
		c.fetcher.Fail(rillog.ErrClosed)
		if c.lifetime == nil {
			c.client.Close()
			close(c.closed)
		} else {
			go c.shutDown(ctx)
		}
	}
	c.mu.Unlock()
	if err := chans.Await(ctx, c.closed); err != nil {
		return fmt.Errorf("close consumer: %w", err)
	}
	return c.closeErr
}

// shutDown has a goroutine of its own, so that a stuck callback cannot make Close miss its deadline.
func (c *Consumer) shutDown(ctx context.Context) {
	defer close(c.closed)
	defer context.AfterFunc(ctx, c.end)()
	// The commit comes while the member still runs, as it may need a join to end.
	err := c.commitOnLeaving(c.lifetime)
	c.stopJoining()
	c.joining.Wait()
	if c.cfg.joins() {
		err = errors.Join(err, c.revokeAll())
		c.member.Leave(c.lifetime)
	}
	c.end()
	c.client.Close()
	c.background.Wait()
	c.fetcher.Wait()
	if err != nil {
		c.closeErr = fmt.Errorf("close consumer: %w", errors.Join(err, ctx.Err()))
	}
}
