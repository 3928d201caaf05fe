// Package conntest runs a test of client behaviour on every kind of rillog.Conn.
package conntest

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/controller/admin"
)

// KafkaEnv names the variable that holds HOST:PORT of a disposable Kafka broker.
const KafkaEnv = "RILLOG_TEST_KAFKA"

// testTimeout keeps a call that hangs from hanging the test.
const testTimeout = 30 * time.Second

// Each runs test in process and over TCP, on a fresh broker each time. If
// KafkaEnv is set, it runs test against that broker instead, which other tests
// share: take topic and group names from Topic and Name.
func Each(t *testing.T, test func(t *testing.T, conn rillog.Conn)) {
	t.Helper()
	if addr := os.Getenv(KafkaEnv); addr != "" {
		t.Run("kafka", func(t *testing.T) { test(t, dial(t, addr)) })
		return
	}
	t.Run("local", func(t *testing.T) { test(t, open(t, nil)) })
	t.Run("tcp", func(t *testing.T) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		test(t, dial(t, open(t, listener).Addr()))
	})
}

func open(t *testing.T, listener net.Listener) *broker.Broker {
	b, err := broker.Open(t.Context(), broker.Config{
		Dir: t.TempDir(), Listener: listener,
		Groups: broker.Groups{MinSessionTimeout: time.Second, OffsetsPartitions: 2},
	})
	require.NoError(t, err)
	closeAtEnd(t, b.Close)
	return b
}

func dial(t *testing.T, addr string) *remote.Conn {
	conn, err := remote.Dial(t.Context(), remote.Config{Brokers: []string{addr}})
	require.NoError(t, err)
	closeAtEnd(t, conn.Close)
	return conn
}

func closeAtEnd(t *testing.T, closeIt func(context.Context) error) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), testTimeout)
		defer cancel()
		assert.NoError(t, closeIt(ctx))
	})
}

// Name returns a name for a topic or a group that no other test has.
func Name() string { return "test-" + strings.ToLower(rand.Text()[:16]) }

// Topic creates a topic with a unique name, and returns once its partitions
// serve. The settings may be nil.
func Topic(t *testing.T, conn rillog.Conn, partitions int, settings map[string]string) string {
	t.Helper()
	name, client := Name(), admin.New(conn)
	require.NoError(t, client.CreateTopic(t.Context(), admin.Topic{Name: name, Partitions: partitions, Settings: settings}))
	// Kafka answers before its brokers have heard of the topic.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ends, err := client.EndOffsets(t.Context(), name)
		assert.NoError(c, err)
		assert.Len(c, ends, partitions)
	}, testTimeout, 20*time.Millisecond)
	return name
}
