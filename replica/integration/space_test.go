package integration_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
)

const budget = 8 << 20

func withBudget(on ...int32) brokertest.Config {
	return brokertest.Config{Configure: func(id int32, cfg *broker.Config) {
		if cfg.LeaderRebalanceInterval = 2 * time.Second; slices.Contains(on, id) {
			cfg.Storage.BudgetBytes = budget
		}
	}}
}

// fill sends until a record is refused for lack of room.
func (o *orders) fill() {
	o.t.Helper()
	for range 4 * budget >> 17 {
		value := string(make([]byte, 1<<17))
		if _, err := o.producer.Send(o.t.Context(), rillog.Record{Topic: "orders", Value: []byte(value)}); err != nil {
			require.ErrorIs(o.t, err, rillog.ErrDiskFull)
			require.NotErrorIs(o.t, err, rillog.ErrOutcomeUnknown)
			return
		}
		o.acked = append(o.acked, value)
	}
	o.t.Fatal("no record was refused")
}

func (o *orders) awaitLeader(id int32) {
	o.t.Helper()
	o.Await("a new leader", func() bool { return o.describe().Leader == id && o.on(o.a).Leader() == id })
}

func TestAFullLeaderHandsOverAndIsGivenNothingUntilItHasRoom(t *testing.T) {
	brokertest.Each(t, withBudget(1), func(t *testing.T, c *brokertest.Cluster) {
		o := newOrders(t, c, map[string]string{"segment.bytes": "1048576"}, 1, 2, 3)
		o.CreateTopic(admin.Topic{Name: "idle", Assignment: [][]int32{{1, 2, 3}, {3, 1, 2}}})
		o.fill()
		refused := time.Now()
		o.awaitLeader(2)
		require.Less(t, time.Since(refused), 4*time.Second)
		o.sendSized(2, 1<<17)

		// It stays in sync where nothing is written, so only its disk keeps it from leading there.
		time.Sleep(5 * time.Second)
		require.EqualValues(t, 2, o.Leader("idle", 0), "after a rebalance")
		o.Stop(3)
		require.EqualValues(t, 2, o.Leader("idle", 1), "after a failover")
		o.Restart(3)
		o.awaitISR(2, 2, 3)
		require.NoError(t, o.admin.CreateTopic(t.Context(), admin.Topic{Name: "new", Partitions: 3, ReplicationFactor: 2}))
		info, err := o.admin.DescribeTopic(t.Context(), "new")
		require.NoError(t, err)
		for _, p := range info.Partitions {
			require.ElementsMatch(t, []int32{2, 3}, p.Replicas)
		}

		_, err = o.admin.DeleteRecords(t.Context(), "orders", 0, int64(len(o.acked)-1))
		require.NoError(t, err)
		o.awaitLeader(1)
		o.send(1)
		o.verify()
	})
}

func TestReplicasThatAreEquallyFullKeepTheirLeaderAndCommitOffsets(t *testing.T) {
	for _, minISR := range []string{"1", "2"} {
		t.Run("min.insync.replicas="+minISR, func(t *testing.T) {
			brokertest.Run(t, withBudget(1, 2, 3), func(t *testing.T, c *brokertest.Cluster) {
				o := newOrders(t, c, map[string]string{"min.insync.replicas": minISR}, 1, 2, 3)
				before := o.describe()
				o.fill()
				for i := range 15 {
					time.Sleep(2 * time.Second)
					o.fill()
					require.NoError(t, o.admin.ResetOffsets(t.Context(), "readers", []admin.Offset{{Topic: "orders", Offset: int64(i)}}))
				}
				require.Equal(t, before, o.describe())
			})
		})
	}
}

func TestALeaderHandsOverWhenWritesFailThoughItsDiskShowsRoom(t *testing.T) {
	withOrders(t, withBudget(), nil, func(t *testing.T, o *orders) {
		o.elect(o.b)
		o.send(2)
		o.FillDisk(o.b)
		o.fill()
		o.awaitLeader(o.a)
		o.sendSized(2, 200<<10)
		o.HealDisk(o.b)
		o.awaitLeader(o.b)
		o.verifyEach()
	})
}
