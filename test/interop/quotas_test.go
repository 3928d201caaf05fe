package interop

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func TestKafkasConfigsToolSetsQuotas(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.tool(t, configsTool, "--alter --user alice --client app --add-config producer_byte_rate=1000,consumer_byte_rate=2000")
	s.tool(t, configsTool, "--alter --user alice --client app --delete-config producer_byte_rate")
	s.tool(t, configsTool, "--alter --user-defaults --add-config producer_byte_rate=3000")
	ours := admin.New(s.dial(t))
	require.NoError(t, ours.SetQuota(t.Context(), admin.Quota{ClientID: admin.DefaultEntity, FetchRate: 4000}))
	quotas, err := ours.ListQuotas(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []admin.Quota{
		{ClientID: admin.DefaultEntity, FetchRate: 4000}, {User: admin.DefaultEntity, ProduceRate: 3000}, {User: "alice", ClientID: "app", FetchRate: 2000},
	}, quotas)

	for flags, want := range map[string]string{
		"--user alice --client app":                "Quota configs for user-principal 'alice', client-id 'app' are consumer_byte_rate=2000.0\n",
		"--entity-type users":                      "Quota configs for the default user-principal are producer_byte_rate=3000.0\n",
		"--entity-type clients --entity-default":   "Quota configs for the default client-id are consumer_byte_rate=4000.0\n",
		"--entity-type clients --entity-name none": "",
		"--entity-type ips":                        "",
	} {
		assert.Equal(t, want, s.tool(t, configsTool, "--describe "+flags), flags)
	}
	for _, bad := range []string{"0", "-1", "1.5"} {
		assert.Contains(t, s.refusal(t, configsTool, "--alter --client app --add-config producer_byte_rate="+bad), "InvalidRequestException")
	}
}

// throttles counts what franz-go is told.
type throttles struct{ seen chan struct{} }

func (h throttles) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) {
	select {
	case h.seen <- struct{}{}:
	default:
	}
}

// overBurst is how much longer than either broker's burst of about ten seconds the topic takes at the quota's rate.
const overBurst = 4 * time.Second

func TestClientsOverTheirQuotasAreThrottledAndLoseNothing(t *testing.T) {
	t.Parallel()
	const rate, perSecond = 100_000, 10
	const count = perSecond * int(10+overBurst/time.Second)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	s := startBroker(t)
	s.createTopic(t, "t", 1, nil)
	var pauses, consumerLog output
	conn, err := remote.Dial(ctx, remote.Config{Brokers: []string{s.addr}, Logger: slog.New(slog.NewTextHandler(&pauses, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close(ctx)) }()
	require.NoError(t, admin.New(conn).SetQuota(ctx, admin.Quota{ClientID: admin.DefaultEntity, ProduceRate: rate, FetchRate: rate}))

	p, err := producer.New(conn, producer.Config{ClientID: "writer"})
	require.NoError(t, err)
	defer func() { assert.NoError(t, p.Close(ctx)) }()
	sent := 0
	for ; sent < count || !strings.Contains(pauses.String(), "client_id=writer"); sent++ {
		require.Less(t, sent, 3*count, "the producer was never throttled")
		_, err := p.Send(ctx, rillog.Record{Topic: "t", Value: make([]byte, rate/perSecond)})
		require.NoError(t, err)
	}

	readUntilThrottled(t, func() bool {
		c, err := consumer.New(conn, consumer.Config{ClientID: "reader", Topics: []string{"t"}, PartitionMaxBytes: rate / 2, Logger: slog.New(slog.NewTextHandler(&consumerLog, nil))})
		require.NoError(t, err)
		defer func() { assert.NoError(t, c.Close(ctx)) }()
		read := 0
		for r, err := range c.CatchUp(ctx) {
			require.NoError(t, err)
			require.EqualValues(t, read, r.Offset)
			read++
		}
		assert.Equal(t, sent, read)
		return strings.Contains(pauses.String(), "client_id=reader")
	})
	assert.NotContains(t, consumerLog.String(), "error")

	hook := throttles{make(chan struct{}, 1)}
	readUntilThrottled(t, func() bool {
		franz := s.franz(t, kgo.ConsumeTopics("t"), kgo.FetchMaxPartitionBytes(rate/2), kgo.WithHooks(hook))
		for read := 0; read < sent; {
			fetches := franz.PollFetches(ctx)
			require.NoError(t, fetches.Err())
			read += fetches.NumRecords()
		}
		return len(hook.seen) > 0
	})
}

// readUntilThrottled has a client read the topic again only if it was slow enough to stay within its quota.
func readUntilThrottled(t *testing.T, readAll func() (throttled bool)) {
	t.Helper()
	for began := time.Now(); !readAll(); began = time.Now() {
		require.Greater(t, time.Since(began), overBurst/2, "it went over its quota and was not throttled")
	}
}
