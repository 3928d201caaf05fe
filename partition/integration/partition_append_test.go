package integration_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/producer"
)

func TestAnAppendIsOnEveryDiskWhenItReturns(t *testing.T) {
	withCluster(t, nil, func(t *testing.T, c *cluster) {
		c.append("a")
		first, err := c.on(c.a).Append(t.Context(), entries("b", "c")...)
		require.NoError(t, err)
		require.EqualValues(t, 1, first)
		c.PowerOff(c.a, c.b, c.c)
		c.EmptyDisk(c.a)
		c.Restart(c.b, c.c)
		c.Settle()
		got, err := readAll(t.Context(), c.on(c.Leader("t", 0)), 0)
		require.NoError(t, err)
		require.Equal(t, []string{"a", "b", "c"}, got)
	})
}

func TestAnAppendIsRefusedAsASendIs(t *testing.T) {
	cfg := brokertest.Config{Brokers: 1, Configure: func(_ int32, cfg *broker.Config) { cfg.Storage.BudgetBytes = 64 << 20 }}
	brokertest.Run(t, cfg, func(t *testing.T, c *brokertest.Cluster) {
		ctx, key := t.Context(), []byte("k")
		c.CreateTopic(admin.Topic{Name: "t", Partitions: 1, Settings: map[string]string{
			"cleanup.policy": "compact", "max.message.bytes": "900000", "message.timestamp.before.max.ms": "60000",
		}})
		part, err := c.Broker(1).Partition("t", 0)
		require.NoError(t, err)
		p, err := producer.New(c.Conn(), producer.Config{})
		require.NoError(t, err)
		defer func() { require.NoError(t, p.Close(ctx)) }()
		refused := func(want error, e log.Entry) {
			t.Helper()
			end := part.Offsets().End
			offset, err := part.Append(ctx, log.Entry{Key: key}, e)
			require.ErrorIs(t, err, want)
			require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
			require.EqualValues(t, -1, offset)
			require.Equal(t, end, part.Offsets().End)
			_, err = p.Send(ctx, rillog.Record{Topic: "t", Key: e.Key, Value: e.Value, Timestamp: e.Timestamp})
			require.ErrorIs(t, err, want)
		}
		refused(rillog.ErrInvalidRecord, log.Entry{Value: []byte("no key")})
		refused(rillog.ErrRecordTooLarge, log.Entry{Key: key, Value: make([]byte, 900_000)})
		refused(rillog.ErrInvalidTimestamp, log.Entry{Key: key, Timestamp: time.Now().Add(48 * time.Hour)})
		refused(rillog.ErrInvalidTimestamp, log.Entry{Key: key, Timestamp: time.Now().Add(-time.Hour)})
		refused(rillog.ErrInvalidTimestamp, log.Entry{Key: key, Timestamp: time.UnixMilli(-1)})

		_, err = part.Append(ctx)
		require.ErrorIs(t, err, rillog.ErrInvalidRecord)
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		_, err = part.Append(cancelled, log.Entry{Key: key})
		require.ErrorIs(t, err, context.Canceled)
		require.Zero(t, part.Offsets().End)

		large := log.Entry{Key: key, Value: make([]byte, 800_000)}
		for err = nil; err == nil; _, err = part.Append(ctx, large) {
			require.Less(t, part.Size(), int64(64<<20))
		}
		refused(rillog.ErrDiskFull, large)
	})
}

func TestAnAppendIsStoredInTheTopicsCompression(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t", Settings: map[string]string{"compression.type": "gzip"}})
		part, err := c.Broker(1).Partition("t", 0)
		require.NoError(t, err)
		want := log.Entry{
			Timestamp: time.UnixMilli(5), Key: []byte("k"), Value: []byte(strings.Repeat("x", 100_000)),
			Headers: []rillog.Header{{Key: "h", Value: []byte("v")}},
		}
		_, err = part.Append(t.Context(), want)
		require.NoError(t, err)
		require.Less(t, part.Size(), int64(10_000))
		var got []log.Entry
		for e, err := range part.Read(t.Context(), 0) {
			require.NoError(t, err)
			got = append(got, e)
		}
		require.Equal(t, []log.Entry{want}, got)
	})
}

func TestAnInternalTopicTakesNoAppend(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		p, err := producer.New(c.Conn(), producer.Config{TransactionalID: "x"})
		require.NoError(t, err)
		require.NoError(t, p.Begin(t.Context())) // creates the topic
		require.NoError(t, p.Close(t.Context()))
		c.Settle()
		part, err := c.Broker(1).Partition("__transaction_state", 0)
		require.NoError(t, err)
		_, err = part.Append(t.Context(), log.Entry{Key: []byte("k")})
		require.ErrorIs(t, err, rillog.ErrInvalidTopic)
	})
}

func TestAnAppendNeedsTheLeaderAndEnoughReplicas(t *testing.T) {
	withCluster(t, map[string]string{"min.insync.replicas": "2"}, func(t *testing.T, c *cluster) {
		_, err := c.on(c.b).Append(t.Context(), entries("x")...)
		require.ErrorIs(t, err, rillog.ErrNotLeader)
		c.Stop(c.b, c.c)
		c.Settle()
		_, err = c.on(c.a).Append(t.Context(), entries("x")...)
		require.ErrorIs(t, err, rillog.ErrNotEnoughReplicas)
		require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.Zero(t, c.on(c.a).Offsets().End)
	})
}

func TestALeaderThatIsCutOffAcknowledgesNothing(t *testing.T) {
	withCluster(t, nil, func(t *testing.T, c *cluster) {
		c.append("kept")
		old := c.on(c.a)
		c.Isolate(c.a)
		_, err := old.Append(t.Context(), entries("unknown")...)
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
		_, err = old.Append(t.Context(), entries("refused")...)
		require.ErrorIs(t, err, rillog.ErrNotLeader)
		require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)

		seen := c.follow(c.a, 0)
		c.append("new")
		c.Heal()
		require.Equal(t, []string{"kept", "new"}, seen.await(2))
	})
}

func TestADeposedTaskCannotWriteThoughItsBrokerLeadsAgain(t *testing.T) {
	withCluster(t, nil, func(t *testing.T, c *cluster) {
		p := c.on(c.a)
		old := p.LeaderEpoch()
		_, err := p.AppendInEpoch(t.Context(), old, entries("x")...)
		require.NoError(t, err)
		c.elect(c.b)
		c.elect(c.a)
		for _, epoch := range []int32{old, -1} {
			_, err = p.AppendInEpoch(t.Context(), epoch, entries("y")...)
			require.ErrorIs(t, err, rillog.ErrFencedLeaderEpoch)
		}
		offset, err := p.AppendInEpoch(t.Context(), p.LeaderEpoch(), entries("z")...)
		require.NoError(t, err)
		require.EqualValues(t, 1, offset)
	})
}
