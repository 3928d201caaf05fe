// Package broker runs a Rillog broker inside a Go program.
//
//	b, err := broker.Open(ctx, broker.Config{Dir: "data"})
//	if err != nil {
//		return err
//	}
//	defer b.Close(ctx)
//
// Hand b to producer.New and consumer.New. With a Config.Listener, Kafka's own
// clients and tools can connect as well.
//
// Package [github.com/rillog/rillog/broker/security] protects that listener, and
// [github.com/rillog/rillog/broker/properties] reads Kafka's settings.
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/cluster"
	"github.com/rillog/rillog/broker/internal/datadir"
	"github.com/rillog/rillog/broker/internal/disk"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/replica"
)

// Broker is an open data directory, and a rillog.Conn to its cluster. It is
// safe for concurrent use.
type Broker struct {
	metered
	self       rillog.Node
	view       *metadata.View
	replicas   *replica.Manager
	disk       *disk.Monitor
	backup     datadir.Backup
	controller *controller.Controller
	logger     *slog.Logger
	protection protection
	// member is nil until the broker is put together.
	member *cluster.Member
	// explain adds to an error of member what the directory knows.
	explain   func(error) error
	handsOver bool

	// dialer is nil until the broker is put together.
	dialer *wire.Local
	// entrances are the ways in. They are shut first, and may be shut twice.
	entrances []part
	// parts are then stopped from last to first.
	parts []part

	closing  atomic.Bool
	closed   chan struct{}
	closeErr error // may be read once closed is
}

// handOverLimit bounds the wait for other brokers to take over at Close.
const handOverLimit = 5 * time.Second

// openGrace is how long an Open whose context has ended waits to release what it
// took. After that, as on a stalled disk, the release goes on in the background.
const openGrace = time.Second

// part stops one thing that Open started.
type part func(ctx context.Context) error

// Open locks and recovers the directory, and returns a broker that is ready to
// serve. The context limits only the opening. A directory that is already open
// gives rillog.ErrLocked.
//
// On a Raft coordinator with peers Open does not wait for them, so that brokers
// can be opened one after another. Call Ready once they all are.
func Open(ctx context.Context, cfg Config) (*Broker, error) {
	cfg.TopicDefaults = maps.Clone(cfg.TopicDefaults)
	b := &Broker{view: metadata.NewView(), closed: make(chan struct{})}
	// A call to the disk cannot be interrupted, so the work has a goroutine of its own.
	opened, abandoned := make(chan error), make(chan struct{})
	go func(cfg Config) {
		err := b.start(ctx, &cfg)
		if err != nil {
			_ = b.Close(context.WithoutCancel(ctx)) // what it says follows from err
		}
		select {
		case opened <- err:
		case <-abandoned:
			_ = b.Close(context.WithoutCancel(ctx)) // nobody is left to tell
		}
	}(cfg)

	var err error
	select {
	case err = <-opened:
	case <-ctx.Done():
		select {
		case err = <-opened:
		case <-time.After(openGrace):
			close(abandoned)
			err = ctx.Err()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open broker in %q: %w", cfg.Dir, err)
	}
	return b, nil
}

// Ready waits until the broker is in its cluster and its replicas have their
// roles. It fails if the cluster refuses the broker, as for another cluster's
// directory or an id that is in use. Such a broker takes no orders: close it.
func (b *Broker) Ready(ctx context.Context) error {
	if err := b.checkOpen(); err != nil {
		return err
	}
	return b.explain(b.member.Ready(ctx))
}

func (b *Broker) checkOpen() error {
	if chans.Closed(b.Dialer().Done()) {
		return fmt.Errorf("broker: %w", rillog.ErrClosed)
	}
	return nil
}

// Dialer implements rillog.Conn. It is wiring, and may change.
func (b *Broker) Dialer() rillog.Dialer { return b.dialer }

// ID is the broker's id in its cluster.
func (b *Broker) ID() int32 { return b.self.ID }

// Addr is the HOST:PORT that clients are told to connect to, or empty without a listener.
func (b *Broker) Addr() string { return b.self.Addr }

// Replicas is for the fault tests, until brokertest wires its own brokers.
func (b *Broker) Replicas() *replica.Manager { return b.replicas }

// Controller manages the cluster's topics, settings and groups.
func (b *Broker) Controller() *controller.Controller { return b.controller }

// Partition returns this broker's replica of a partition. It fails with
// rillog.ErrUnknownTopicOrPartition, or rillog.ErrNotLeader if only other brokers hold it.
func (b *Broker) Partition(topic string, index int32) (*partition.Partition, error) {
	if err := b.checkOpen(); err != nil {
		return nil, err
	}
	if err := kafka.CheckTopicName(topic); err != nil {
		return nil, err
	}
	tp := rillog.TopicPartition{Topic: topic, Partition: index}
	if !b.view.Exists(tp) {
		return nil, fmt.Errorf("%w: %s", rillog.ErrUnknownTopicOrPartition, tp)
	}
	return b.replicas.Handle(tp)
}

// Close first delivers what the producers in this process still hold, and aborts their open
// transactions. That may take four fifths of ctx's time, or 30 seconds without a deadline.
// If records are left, it fails with rillog.ErrUndelivered, and still closes.
//
// In a cluster it then gives other brokers up to 5 seconds to take over its partitions.
// Last it stops the broker, syncs what is written and unlocks the directory.
// Calls that are waiting, and all later ones, fail with rillog.ErrClosed.
//
// If ctx ends first, as on a stalled disk, Close returns its error and the work
// goes on. Close may be called again, or concurrently, to wait for the result.
//
// A ctx that was cancelled before the call gives it 5 seconds. A deadline still holds.
func (b *Broker) Close(ctx context.Context) error {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	var undelivered error
	if !b.closing.Swap(true) {
		if b.dialer != nil {
			undelivered = b.dialer.Drain(ctx)
		}
		handOver := b.handsOver && ctx.Err() == nil && b.member.HasSuccessors()
		if !handOver {
			b.shutEntrances(ctx)
		}
		go func() {
			if handOver {
				b.handOver(ctx)
				b.shutEntrances(ctx)
			}
			b.stop(context.WithoutCancel(ctx), undelivered)
		}()
	}
	if err := chans.Await(ctx, b.closed); err != nil {
		return fmt.Errorf("close broker: %w", errors.Join(undelivered, err))
	}
	return b.closeErr
}

func (b *Broker) handOver(ctx context.Context) {
	limit := handOverLimit
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2) // the rest is for syncing and unlocking
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := b.member.HandOver(ctx); err != nil {
		b.logger.Warn("broker closes without handing over its partitions", "error", err)
	}
}

// shutEntrances turns callers away, and waits for nothing.
func (b *Broker) shutEntrances(ctx context.Context) {
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for _, entrance := range b.entrances {
		_ = entrance(ended)
	}
}

func (b *Broker) stop(ctx context.Context, undelivered error) {
	defer close(b.closed)
	errs := []error{undelivered}
	for _, stop := range slices.Backward(slices.Concat(b.parts, b.entrances)) {
		errs = append(errs, stop(ctx))
	}
	if err := errors.Join(errs...); err != nil {
		b.closeErr = fmt.Errorf("close broker: %w", err)
	}
}
