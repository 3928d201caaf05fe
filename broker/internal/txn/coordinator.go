// Package txn coordinates transactions, and hands out producer ids.
//
// The deciding is done by a machine for each partition of the transaction topic,
// which takes time and messages and has no goroutine, clock, disk or network of
// its own. Package statelog runs those machines, and Coordinator routes requests
// to them and sends their markers to the partitions' leaders.
package txn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

// maxID bounds a transactional id.
const maxID = 4096

// Host is what a Coordinator needs of its broker.
type Host struct {
	BrokerID   int32
	Logger     *slog.Logger
	View       *metadata.View
	Replicas   statelog.Replicas
	Partition  func(rillog.TopicPartition) (*partition.Replica, error)
	Controller controller.Caller
	// Dialer reaches every broker, this one too.
	Dialer rillog.Dialer
	// Clock gives the time of day. Nil means time.Now.
	Clock func() time.Time
	// HasLog, if set, reports whether this broker stores a log of that name, known to the metadata or not.
	HasLog func(rillog.TopicPartition) bool
}

// Coordinator serves the transactional ids whose partition of the transaction
// topic this broker leads. It is safe for concurrent use. Its requests keep
// their arguments, and their answers share memory with it: neither may be changed.
type Coordinator struct {
	host    Host
	topic   statelog.Topic
	runtime *statelog.Runtime[*machine]
	// freeIDs holds one range. Taking it is the lock.
	freeIDs chan idRange

	// An AddPartitionsToTxn may wait for markers, so the two must not share a connection.
	markers, additions *client.Client
	lifetime           context.Context
	stop               context.CancelFunc
	// deliveries is added to only by machines.
	deliveries sync.WaitGroup
}

// New must precede the broker's first roles. It starts nothing until the broker
// leads a partition of the transaction topic.
func New(ctx context.Context, cfg Config, host Host) (*Coordinator, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	options := client.Options{ClientID: fmt.Sprintf("broker-%d-transactions", host.BrokerID), RequestTimeout: exchangeTimeout}
	c := &Coordinator{
		host: host, topic: statelog.Topic{Name: kafka.TransactionTopic, View: host.View, Controller: host.Controller},
		freeIDs: make(chan idRange, 1), markers: client.New(host.Dialer, options), additions: client.New(host.Dialer, options),
	}
	c.freeIDs <- idRange{}
	c.lifetime, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.runtime = statelog.New(ctx, statelog.Config[*machine]{
		Topic: kafka.TransactionTopic, Logger: host.Logger, Clock: host.Clock,
		New: func(partition, leaderEpoch int32) *machine {
			m := newMachine(cfg.WithDefaults(), host.Logger, leaderEpoch)
			m.send = func(d delivery) { c.deliveries.Go(func() { c.sendMarkers(m, partition, d) }) }
			m.appendMarkers = c.appendMarkers
			return m
		},
		Open: func(partition, leaderEpoch int32) (statelog.Log, error) {
			return host.Replicas.Log(rillog.TopicPartition{Topic: kafka.TransactionTopic, Partition: partition}, leaderEpoch)
		},
	})
	host.Replicas.Observe(kafka.TransactionTopic, c.runtime.Lead)
	return c, nil
}

// sendMarkers makes one attempt to write markers, and reports to the machine that asked, if that still runs.
func (c *Coordinator) sendMarkers(from *machine, partition int32, d delivery) {
	left, cause := c.deliver(c.lifetime, d)
	statelog.Call(c.lifetime, c.runtime, partition, func(m *machine, reply func(struct{}, error)) {
		if reply(struct{}{}, nil); m == from {
			m.delivered(d.transactionalID, left, cause)
		}
	})
}

// Close answers the requests that wait, and all later ones, with ErrNotCoordinator.
func (c *Coordinator) Close(ctx context.Context) error {
	c.stop()
	c.markers.Close()
	c.additions.Close()
	if err := c.runtime.Close(ctx); err != nil {
		return err
	}
	c.deliveries.Wait() // all that they wait for has been cancelled
	return nil
}

