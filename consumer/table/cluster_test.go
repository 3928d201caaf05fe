package table_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

// onThreeBrokers gives a table of one partition, in which ada is at version 1.
func onThreeBrokers(t *testing.T, test func(t *testing.T, c *brokertest.Cluster, tab *table.Table[int], leader int32)) {
	brokertest.Run(t, brokertest.Config{Brokers: 3}, func(t *testing.T, c *brokertest.Cluster) {
		tab := openTable[int](t, c.Conn(), table.Config{Partitions: 1, ReplicationFactor: 3})
		mustAppend(t, tab, "ada", table.Absent, 1)
		test(t, c, tab, c.Leader(accounts, 0))
	})
}

// inBackground starts a call, and returns once it can get no further.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func awaitEnd(c *brokertest.Cluster, id int32, end int64, committed bool) {
	c.Await("the write is in the log", func() bool {
		r, err := c.Replica(id, accounts, 0)
		return err == nil && r.Offsets().End == end && (!committed || r.Offsets().HighWatermark == end)
	})
}

func TestARetryGetsItsFirstAnswerFromAnyLeader(t *testing.T) {
	for _, failover := range []bool{false, true} {
		onThreeBrokers(t, func(t *testing.T, c *brokertest.Cluster, tab *table.Table[int], leader int32) {
			c.LoseReplies(brokertest.Clients, leader)
			var version table.Version
			result := inBackground(func() (err error) {
				version, err = tab.Append(t.Context(), "ada", 1, 2, 3)
				return err
			})
			awaitEnd(c, leader, 3, true)
			mustAppend(t, openTable[int](t, c.Broker(c.Others(leader)[0]), table.Config{}), "ada", 3, 4)
			if failover {
				c.Kill(leader)
			} else {
				c.Disconnect(brokertest.Clients, leader)
			}
			c.Heal()
			require.NoError(t, <-result)
			assert.Equal(t, table.Version(3), version)
			assert.Equal(t, []string{"1@1", "2@2", "3@3", "4@4"}, events(t, tab.History(t.Context(), "ada")))
		})
	}
}

func TestAReplacedLeaderAnswersNoReadAndNoConflict(t *testing.T) {
	onThreeBrokers(t, func(t *testing.T, c *brokertest.Cluster, _ *table.Table[int], leader int32) {
		old := openTable[int](t, c.Broker(leader), table.Config{})
		mustAppend(t, old, "bob", table.Absent, 1)
		require.NoError(t, errorOf(old.Get(t.Context(), "ada")))
		others := c.Others(leader)
		fresh := openTable[int](t, c.Broker(others[0]), table.Config{})
		c.Pause(leader) // its session expires without its knowing, and its own clients go on
		version := mustAppend(t, fresh, "ada", 1, 2)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		appended := inBackground(func() error { return errorOf(old.Append(ctx, "ada", version, 3)) })
		require.ErrorIs(t, errorOf(old.Get(ctx, "ada")), context.DeadlineExceeded)
		require.ErrorIs(t, <-appended, context.DeadlineExceeded)
		c.Resume(leader)
		e, err := old.Get(t.Context(), "ada")
		require.NoError(t, err)
		assert.GreaterOrEqual(t, e.Version, version)
	})
}

func TestAWriteThatIsNeverCommittedCausesNoConflictAndIsNeverRead(t *testing.T) {
	onThreeBrokers(t, func(t *testing.T, c *brokertest.Cluster, tab *table.Table[int], leader int32) {
		doomed, err := table.Open[int](t.Context(), c.Conn(), accounts, table.Config{})
		require.NoError(t, err)
		mustAppend(t, doomed, "bob", table.Absent, 1)
		for _, id := range c.Others(leader) {
			c.Cut(leader, id)
		}
		ctx, cancel := context.WithCancel(t.Context())
		abandoned := inBackground(func() error { return errorOf(doomed.Append(ctx, "ada", 1, -1)) })
		awaitEnd(c, leader, 3, false)
		cancel()
		require.ErrorIs(t, <-abandoned, rillog.ErrOutcomeUnknown)
		short, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		require.ErrorIs(t, doomed.Close(short), context.DeadlineExceeded)

		var read table.Entry[int]
		got := inBackground(func() (err error) {
			read, err = tab.Get(t.Context(), "ada")
			return err
		})
		appended := inBackground(func() error { return errorOf(tab.Append(t.Context(), "ada", 1, 2)) })
		c.Kill(leader)
		require.NoError(t, <-appended)
		require.NoError(t, <-got)
		assert.Positive(t, read.Value)
		assert.Equal(t, []string{"1@1", "2@3"}, events(t, tab.History(t.Context(), "ada")))
	})
}

