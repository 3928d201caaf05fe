package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/producer"
)

func TestALeaderThatIsCutOffStopsAcknowledgingWhenItIsReplaced(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Backend: brokertest.Raft, DropSilent: true}, func(t *testing.T, c *brokertest.Cluster) {
		ids := c.Others(c.Controller())
		o := newOrders(t, c, nil, ids[0], ids[1], c.Controller())
		o.send(1)
		local, err := producer.New(o.Broker(o.a), producer.Config{Acks: producer.AcksLeader, DisableIdempotence: true, DeliveryTimeout: 2 * time.Second, RequestTimeout: time.Second})
		require.NoError(t, err)
		defer local.Close(context.Background()) //nolint:errcheck // its last record has failed

		o.Isolate(o.a)
		o.Await("another to lead", func() bool { return o.on(o.b).Leader() != o.a })
		time.Sleep(300 * time.Millisecond)
		_, err = local.Send(t.Context(), rillog.Record{Topic: "orders", Value: []byte("bound to be cut")})
		require.Error(t, err)

		o.Heal()
		o.Settle()
		o.send(1)
		o.verify()
	})
}
