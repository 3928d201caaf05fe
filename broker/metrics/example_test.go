package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/metrics"
)

func Example() {
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(b, metrics.Config{}))
	families, err := registry.Gather()
	must(err)
	fmt.Println(strings.HasPrefix(families[0].GetName(), "rillog_"))
	// Output: true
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
