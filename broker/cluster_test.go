package broker_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func eachCluster(t *testing.T, test func(t *testing.T, c *brokertest.Cluster)) {
	brokertest.Each(t, brokertest.Config{}, test)
}

// failoverProducer outlasts a failover.
func failoverProducer(t *testing.T, conn rillog.Conn, cfg producer.Config) *producer.Producer {
	t.Helper()
	p, err := producer.New(conn, cfg)
	require.NoError(t, err)
	closeAtEnd(t, p)
	return p
}

func (s stored) add(more stored) {
	for pos, v := range more {
		s[pos] = v
	}
}

func stats(t *testing.T, b *broker.Broker) controller.Stats {
	t.Helper()
	s, err := b.Controller().Stats(t.Context())
	require.NoError(t, err)
	return s
}

func holds(c *brokertest.Cluster, id int32, topic string) bool {
	return slices.ContainsFunc(c.Files(id), func(path string) bool { return strings.HasPrefix(path, "/data/"+topic+"-") })
}

func TestEveryBrokerOfANewClusterServesEveryCall(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		for _, id := range c.IDs() {
			b, topic := c.Broker(id), fmt.Sprint("from-", id)
			require.NoError(t, b.Controller().CreateTopic(t.Context(), controller.Topic{Name: topic, Partitions: 3}))
			_, err := b.Partition(topic, 2)
			require.NoError(t, err, "the topic does not show on the broker that created it")
			sent := send(t, newProducer(t, b), topic, 6, 10)
			assert.Equal(t, sent, read(t, c.Broker(id%3+1), topic, "readers"))

			s := stats(t, b)
			assert.Equal(t, c.Controller(), s.ActiveController)
			assert.Equal(t, 3, s.Brokers)
			assert.ElementsMatch(t, c.IDs(), []int32{c.Leader(topic, 0), c.Leader(topic, 1), c.Leader(topic, 2)})
		}
	})
}

func TestAnotherBrokerTakesOverFromALostController(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		p, sent := failoverProducer(t, c.Conn(), producer.Config{}), stored{}
		for i, lose := range []func(...int32){c.Kill, c.PowerOff, c.Stop} {
			sent.add(send(t, p, "orders", 3, i))
			old := c.Controller()
			survivor := c.Broker(c.Others(old)[0])
			before := stats(t, survivor)
			lose(old)

			assert.Greater(t, stats(t, survivor).Epoch, before.Epoch)
			require.NoError(t, survivor.Controller().CreateTopic(t.Context(), controller.Topic{Name: fmt.Sprint("after-", i), ReplicationFactor: 2}))
			sent.add(send(t, p, "orders", 3, i))
			c.Restart(old)
			c.Settle()
		}
		assert.Equal(t, sent, read(t, c.Conn(), "orders", ""))
	})
}

func TestABrokerThatBouncesOrLosesItsSessionIsToldEverythingAgain(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		id := c.Others(c.Controller())[0]
		c.CreateTopic(admin.Topic{Name: "own", Assignment: [][]int32{{id}}})
		p, sent := failoverProducer(t, c.Conn(), producer.Config{}), stored{}
		leaderEpoch := func() int32 {
			part, err := c.Broker(id).Partition("own", 0)
			require.NoError(t, err)
			return part.LeaderEpoch()
		}
		for _, bounce := range []func(){func() { c.PowerOff(id); c.Restart(id) }, func() { c.Expire(id) }} {
			sent.add(send(t, p, "own", 2, 10))
			before := leaderEpoch()
			bounce()
			c.Settle()
			assert.Greater(t, leaderEpoch(), before)
		}
		sent.add(send(t, p, "own", 2, 10))
		assert.Equal(t, sent, read(t, c.Conn(), "own", ""))
	})
}

func TestBrokersAndClientsFollowAChangeOfAddress(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		p, sent := failoverProducer(t, c.Conn(), producer.Config{}), stored{}
		for _, id := range c.IDs() {
			sent.add(send(t, p, "orders", 3, 10))
			old := c.Addr(id)
			c.Move(id)
			c.Restart(id)
			c.Settle()
			require.NotEqual(t, old, c.Broker(id).Addr())
		}
		sent.add(send(t, p, "orders", 3, 10))
		assert.Equal(t, sent, read(t, c.Conn(), "orders", ""))
	})
}

func TestADeletionWaitsForAnAbsentBrokerThroughAFailover(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		ctx, client := t.Context(), admin.New(c.Conn())
		c.CreateTopic(admin.Topic{Name: "doomed", Partitions: 2})
		send(t, newProducer(t, c.Conn()), "doomed", 4, 10)
		first := c.Controller()
		absent := c.Others(first)[0]
		c.Stop(absent)
		require.NoError(t, client.DeleteTopic(ctx, "doomed"))
		c.Restart(first)
		c.Settle()
		assert.False(t, holds(c, first, "doomed"))
		assert.True(t, holds(c, absent, "doomed"))
		assert.Equal(t, 1, stats(t, c.Broker(first)).TopicsToDelete)
		require.ErrorIs(t, client.CreateTopic(ctx, admin.Topic{Name: "doomed", ReplicationFactor: 1}), rillog.ErrTopicExists)

		c.Restart(absent)
		c.Await("the deletion to finish", func() bool { return stats(t, c.Broker(first)).TopicsToDelete == 0 })
		assert.False(t, holds(c, absent, "doomed"))
		c.CreateTopic(admin.Topic{Name: "doomed", Partitions: 2})
		assert.Empty(t, read(t, c.Conn(), "doomed", ""))
	})
}

