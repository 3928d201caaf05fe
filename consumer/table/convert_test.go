package table_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func ownSettings(t *testing.T, conn rillog.Conn) map[string]string {
	t.Helper()
	settings, err := admin.New(conn).TopicSettings(t.Context(), accounts)
	require.NoError(t, err)
	own := map[string]string{}
	for _, s := range settings {
		if s.Source == admin.SourceTopic {
			own[s.Name] = s.Value
		}
	}
	return own
}

func misplaced(key string) rillog.Record {
	rec := record(key, "0")
	rec.Route = rillog.ToPartition(1 - producer.PartitionForKey(rec.Key, 2))
	return rec
}

func TestATopicBecomesATableWithoutItsAbortedRecords(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 3}, func(t *testing.T, c *brokertest.Cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		c.CreateTopic(admin.Topic{Name: accounts, Partitions: 2, ReplicationFactor: 3})
		txn := newProducer(t, c.Conn(), producer.Config{TransactionalID: "t"})
		begin := func(records ...rillog.Record) {
			require.NoError(t, txn.Begin(ctx))
			for _, rec := range records {
				require.NoError(t, errorOf(txn.Send(ctx, rec)))
			}
		}
		begin(record("ada", "1"))
		require.NoError(t, txn.Commit(ctx))
		begin(record("ada", "2"), record("bob", "2"), misplaced("eve"))
		require.NoError(t, txn.Abort(ctx))
		for _, err := range table.Records(ctx, c.Conn(), accounts, []byte("ada"), 0) {
			require.ErrorIs(t, err, table.ErrNotTable)
		}

		begin(record("ada", "3"))
		short, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		require.ErrorContains(t, errorOf(table.Open[int](short, c.Conn(), accounts, table.Config{})), "its transaction to end; the topic refuses")
		require.NoError(t, txn.Commit(ctx))

		var racing sync.WaitGroup
		for range 3 {
			racing.Go(func() {
				tab, err := table.Open[int](ctx, c.Conn(), accounts, table.Config{})
				if assert.NoError(t, err) {
					assert.NoError(t, tab.Close(ctx))
				}
			})
		}
		racing.Wait()
		assert.Equal(t, map[string]string{"rillog.table": "true", "retention.ms": "-1", "retention.bytes": "-1"}, ownSettings(t, c.Conn()))
		tab := openTable[int](t, c.Conn(), table.Config{})
		for range 2 {
			var values []int
			for e, err := range tab.History(ctx, "ada") {
				require.NoError(t, err)
				values = append(values, e.Value)
			}
			assert.Equal(t, []int{1, 3}, values)
			require.ErrorIs(t, errorOf(tab.Get(ctx, "bob")), table.ErrNotFound)
			leader := c.Leader(accounts, producer.PartitionForKey([]byte("ada"), 2))
			c.Kill(leader)
			c.Restart(leader)
		}
		mustAppend(t, tab, "bob", table.Absent, 1)
	})
}

func TestATopicWithAKeyOutOfPlaceIsLeftAsItIs(t *testing.T) {
	for why, rec := range map[string]rillog.Record{`the key "eve" belongs in partition`: misplaced("eve"), "needs a key": {Topic: accounts}} {
		onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
			ctx, topics := t.Context(), admin.New(c.Conn())
			c.CreateTopic(admin.Topic{Name: accounts, Partitions: 2})
			require.NoError(t, errorOf(newProducer(t, c.Conn(), producer.Config{}).Send(ctx, rec)))
			require.ErrorContains(t, topics.ReconfigureTopic(ctx, accounts, map[string]string{"rillog.table": "true"}), "table.Open checks that")
			// The second time is as if the record had come after the first check.
			for _, set := range []map[string]string{nil, {"rillog.table": "converting"}} {
				if set != nil {
					require.NoError(t, topics.ReconfigureTopic(ctx, accounts, set))
				}
				_, err := table.Open[int](ctx, c.Conn(), accounts, table.Config{})
				require.ErrorIs(t, err, rillog.ErrInvalidRecord)
				require.ErrorContains(t, err, why)
				assert.Empty(t, ownSettings(t, c.Conn()))
			}
		})
	}
}

func TestOnlyATableHasIndexFiles(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		ctx, id := t.Context(), c.IDs()[0]
		indexed := func() bool { return strings.Contains(strings.Join(c.Files(id), " "), ".keys") }
		c.CreateTopic(admin.Topic{Name: accounts, Partitions: 1, Settings: map[string]string{"segment.bytes": "1024"}})
		p := newProducer(t, c.Conn(), producer.Config{})
		for range 3 {
			require.NoError(t, errorOf(p.Send(ctx, record("ada", strings.Repeat("x", 600<<10)))))
		}
		require.False(t, indexed())
		tab := openTable[[]byte](t, c.Conn(), table.Config{})
		c.Await("the index is built", indexed)

		require.NoError(t, admin.New(c.Conn()).ReconfigureTopic(ctx, accounts, map[string]string{"rillog.table": "false"}))
		c.Await("the index is removed", func() bool { return !indexed() })
		require.ErrorIs(t, errorOf(tab.Get(ctx, "ada")), table.ErrNotTable)
		require.ErrorIs(t, errorOf(tab.Append(ctx, "ada", table.Any, nil)), table.ErrNotTable)
		require.ErrorContains(t, errorOf(table.Open[int](ctx, c.Conn(), accounts, table.Config{})), "remove that setting")
	})
}

func TestNoDefaultMakesTables(t *testing.T) {
	_, err := broker.Open(t.Context(), broker.Config{Dir: t.TempDir(), TopicDefaults: map[string]string{"rillog.table": "true"}})
	require.ErrorIs(t, err, rillog.ErrInvalidConfig)
}
