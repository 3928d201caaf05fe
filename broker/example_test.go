package broker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/producer"
)

func Example() {
	ctx := context.Background()
	dir, remove := scratch()
	defer remove()
	b, err := broker.Open(ctx, broker.Config{Dir: dir})
	must(err)
	p, err := producer.New(b, producer.Config{})
	must(err)
	_, err = p.Send(ctx, rillog.Record{Topic: "orders", Value: []byte("tea")})
	must(err)

	// A partition can be read without a consumer.
	part, err := b.Partition("orders", 0)
	must(err)
	fmt.Println("leader", part.Leader(), "in sync", part.ISR())
	for e, err := range part.Read(ctx, part.Offsets().Start) {
		must(err)
		fmt.Println(e.Offset, string(e.Value))
	}
	must(errors.Join(p.Close(ctx), b.Close(ctx)))
	// Output:
	// leader 1 in sync [1]
	// 0 tea
}

// Brokers that share a coordinator form a cluster. These three open no socket.
func Example_cluster() {
	ctx := context.Background()
	dir, remove := scratch()
	defer remove()
	tree, err := watch.Open(ctx, watch.Config{Dir: filepath.Join(dir, "metadata")})
	must(err)
	defer func() { must(tree.Close(ctx)) }()
	var b *broker.Broker
	for id := int32(1); id <= 3; id++ {
		handle, err := tree.Share()
		must(err)
		b, err = broker.Open(ctx, broker.Config{Dir: filepath.Join(dir, fmt.Sprint(id)), ID: id, Coordinator: handle})
		must(err)
		defer func(b *broker.Broker) { must(b.Close(ctx)) }(b)
	}

	must(b.Controller().EnsureTopic(ctx, controller.Topic{Name: "orders", ReplicationFactor: 3}))
	info, err := b.Controller().DescribeTopic(ctx, "orders")
	must(err)
	fmt.Println(len(info.Partitions[0].Replicas), "replicas")
	// Output: 3 replicas
}

func scratch() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "rillog-example")
	must(err)
	return dir, func() { must(os.RemoveAll(dir)) }
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
