package txn

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

type refreshingController struct {
	tell    func() error
	deposed error
}

func (c refreshingController) Call(_ context.Context, req controller.Request) error {
	if req.Name() == controller.OpConfirm.Name() {
		return c.deposed
	}
	return c.tell()
}

func TestOnlyTheControllersWordMakesATopicDeleted(t *testing.T) {
	view := metadata.NewView()
	deliver := func(deposed error, tell func() error) []rillog.TopicPartition {
		c := &Coordinator{host: Host{View: view, Controller: refreshingController{tell: tell, deposed: deposed}}}
		left, _ := c.deliver(t.Context(), delivery{partitions: []rillog.TopicPartition{audit, orders}})
		return left
	}
	require.Len(t, deliver(rillog.ErrNotController, func() error { return nil }), 2)
	require.Len(t, deliver(nil, func() error { return rillog.ErrNotController }), 2)
	require.Equal(t, []rillog.TopicPartition{orders}, deliver(nil, func() error {
		view.Apply(1, metadata.Delta{Topics: map[string]*metadata.Topic{"orders": {Name: "orders", Partitions: []partition.State{{Leader: metadata.NoBroker}}}}})
		return nil
	}))
}
