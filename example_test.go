package rillog_test

import (
	"errors"
	"fmt"

	"github.com/rillog/rillog"
)

func ExampleError() {
	err := fmt.Errorf("send to orders: %w", rillog.ErrNotEnoughReplicas)

	fmt.Println(errors.Is(err, rillog.ErrOutcomeUnknown))
	if kind, ok := errors.AsType[*rillog.Error](err); ok {
		fmt.Println(kind.Code(), kind.Retriable())
	}
	// Output:
	// false
	// 19 true
}

func ExampleToPartition() {
	rec := rillog.Record{Topic: "orders", Route: rillog.ToPartition(0)}
	fmt.Println(rec.Route.Partition())
	// Output: 0 true
}
