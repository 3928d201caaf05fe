package broker_test

import (
	"context"
	"fmt"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

func ExampleBroker_Partition_append() {
	ctx := context.Background()
	part, closeBroker := openPartition(ctx, "orders")
	defer closeBroker()

	first, err := part.Append(ctx, log.Entry{Value: []byte("tea")}, log.Entry{Value: []byte("milk")})
	must(err)
	for e, err := range part.Read(ctx, first) {
		must(err)
		fmt.Println(e.Offset, string(e.Value))
	}
	// Output:
	// 0 tea
	// 1 milk
}

func ExampleBroker_Partition_follow() {
	ctx := context.Background()
	part, closeBroker := openPartition(ctx, "orders")
	defer closeBroker()

	appended := make(chan error, 1)
	go func() {
		_, err := part.Append(ctx, log.Entry{Value: []byte("tea")})
		appended <- err
	}()
	for e, err := range part.Follow(ctx, 0) {
		must(err)
		fmt.Println(e.Offset, string(e.Value))
		break
	}
	must(<-appended)
	// Output: 0 tea
}

// Every process with a replica runs this loop, and the task runs in the one that leads.
func ExampleBroker_Partition_leadership() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	part, closeBroker := openPartition(ctx, "scheduler")
	defer closeBroker()

	task := func(ctx context.Context, epoch int32) {
		offset, err := part.AppendInEpoch(ctx, epoch, log.Entry{Value: []byte("report sent")})
		fmt.Println(offset, err)
		cancel() // a real task would go on until ctx ends
	}
	stop := func() {}
	for l, err := range part.Leadership(ctx) {
		stop()
		if err != nil {
			fmt.Println(err)
		} else if l.Leading {
			term, end := context.WithCancel(ctx)
			done := make(chan struct{})
			go func() { defer close(done); task(term, l.Epoch) }()
			stop = func() { end(); <-done }
		}
	}
	// Output:
	// 0 <nil>
	// context canceled
}

func openPartition(ctx context.Context, topic string) (_ *partition.Partition, closeBroker func()) {
	dir, remove := scratch()
	b, err := broker.Open(ctx, broker.Config{Dir: dir})
	must(err)
	must(b.Controller().EnsureTopic(ctx, controller.Topic{Name: topic}))
	part, err := b.Partition(topic, 0)
	must(err)
	return part, func() {
		must(b.Close(ctx))
		remove()
	}
}