func TestAZombieControllerChangesNothing(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		sent := send(t, newProducer(t, c.Conn()), "orders", 3, 10)
		id := c.Controller()
		zombie := c.Broker(id).Controller()
		c.Pause(id)
		// Its own clients still reach it, so it has work queued when it wakes.
		created := blocked(t, func() error {
			return zombie.CreateTopic(t.Context(), controller.Topic{Name: "contested", Partitions: 5})
		})
		c.Settle()
		c.CreateTopic(admin.Topic{Name: "contested", Partitions: 2, ReplicationFactor: 2})

		c.Resume(id)
		require.Error(t, <-created)
		c.Settle()
		info, err := zombie.DescribeTopic(t.Context(), "contested")
		require.NoError(t, err)
		assert.Len(t, info.Partitions, 2)
		assert.False(t, holds(c, id, "contested"))
		assert.Equal(t, sent, read(t, c.Conn(), "orders", ""))
	})
}

func TestABrokerOutOfTheClusterSendsItsClientsElsewhere(t *testing.T) {
	for name, cut := range map[string]func(*brokertest.Cluster, int32){
		"isolated": (*brokertest.Cluster).Isolate, "mute": (*brokertest.Cluster).Mute,
		"deaf": (*brokertest.Cluster).Deafen, "without coordinator": (*brokertest.Cluster).CutCoordinator,
	} {
		t.Run(name, func(t *testing.T) {
			eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
				c.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{1, 2, 3}}})
				hasty := failoverProducer(t, c.Conn(), producer.Config{Acks: producer.AcksLeader})
				sent := send(t, hasty, "orders", 2, 10)
				c.Settle()
				cut(c, 1)
				c.Settle()
				c.Await("the broker to know that it is out", func() bool {
					ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
					defer cancel()
					return c.Broker(1).Ready(ctx) != nil
				})
				sent.add(send(t, hasty, "orders", 2, 20))
				c.Heal()
				c.Settle()
				assert.Equal(t, sent, read(t, c.Conn(), "orders", ""))
			})
		})
	}
}

func TestCloseHandsLeadershipOverFirst(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		id := c.Others(c.Controller())[0]
		// Unable to say that it has left, it would lead until its session timed out.
		c.CutCoordinator(id)
		began := time.Now()
		b := c.Broker(id)
		go func() { assert.NoError(t, b.Close(context.WithoutCancel(t.Context()))) }()
		for partition := range int32(3) {
			assert.NotEqual(t, id, c.Leader("orders", partition))
		}
		assert.Less(t, time.Since(began), time.Second)
		c.Stop(id)
	})
}

func TestCloseDoesNotWaitForAControllerThatIsSilent(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		active := c.Controller()
		id := c.Others(active)[0]
		c.Cut(id, active)
		began := time.Now()
		c.Stop(id)
		assert.LessOrEqual(t, time.Since(began), time.Second)
	})
}

func TestAHandOverThatHangsLeavesCloseTimeToFinish(t *testing.T) {
	brokertest.Run(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		active := c.Controller()
		id := c.Others(active)[0]
		c.CutCoordinator(active) // it answers, but can store nothing
		c.InterceptDisk(id, func(op, _ string) error {
			if op == "sync" {
				time.Sleep(time.Millisecond) // closing takes some time
			}
			return nil
		})
		ended, stop := context.WithCancel(t.Context())
		stop()
		began := time.Now()
		require.NoError(t, c.Broker(id).Close(ended))
		assert.Greater(t, time.Since(began), time.Second, "the hand-over did not hang")
		c.Stop(id)
	})
}

func TestCloseDoesNotWaitForBrokersThatAreGone(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		last := c.Controller()
		c.Kill(c.Others(last)...)
		began := time.Now()
		b := c.Broker(last)
		go func() { assert.NoError(t, b.Close(context.WithoutCancel(t.Context()))) }()
		<-b.Dialer().Done()
		assert.Zero(t, time.Since(began))
		c.Stop(last)
	})
}

func TestOpenDoesNotWaitForAQuorum(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Backend: brokertest.Raft}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders"})
		c.Kill(c.IDs()...)
		c.Restart(1)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		err := c.Broker(1).Ready(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "waiting for its coordinator")

		// A client may start before the cluster does.
		listed := blocked(t, func() error {
			_, err := c.Broker(1).Controller().DescribeTopic(t.Context(), "orders")
			return err
		})
		c.Restart(2)
		require.NoError(t, c.Broker(1).Ready(t.Context()))
		require.NoError(t, <-listed)
	})
}
