package admin_test

import (
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func onCluster(t *testing.T, test func(t *testing.T, c *brokertest.Cluster, client *admin.Client)) {
	t.Parallel()
	brokertest.Each(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) { test(t, c, admin.New(c.Conn())) })
}

func firstPartition(t *testing.T, client *admin.Client) admin.PartitionInfo {
	info, err := client.DescribeTopic(t.Context(), "t")
	require.NoError(t, err)
	return info.Partitions[0]
}

// fill writes records of 10 kB to topic t, a batch each.
func fill(t *testing.T, conn rillog.Conn, records int) {
	p, err := producer.New(conn, producer.Config{})
	require.NoError(t, err)
	for range records {
		value := make([]byte, 10_000)
		_, _ = rand.Read(value)
		require.NoError(t, errorOf(p.Send(t.Context(), rillog.Record{Topic: "t", Value: value})))
	}
	require.NoError(t, p.Close(t.Context()))
}

func TestCallsRideThroughTheDeathOfTheController(t *testing.T) {
	onCluster(t, func(t *testing.T, c *brokertest.Cluster, client *admin.Client) {
		ctx := t.Context()
		c.CreateTopic(admin.Topic{Name: "t", Assignment: [][]int32{{1, 2, 3}}})
		for _, call := range []func() error{
			func() error { return client.ReconfigureCluster(ctx, map[string]string{"min.insync.replicas": "1"}) },
			func() error { return client.Throttle(ctx, nil, 1<<20) },
			func() error {
				return client.Reassign(ctx, []admin.Assignment{{Topic: "t", Replicas: []int32{3, 2, 1}}})
			},
			func() error { return errorOf(client.ElectAllLeaders(ctx, admin.Preferred)) },
			func() error { return errorOf(client.ListGroups(ctx)) },
		} {
			dead := c.Controller()
			c.Kill(dead)
			require.NoError(t, call())
			c.Restart(dead)
			c.Settle()
		}
		assert.Equal(t, []int32{3, 2, 1}, firstPartition(t, client).Replicas)
		assert.Equal(t, map[string]string{"min.insync.replicas": "1"}, own(t, admin.SourceCluster)(client.TopicSettings(ctx, "t")))
	})
}

func TestALostReplicaShowsAndLeadsAgainOnRequest(t *testing.T) {
	onCluster(t, func(t *testing.T, c *brokertest.Cluster, client *admin.Client) {
		ctx, tp := t.Context(), admin.TopicPartition{Topic: "t"}
		c.CreateTopic(admin.Topic{Name: "t", Assignment: [][]int32{{2, 3, 1}}})
		c.Stop(2)
		fill(t, c.Conn(), 2)
		c.Settle()
		p := firstPartition(t, client)
		assert.Equal(t, [][]int32{{2}, {2}}, [][]int32{p.OutOfSync(), p.Offline})
		progress, err := client.ReplicaProgress(ctx, "t")
		require.NoError(t, err)
		assert.Equal(t, []admin.Progress{{Topic: "t", HighWatermark: 2, Ends: map[int32]int64{1: 2, 3: 2}}}, progress)
		results, err := client.ElectLeaders(ctx, admin.Preferred, tp)
		require.NoError(t, err)
		require.ErrorIs(t, results[0].Err, rillog.ErrPreferredLeaderNotAvailable)

		c.Restart(2)
		c.Settle()
		results, err = client.ElectAllLeaders(ctx, admin.Preferred)
		require.NoError(t, err)
		assert.Equal(t, []admin.ElectionResult{{Topic: "t", Elected: true}}, results)
		assert.EqualValues(t, 2, firstPartition(t, client).Leader)
	})
}

func TestOnlyAnUncleanElectionPassesOverTheEligibleReplica(t *testing.T) {
	onCluster(t, func(t *testing.T, c *brokertest.Cluster, client *admin.Client) {
		c.CreateTopic(admin.Topic{Name: "t", Assignment: [][]int32{{2, 3}}, Settings: map[string]string{"min.insync.replicas": "1"}})
		c.Stop(3)
		fill(t, c.Conn(), 1)
		c.Isolate(2)
		c.Restart(3)
		c.Kill(2)
		c.Heal()
		c.Await("the partition to be offline, and broker 3 back", func() bool {
			p := firstPartition(t, client)
			return p.Leader < 0 && slices.Equal(p.Offline, []int32{2})
		})
		assert.Equal(t, []int32{2}, firstPartition(t, client).Eligible)

		results, err := client.ElectLeaders(t.Context(), admin.Unclean, admin.TopicPartition{Topic: "t"})
		require.NoError(t, err)
		assert.Equal(t, []admin.ElectionResult{{Topic: "t", Elected: true}}, results)
		assert.EqualValues(t, 3, firstPartition(t, client).Leader)
	})
}

func TestAThrottledMoveShowsProgressAndIsCancelledOrFinished(t *testing.T) {
	onCluster(t, func(t *testing.T, c *brokertest.Cluster, client *admin.Client) {
		ctx := t.Context()
		c.CreateTopic(admin.Topic{Name: "t", Assignment: [][]int32{{1, 2}}})
		fill(t, c.Conn(), 150)
		plan, err := admin.Plan([]admin.Assignment{{Topic: "t", Replicas: []int32{1, 2}}}, []admin.Broker{{ID: 2}, {ID: 3}}, 0)
		require.NoError(t, err)
		moving := func() []admin.Reassignment {
			moves, err := client.ListReassignments(ctx)
			require.NoError(t, err)
			return moves
		}
		require.NoError(t, client.Throttle(ctx, plan, 10_000))
		require.NoError(t, client.Reassign(ctx, plan))
		time.Sleep(5 * time.Second)
		moves := moving()
		require.Len(t, moves, 1)
		assert.Equal(t, [][]int32{{3}, {1}, {2, 3}}, [][]int32{moves[0].Adding, moves[0].Removing, moves[0].Target()})
		progress, err := client.ReplicaProgress(ctx, "t")
		require.NoError(t, err)
		require.Contains(t, progress[0].Ends, int32(3))
		assert.Less(t, progress[0].Ends[3], progress[0].HighWatermark)

		require.NoError(t, client.CancelReassignments(ctx, admin.TopicPartition{Topic: "t"}))
		assert.Empty(t, moving())
		assert.ElementsMatch(t, []int32{1, 2}, firstPartition(t, client).Replicas)

		require.NoError(t, client.Reassign(ctx, plan))
		require.NoError(t, client.Unthrottle(ctx, "t"))
		c.Await("the move to end", func() bool { return slices.Equal(firstPartition(t, client).Replicas, []int32{2, 3}) })
		c.Settle()
		progress, err = client.ReplicaProgress(ctx, "t")
		require.NoError(t, err)
		assert.Equal(t, map[int32]int64{2: 150, 3: 150}, progress[0].Ends)
	})
}
