package integration_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
)

func TestALeaderThatItsFollowersCannotReachLosesItsPartitions(t *testing.T) {
	rebalancing := func(_ int32, cfg *broker.Config) { cfg.LeaderRebalanceInterval = 3 * time.Second }
	for name, brokers := range map[string]int{"it is the controller": 3, "the controller reaches it": 4} {
		t.Run(name, func(t *testing.T) {
			brokertest.Each(t, brokertest.Config{Brokers: brokers, Configure: rebalancing}, func(t *testing.T, c *brokertest.Cluster) {
				ids := append([]int32{c.Controller()}, c.Others(c.Controller())...)[brokers-3:]
				o := newOrders(t, c, nil, ids[0], ids[1], ids[2])
				o.send(1)
				o.LoseReplies(o.b, o.a)
				o.LoseReplies(o.c, o.a)
				cut := time.Now()
				o.send(1)
				require.Less(t, time.Since(cut), 20*time.Second)

				// It follows, and is not elected again.
				epoch := o.on(o.b).LeaderEpoch()
				time.Sleep(20 * time.Second)
				o.send(1)
				require.Equal(t, epoch, o.on(o.b).LeaderEpoch())

				o.Heal()
				o.awaitLeader(o.a)
				o.verify()
			})
		})
	}
}

func TestOneFollowerThatCannotReachItsLeaderDoesNotDeposeIt(t *testing.T) {
	brokertest.Run(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
		a := c.Controller()
		o := newOrders(t, c, nil, a, c.Others(a)[0], c.Others(a)[1])
		o.CreateTopic(admin.Topic{Name: "pair", Assignment: [][]int32{{o.a, o.b}}, Settings: oneEnough()})
		o.LoseReplies(o.b, o.a)
		o.send(1)
		time.Sleep(20 * time.Second)
		require.Equal(t, []int32{a, a, a}, []int32{o.Controller(), o.leader(), o.Leader("pair", 0)})
		o.Heal()
	})
}
