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
