package replica_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
)

func TestALeaderWithAFullDiskRefusesWritesUntilAnotherIsElected(t *testing.T) {
	withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
		o.elect(o.b)
		o.send(2)
		o.FillDisk(o.b)
		_, err := o.producer.Send(t.Context(), rillog.Record{Topic: "orders", Value: make([]byte, 200<<10)})
		require.ErrorIs(t, err, rillog.ErrDiskFull)
		require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.Equal(t, o.b, o.describe().Leader)
		ends, err := o.admin.EndOffsets(t.Context(), "orders")
		require.NoError(t, err)
		require.EqualValues(t, 2, ends[0].Offset)

		o.elect(o.c)
		o.Await("the old leader to hear of it", func() bool { return o.on(o.b).Leader() == o.c })
		o.sendSized(2, 200<<10)
		o.HealDisk(o.b)
		o.verifyEach()
	})
}

func TestAnUncleanElectionLosesNothingIfItsWinnerDiedInSyncWithTheRest(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 4}, func(t *testing.T, c *brokertest.Cluster) {
		ids := c.Others(c.Controller())
		o := newOrders(t, c, oneEnough(), ids[0], ids[1], ids[2])
		o.send(3)
		o.Kill(o.c)
		o.awaitISR(o.a, o.a, o.b) // the controller cannot know that nothing is committed from here on
		o.Kill(o.b)
		o.awaitISR(o.a, o.a)
		o.Kill(o.a)
		o.Restart(o.b, o.c)
		o.staysOffline(o.a)

		o.set("unclean.leader.election.enable", "true")
		o.send(1)
		o.Restart(o.a)
		o.verifyEach()
	})
}
