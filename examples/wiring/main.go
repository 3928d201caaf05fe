// Wiring builds a broker from its parts, once on each embedded coordinator, and
// attaches a producer and a consumer. broker.Open does the same with defaults.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/replica"
)

func main() {
	dir, err := os.MkdirTemp("", "rillog-wiring")
	if err == nil {
		err = errors.Join(run(context.Background(), dir, os.Stdout), os.RemoveAll(dir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, out io.Writer) error {
	for _, name := range []string{"watch", "raft"} {
		if err := runOn(ctx, name, filepath.Join(dir, name), out); err != nil {
			return fmt.Errorf("on %s: %w", name, err)
		}
	}
	return nil
}

func openCoordinator(ctx context.Context, name, dataDir string) (coordinator.Coordinator, error) {
	if name == "raft" {
		return raft.Open(ctx, raft.Config{Dir: filepath.Join(dataDir, "raft"), ID: 1})
	}
	return watch.Open(ctx, watch.Config{Dir: filepath.Join(dataDir, "coordinator")})
}

// wire returns a broker that owns all that was opened for it.
func wire(ctx context.Context, name, dataDir string) (*broker.Broker, error) {
	store, err := log.Open(ctx, dataDir, log.StoreConfig{})
	if err != nil {
		return nil, err
	}
	var parts broker.Parts
	if parts.Replicas, err = replica.Start(store, replica.Config{}); err != nil {
		return nil, errors.Join(err, store.Close(ctx))
	}
	coord, err := openCoordinator(ctx, name, dataDir)
	if err != nil {
		return nil, errors.Join(err, parts.Close(ctx))
	}
	if parts.Controller, err = controller.Start(ctx, coord, controller.Config{Partitions: 1}); err != nil {
		return nil, errors.Join(err, coord.Close(ctx), parts.Close(ctx))
	}
	return broker.Join(ctx, parts, broker.Config{})
}

func runOn(ctx context.Context, name, dataDir string, out io.Writer) (err error) {
	b, err := wire(ctx, name, dataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close(ctx)) }()

	p, err := producer.New(b, producer.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(ctx)) }()
	if _, err := p.Send(ctx, rillog.Record{Topic: "orders", Value: []byte("from the producer")}); err != nil {
		return err
	}

	orders, err := b.Partition("orders", 0)
	if err != nil {
		return err
	}
	if _, err := orders.Append(ctx, log.Entry{Value: []byte("from the partition")}); err != nil {
		return err
	}

	c, err := consumer.New(b, consumer.Config{Topics: []string{"orders"}, Group: "billing"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close(ctx)) }()
	if _, err := fmt.Fprintf(out, "on %s, the controller is active: %t\n", name, b.Controller().IsActive()); err != nil {
		return err
	}
	for rec, err := range c.CatchUp(ctx) {
		if err == nil {
			_, err = fmt.Fprintf(out, "  %d: %s\n", rec.Offset, rec.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
