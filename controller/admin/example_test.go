package admin_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller/admin"
)

func Example() {
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()

	client := admin.New(b)
	must(client.EnsureTopic(ctx, admin.Topic{
		Name: "users", Partitions: 2, Settings: map[string]string{"cleanup.policy": "compact"},
	}))
	must(client.IncreasePartitions(ctx, "users", 3))
	info, err := client.DescribeTopic(ctx, "users")
	must(err)
	fmt.Println(info.Name, len(info.Partitions))
	// Output: users 3
}

// embedded opens a broker in a directory that stop removes.
func embedded(ctx context.Context) (b *broker.Broker, stop func()) {
	dir, err := os.MkdirTemp("", "rillog-example")
	must(err)
	b, err = broker.Open(ctx, broker.Config{Dir: dir})
	must(err)
	return b, func() { must(errors.Join(b.Close(ctx), os.RemoveAll(dir))) }
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
