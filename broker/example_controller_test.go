package broker_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
)

func ExampleBroker_Controller() {
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()

	must(b.Controller().CreateTopic(ctx, controller.Topic{Name: "orders", Partitions: 3}))
	stats, err := b.Controller().Stats(ctx)
	must(err)
	fmt.Println("controller", stats.ActiveController, "offline", stats.OfflinePartitions)
	// Output: controller 1 offline 0
}

func ExampleBroker_Controller_events() {
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()
	must(b.Controller().CreateTopic(ctx, controller.Topic{Name: "orders", Partitions: 1}))

	fmt.Println("active:", b.Controller().IsActive())
	for event, err := range b.Controller().Events(ctx) {
		must(err)
		switch e := event.(type) {
		case controller.BrokerJoined:
			fmt.Println("broker", e.ID, "is alive")
		case controller.TopicCreated:
			fmt.Println("topic", e.Name, "exists")
		case controller.LeaderChanged:
			fmt.Println("broker", e.Leader, "leads", e.TopicPartition)
			return
		}
	}
	// Output:
	// active: true
	// broker 1 is alive
	// topic orders exists
	// broker 1 leads orders-0
}

// embedded opens a broker in a directory that stop removes.
func embedded(ctx context.Context) (b *broker.Broker, stop func()) {
	dir, err := os.MkdirTemp("", "rillog-example")
	must(err)
	b, err = broker.Open(ctx, broker.Config{Dir: dir})
	must(err)
	return b, func() { must(errors.Join(b.Close(ctx), os.RemoveAll(dir))) }
}
