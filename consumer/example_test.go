package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// openOrders starts a broker whose topic "orders" holds the values.
func openOrders(ctx context.Context, values ...string) (b *broker.Broker, stop func()) {
	dir, err := os.MkdirTemp("", "rillog-example")
	must(err)
	b, err = broker.Open(ctx, broker.Config{Dir: dir})
	must(err)
	p, err := producer.New(b, producer.Config{})
	must(err)
	for _, v := range values {
		must(p.SendAsync(ctx, rillog.Record{Topic: "orders", Value: []byte(v)}, nil))
	}
	must(p.Close(ctx))
	return b, func() { must(errors.Join(b.Close(ctx), os.RemoveAll(dir))) }
}

func Example() {
	ctx := context.Background()
	b, stop := openOrders(ctx, "tea", "milk")
	defer stop()

	c, err := consumer.New(b, consumer.Config{Topics: []string{"orders"}})
	must(err)
	for rec, err := range c.CatchUp(ctx) {
		must(err)
		fmt.Println(rec.Offset, string(rec.Value))
	}
	must(c.Close(ctx))
	// Output:
	// 0 tea
	// 1 milk
}

// A group goes on from the first record that it did not finish.
func Example_group() {
	ctx := context.Background()
	b, stop := openOrders(ctx, "tea", "milk", "jam")
	defer stop()

	for run := range 2 {
		c, err := consumer.New(b, consumer.Config{Topics: []string{"orders"}, Group: "billing"})
		must(err)
		for rec, err := range c.CatchUp(ctx) {
			must(err)
			if run == 0 && string(rec.Value) == "milk" {
				fmt.Println("failed on milk")
				break
			}
			fmt.Println("billed", string(rec.Value))
		}
		must(c.Close(ctx))
	}
	// Output:
	// billed tea
	// failed on milk
	// billed milk
	// billed jam
}

// Workers finish records in any order, and the group goes on from the first that none finished.
func ExampleRecord_Done() {
	ctx := context.Background()
	b, stop := openOrders(ctx, "tea", "milk", "jam")
	defer stop()

	for run := range 2 {
		c, err := consumer.New(b, consumer.Config{Topics: []string{"orders"}, Group: "billing", Commit: consumer.CommitDone})
		must(err)
		var workers sync.WaitGroup
		for rec, err := range c.CatchUp(ctx) {
			must(err)
			fmt.Println("run", run, "reads", string(rec.Value))
			workers.Go(func() {
				if failed := run == 0 && string(rec.Value) == "milk"; !failed {
					rec.Done()
				}
			})
		}
		workers.Wait()
		must(c.Close(ctx)) // commits
	}
	// Output:
	// run 0 reads tea
	// run 0 reads milk
	// run 0 reads jam
	// run 1 reads milk
	// run 1 reads jam
}

// A change log is replayed into a cache, which Records would then keep current.
func ExampleConsumer_CatchUp() {
	ctx := context.Background()
	b, stop := openOrders(ctx)
	defer stop()
	p, err := producer.New(b, producer.Config{})
	must(err)
	for _, change := range []rillog.Record{
		{Topic: "prices", Key: []byte("tea"), Value: []byte("3")},
		{Topic: "prices", Key: []byte("milk"), Value: []byte("2")},
		{Topic: "prices", Key: []byte("tea")}, // a tombstone
	} {
		must(p.SendAsync(ctx, change, nil))
	}
	must(p.Close(ctx))

	c, err := consumer.New(b, consumer.Config{Topics: []string{"prices"}}) // without a Group, each start reads all
	must(err)
	cache := map[string]string{}
	for rec, err := range c.CatchUp(ctx) {
		must(err)
		if rec.Value == nil {
			delete(cache, string(rec.Key))
		} else {
			cache[string(rec.Key)] = string(rec.Value)
		}
	}
	must(c.Close(ctx))
	fmt.Println(cache)
	// Output: map[milk:2]
}

// An application that stores offsets with its results seeks to them in OnAssign.
func ExampleConsumer_Seek() {
	ctx := context.Background()
	b, stop := openOrders(ctx, "tea", "milk", "jam")
	defer stop()
	stored := map[consumer.TopicPartition]int64{{Topic: "orders"}: 2}

	var c *consumer.Consumer
	c, err := consumer.New(b, consumer.Config{
		Topics: []string{"orders"}, Group: "billing", Commit: consumer.CommitManual,
		OnAssign: func(ctx context.Context, partitions []consumer.TopicPartition) error {
			for _, tp := range partitions {
				if err := c.Seek(ctx, tp, consumer.AtOffset(stored[tp])); err != nil {
					return err
				}
			}
			return nil
		},
	})
	must(err)
	for rec, err := range c.CatchUp(ctx) {
		must(err)
		fmt.Println(string(rec.Value))
		stored[consumer.TopicPartition{Topic: rec.Topic, Partition: rec.Partition}] = rec.Offset + 1
	}
	must(c.Close(ctx))
	// Output: jam
}

func ExampleNewTyped() {
	ctx := context.Background()
	b, stop := openOrders(ctx, `{"item": "tea", "count": 2}`)
	defer stop()
	type order struct {
		Item  string
		Count int
	}

	c, err := consumer.New(b, consumer.Config{Topics: []string{"orders"}})
	must(err)
	for rec, err := range consumer.NewTyped(c, consumer.String, consumer.JSON[order]).CatchUp(ctx) {
		must(err)
		fmt.Println(rec.Value.Count, rec.Value.Item)
	}
	must(c.Close(ctx))
	// Output: 2 tea
}
