package consumer_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
)

func TestAMemberKeepsItsPlaceOverARestartOfItsBroker(t *testing.T) {
	t.Parallel()
	ctx, dir := context.WithoutCancel(t.Context()), t.TempDir()
	// Each run of the broker has a free port of its own, which every dial is led to.
	var addr atomic.Value
	var b *broker.Broker
	open := func() {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		addr.Store(listener.Addr().String())
		b, err = broker.Open(ctx, broker.Config{Dir: dir, Listener: listener, Groups: broker.Groups{OffsetsPartitions: 1}})
		require.NoError(t, err)
	}
	open()
	t.Cleanup(func() { assert.NoError(t, b.Close(ctx)) })
	conn, err := remote.Dial(ctx, remote.Config{Brokers: []string{b.Addr()}, Dial: func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr.Load().(string))
	}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close(ctx)) })

	w, owners := newWorld(t, conn, patience), newOwnership(t)
	topic := w.topic(1)
	cfg := brisk(consumer.Range, topic)
	c := w.consumer(owners.watch("a", cfg))
	w.send(topic, 0, "before")
	assert.Equal(t, []string{"before"}, w.take(c, 1))

	require.NoError(t, b.Close(ctx))
	open()
	w.send(topic, 0, "after")
	assert.Equal(t, []string{"before", "after"}, w.take(c, 2))
	require.NoError(t, c.Commit(w.ctx))
	assert.Equal(t, int64(2), w.committed(cfg.Group, topic))
	assert.Equal(t, []string{"a gains 1"}, owners.history())
}
