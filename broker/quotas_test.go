package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/producer"
)

// A quota of quotaRate lets ten records of that size through at once, and then one a second.
const quotaRate = 10_000

func secondsOf(do func()) float64 {
	began := time.Now()
	do()
	return time.Since(began).Seconds()
}

func TestQuotasSlowOnlyTheirOwnClientsAndLoseNothing(t *testing.T) {
	withSecuredCluster(t, 1, withTokens(), func(t *testing.T, c *securedCluster) {
		b, root := c.brokers[0], c.as("root")
		createTopic(t, b, "t", nil)
		grant(t, b, admin.OnTopic, "t", admin.OpAll)
		require.NoError(t, root.SetQuota(t.Context(), admin.Quota{User: "alice", ProduceRate: quotaRate, FetchRate: quotaRate}))
		alice, sent := c.connAs(loginOf("alice")), stored{}

		assert.InDelta(t, 19, secondsOf(func() { sent = send(t, newProducer(t, alice), "t", 30, quotaRate) }), 1)
		assert.InDelta(t, 19, secondsOf(func() { require.Equal(t, sent, read(t, alice, "t", "")) }), 2)
		assert.Less(t, secondsOf(func() { require.Equal(t, sent, read(t, c.connAs(loginOf("root")), "t", "")) }), 1.0)

		require.NoError(t, root.SetQuota(t.Context(), admin.Quota{User: admin.DefaultEntity, ProduceRate: 1}))
		for _, exempt := range []rillog.Conn{b, c.connAs(loginOf("broker"))} {
			assert.Less(t, secondsOf(func() { send(t, newProducer(t, exempt), "t", 30, quotaRate) }), 1.0)
		}
		for _, user := range []string{"alice", admin.DefaultEntity} {
			require.NoError(t, root.SetQuota(t.Context(), admin.Quota{User: user}))
		}
		assert.Less(t, secondsOf(func() { send(t, newProducer(t, alice), "t", 30, quotaRate) }), 1.0)
	})
}

func TestAClientThatIgnoresItsThrottleIsNotRead(t *testing.T) {
	withSecuredCluster(t, 1, nil, func(t *testing.T, c *securedCluster) {
		createTopic(t, c.brokers[0], "t", nil)
		require.NoError(t, admin.New(c.brokers[0]).SetQuota(t.Context(), admin.Quota{ClientID: admin.DefaultEntity, ProduceRate: quotaRate}))
		conn, err := c.dial(t.Context(), c.brokers[0].Addr())
		require.NoError(t, err)
		defer func() { _ = conn.Close() }()
		var builder batch.Builder
		batch.Add(&builder, 1, nil, make([]byte, 15*quotaRate), nil)
		records, err := builder.Finish(batch.NoProducer(), batch.None, nil)
		require.NoError(t, err)
		req := &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}}

		for _, want := range []struct{ waited, throttle float64 }{{0, 5}, {5, 15}, {15, 15}} {
			var resp *kmsg.ProduceResponse
			assert.InDelta(t, want.waited, secondsOf(func() { resp = answerTo[*kmsg.ProduceResponse](t, rawClient{conn}, req) }), 0.1)
			assert.Empty(t, codesIn(resp))
			assert.InDelta(t, want.throttle, float64(resp.ThrottleMillis)/1000, 0.1)
		}
	})
}

func TestOurProducerWaitsOutAThrottleLongerThanItsRequestTimeout(t *testing.T) {
	withSecuredCluster(t, 1, nil, func(t *testing.T, c *securedCluster) {
		createTopic(t, c.brokers[0], "t", nil)
		require.NoError(t, admin.New(c.brokers[0]).SetQuota(t.Context(), admin.Quota{ClientID: "slow", ProduceRate: quotaRate}))
		p, err := producer.New(c.connAs(rillog.Login{}), producer.Config{ClientID: "slow", RequestTimeout: 3 * time.Second})
		require.NoError(t, err)
		closeAtEnd(t, p)
		var sent stored
		assert.InDelta(t, 50, secondsOf(func() { sent = send(t, p, "t", 4, 20*quotaRate) }), 2)
		require.Equal(t, sent, read(t, c.brokers[0], "t", ""))
	})
}

func TestQuotasAreListedAsSetAndBadOnesRefused(t *testing.T) {
	withSecuredCluster(t, 2, withTokens(), func(t *testing.T, c *securedCluster) {
		root := c.as("root")
		want := []admin.Quota{
			{ClientID: admin.DefaultEntity, FetchRate: 1},
			{ClientID: "a:b/../%", ProduceRate: 1<<63 - 1},
			{User: admin.DefaultEntity, ClientID: "app", ProduceRate: 3, FetchRate: 4},
			{User: "CN=alice,O=é", ProduceRate: 5},
		}
		for _, q := range want {
			require.NoError(t, root.SetQuota(t.Context(), q))
		}
		for _, bad := range []admin.Quota{{ProduceRate: 1}, {User: "u", FetchRate: -1}, {User: strings.Repeat("u", 1025), FetchRate: 1}, {ClientID: "\xff", FetchRate: 1}} {
			require.ErrorIs(t, root.SetQuota(t.Context(), bad), rillog.ErrInvalidRequest)
		}
		time.Sleep(time.Second) // of fake time, for every broker to hear
		for _, b := range c.brokers {
			got, err := admin.New(b).ListQuotas(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	})
}