// Find returns a transactional id's coordinator. The first call creates the transaction topic.
func (c *Coordinator) Find(ctx context.Context, id string) (metadata.Broker, error) {
	if err := checkID(id); err != nil {
		return metadata.Broker{}, err
	}
	return c.topic.Find(ctx, id)
}

// Init aborts the id's open transaction, and gives the caller a new epoch.
func (c *Coordinator) Init(ctx context.Context, req Init) statelog.Wait[Producer] {
	return c.withSpareID(ctx, req.TransactionalID, func(m *machine, spare int64, reply func(Producer, error)) { m.init(req, spare, reply) })
}

// End commits or aborts, and gives the producer of the next transaction.
func (c *Coordinator) End(ctx context.Context, req End) statelog.Wait[Producer] {
	return c.withSpareID(ctx, req.TransactionalID, func(m *machine, spare int64, reply func(Producer, error)) { m.end(req, spare, reply) })
}

func (c *Coordinator) withSpareID(ctx context.Context, id string, op func(*machine, int64, func(Producer, error))) statelog.Wait[Producer] {
	wait := call(ctx, c, id, func(m *machine, reply func(Producer, error)) { op(m, -1, reply) })
	return func(ctx context.Context) (Producer, error) {
		if p, err := wait(ctx); !errors.Is(err, errNeedsID) {
			return p, err
		}
		spare, err := c.takeID(ctx)
		if err != nil {
			return NoProducer(), fmt.Errorf("%w: reserve producer ids: %w", rillog.ErrCoordinatorNotAvailable, err)
		}
		return call(ctx, c, id, func(m *machine, reply func(Producer, error)) { op(m, spare, reply) })(ctx)
	}
}

// AddPartitions adds partitions to a transaction that this broker coordinates, all or
// none, or checks that it has them. It answers with an error for each, or one for all.
func (c *Coordinator) AddPartitions(ctx context.Context, req AddPartitions) statelog.Wait[[]error] {
	errs, refused := make([]error, len(req.Partitions)), false
	for i, tp := range req.Partitions {
		switch {
		case !req.Add:
		case tp.Topic == kafka.TransactionTopic || kafka.IsQueueLog(tp.Topic): // their machines take no markers
			errs[i], refused = rillog.ErrInvalidTopic, true
		case !c.host.View.Exists(tp):
			errs[i], refused = rillog.ErrUnknownTopicOrPartition, true
		default:
			errs[i] = rillog.ErrOperationNotAttempted
		}
	}
	if refused {
		return func(context.Context) ([]error, error) { return errs, nil }
	}
	return call(ctx, c, req.TransactionalID, func(m *machine, reply func([]error, error)) { m.addPartitions(req, reply) })
}

// Describe fails with ErrTxnIDNotFound for an id that is not in use.
func (c *Coordinator) Describe(ctx context.Context, id string) statelog.Wait[Description] {
	return call(ctx, c, id, func(m *machine, reply func(Description, error)) { reply(m.describe(id)) })
}

// List gives the matching transactional ids that this broker coordinates.
func (c *Coordinator) List(ctx context.Context, f Filter) statelog.Wait[[]Description] {
	return statelog.Collect(ctx, c.runtime, func(m *machine) []Description { return m.list(f) })
}

func call[R any](ctx context.Context, c *Coordinator, id string, op func(*machine, func(R, error))) statelog.Wait[R] {
	if err := checkID(id); err != nil {
		return statelog.Refuse[R](err)
	}
	tp, err := c.topic.Partition(id)
	if err != nil {
		return statelog.Refuse[R](err)
	}
	return statelog.Call(ctx, c.runtime, tp.Partition, op)
}

func checkID(id string) error {
	if id == "" || len(id) > maxID {
		return fmt.Errorf("%w: a transactional id has from 1 to %d bytes, not %d", rillog.ErrInvalidRequest, maxID, len(id))
	}
	return nil
}