func TestAReadAndAConflictWaitForTheSyncOfWhatTheySaw(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		tab, other := openTable[int](t, c.Conn(), table.Config{Partitions: 1}), openTable[int](t, c.Conn(), table.Config{})
		version := mustAppend(t, tab, "ada", table.Absent, 1)
		mustAppend(t, other, "bob", table.Absent, 1)
		c.InterceptDisk(c.IDs()[0], func(op, _ string) error {
			if op == "sync" {
				time.Sleep(time.Second)
			}
			return nil
		})
		appended := inBackground(func() error { return errorOf(tab.Append(t.Context(), "ada", version, 2)) })
		awaitEnd(c, c.IDs()[0], 3, false)

		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		rival := inBackground(func() error { return errorOf(other.Append(ctx, "ada", version, 3)) })
		require.ErrorIs(t, errorOf(other.Get(ctx, "ada")), context.DeadlineExceeded)
		require.ErrorIs(t, <-rival, context.DeadlineExceeded)
		require.NoError(t, <-appended)
		assert.Equal(t, []string{"1@1", "2@3"}, events(t, other.History(t.Context(), "ada")))
	})
}

func TestAFollowerThatIsCutOffLeavesTheISROfATableThatIsOnlyRead(t *testing.T) {
	onThreeBrokers(t, func(t *testing.T, c *brokertest.Cluster, tab *table.Table[int], leader int32) {
		began := time.Now()
		require.NoError(t, errorOf(tab.Get(t.Context(), "ada")))
		require.Less(t, time.Since(began), 50*time.Millisecond, "a read waits for no fetch to time out")
		c.Cut(leader, c.Others(leader)[0])
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		require.NoError(t, errorOf(tab.Get(ctx, "ada")))
		assert.Equal(t, leader, c.Leader(accounts, 0))
	})
}

func TestALatestOnlyTableKeepsItsVersionsThroughCompactionAndPowerCuts(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 2}, func(t *testing.T, c *brokertest.Cluster) {
		ctx := t.Context()
		tab := openTable[string](t, c.Conn(), table.Config{Partitions: 1, ReplicationFactor: 2, LatestOnly: true, Settings: map[string]string{"segment.bytes": "1024"}})
		versions := map[string]table.Version{}
		for round := range 3 {
			for i := range 30 {
				key := fmt.Sprint(i % 5)
				versions[key] = mustAppend(t, tab, key, versions[key], strings.Repeat("x", 100))
			}
			c.Await("compaction", func() bool { return len(events(t, tab.History(ctx, "0"))) <= 2 })
			if round == 1 {
				c.PowerOff(c.IDs()...)
				c.Restart(c.IDs()...)
			}
			for key, version := range versions {
				e, err := tab.Get(ctx, key)
				require.NoError(t, err)
				require.Equal(t, version, e.Version)
			}
		}
	})
}

func TestAPartitionThatWaitsHoldsUpNoReadOfAnother(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 3}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: accounts, Assignment: [][]int32{{1, 2}, {1, 3}}, Settings: map[string]string{"rillog.table": "true"}})
		tab := openTable[int](t, c.Conn(), table.Config{})
		var keys [2]string
		for i := range 20 {
			keys[producer.PartitionForKey(fmt.Append(nil, i), 2)] = fmt.Sprint(i)
		}
		mustAppend(t, tab, keys[0], table.Absent, 1)
		mustAppend(t, tab, keys[1], table.Absent, 1)
		c.Cut(1, 2)
		var stuck []<-chan error
		for range 5 {
			stuck = append(stuck, inBackground(func() error { return errorOf(tab.Get(t.Context(), keys[0])) }))
		}
		for range 5 {
			began := time.Now()
			require.NoError(t, errorOf(tab.Get(t.Context(), keys[1])))
			require.Less(t, time.Since(began), 600*time.Millisecond)
			time.Sleep(time.Second)
		}
		require.Empty(t, stuck[0])
		c.Heal()
		for _, result := range stuck {
			require.NoError(t, <-result)
		}
	})
}

func TestAWriteIsNotTakenForARetryOfOneThatConflicted(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 2}, func(t *testing.T, c *brokertest.Cluster) {
		tab := openTable[int](t, c.Conn(), table.Config{Partitions: 1, ReplicationFactor: 2, Settings: map[string]string{"min.insync.replicas": "1"}})
		mustAppend(t, tab, "ada", table.Absent, 1)
		first := c.Leader(accounts, 0)
		second, deleter := c.Others(first)[0], openTable[int](t, c.Conn(), table.Config{})
		mustAppend(t, deleter, "bob", table.Absent, 1)

		// Only the first leader gets a delete, and an append that it allows.
		c.Cut(first, second)
		ctx, cancel := context.WithCancel(t.Context())
		deleted := inBackground(func() error { return errorOf(deleter.Delete(ctx, "ada", 1)) })
		awaitEnd(c, first, 3, false)
		cancel()
		require.ErrorIs(t, <-deleted, rillog.ErrOutcomeUnknown)
		appended := inBackground(func() error { return errorOf(tab.Append(t.Context(), "ada", table.Absent, 2)) })
		awaitEnd(c, first, 4, false)
		c.Kill(first)
		require.ErrorIs(t, <-appended, table.ErrConflict)

		c.Kill(second)
		c.Restart(first)
		c.Await("an unclean election", func() bool {
			result, err := admin.New(c.Conn()).ElectReplica(t.Context(), admin.TopicPartition{Topic: accounts}, first)
			return err == nil && result.Err == nil
		})
		mustAppend(t, tab, "eve", table.Absent, 3)
		assert.Equal(t, []string{"3@5"}, events(t, tab.History(t.Context(), "eve")))
	})
}
