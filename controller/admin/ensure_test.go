package admin_test

import (
	"bytes"
	"crypto/rand"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/test/conntest"
)

func TestEnsureTopicCreatesOnceAndKeepsThePartitions(t *testing.T) {
	each(t, func(t *testing.T, _ rillog.Conn, client *admin.Client) {
		ctx, name := t.Context(), "ensured-"+rand.Text()
		require.ErrorIs(t, client.EnsureTopic(ctx, admin.Topic{Name: name, ReplicationFactor: 9}), rillog.ErrInvalidReplicationFactor)
		var starts sync.WaitGroup
		for range 8 {
			starts.Go(func() { assert.NoError(t, client.EnsureTopic(ctx, admin.Topic{Name: name, Partitions: 2})) })
		}
		starts.Wait()
		require.NoError(t, client.EnsureTopic(ctx, admin.Topic{Name: name, Partitions: 5, ReplicationFactor: 9}))
		info, err := client.DescribeTopic(ctx, name)
		require.NoError(t, err)
		require.Len(t, info.Partitions, 2)
		require.ErrorIs(t, client.EnsureTopic(ctx, admin.Topic{Name: "../x"}), rillog.ErrInvalidTopic)
	})
}

func TestBehaviourEnsureTopicAddsTheSettingsThatATopicLacks(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, name := t.Context(), conntest.Topic(t, conn, 1, map[string]string{"segment.ms": "5000", "flush.ms": "7"})
		require.NoError(t, client.EnsureTopic(ctx, admin.Topic{Name: name, Settings: map[string]string{"segment.ms": "6000", "retention.ms": "-1"}}))
		assert.Equal(t, map[string]string{"segment.ms": "5000", "flush.ms": "7", "retention.ms": "-1"}, own(t, admin.SourceTopic)(client.TopicSettings(ctx, name)))
		require.ErrorIs(t, client.EnsureTopic(ctx, admin.Topic{Name: name, Settings: map[string]string{"retension.ms": "1"}}), rillog.ErrInvalidConfig)
	})
}

func TestEnsureTopicLeavesAValueThatWasSetSinceItLooked(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, rival *admin.Client) {
		ctx, name := t.Context(), conntest.Topic(t, conn, 1, nil)
		var race sync.Once
		client := admin.New(wire.NewConn(&meddler{Dialer: conn.Dialer(), hook: func(resp kmsg.Response) error {
			if resp.Key() == kmsg.DescribeConfigs.Int16() {
				race.Do(func() {
					assert.NoError(t, rival.EnsureTopic(ctx, admin.Topic{Name: name, Settings: map[string]string{"retention.ms": "-1"}}))
				})
			}
			return nil
		}}))
		require.NoError(t, client.EnsureTopic(ctx, admin.Topic{Name: name, Settings: map[string]string{"retention.ms": "1", "segment.ms": "2"}}))
		assert.Equal(t, map[string]string{"retention.ms": "-1", "segment.ms": "2"}, own(t, admin.SourceTopic)(rival.TopicSettings(ctx, name)))
	})
}

func TestEnsureTopicLogsTheValuesThatDiffer(t *testing.T) {
	ctx := t.Context()
	var logged bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&logged, nil))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b, err := broker.Open(ctx, broker.Config{Dir: t.TempDir(), Listener: listener, Logger: logger})
	require.NoError(t, err)
	conn, err := remote.Dial(ctx, remote.Config{Brokers: []string{b.Addr()}, Logger: logger})
	require.NoError(t, err)

	assert.NoError(t, b.Controller().EnsureTopic(ctx, admin.Topic{Name: "t", Settings: map[string]string{"retention.ms": "5", "preallocate": "true"}}))
	for _, client := range []*admin.Client{b.Controller().Client, admin.New(b), admin.New(conn)} {
		require.NoError(t, client.EnsureTopic(ctx, admin.Topic{Name: "t", Settings: map[string]string{"retention.ms": "6", "preallocate": "TRUE"}}))
	}
	require.NoError(t, conn.Close(ctx))
	require.NoError(t, b.Close(ctx))
	assert.Equal(t, 3, strings.Count(logged.String(), "topic=t setting=retention.ms value=5 wanted=6"))
	assert.NotContains(t, logged.String(), "preallocate")
}
