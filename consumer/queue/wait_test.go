package queue

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestTheLimitOnWaitsRefusesOnlyAFurtherJob(t *testing.T) {
	const limit = 100_000
	b, err := broker.Open(t.Context(), broker.Config{Dir: "/data", FS: simdisk.New(1)})
	require.NoError(t, err)
	defer func() { assert.NoError(t, b.Close(t.Context())) }()
	calls := NewAdmin(b, "q").newCaller()
	defer calls.close()
	// With stop set, it sends no request.
	w, others := &watcher{calls: calls, waiters: map[int64]*waiters{}, stop: func() {}}, &waiters{count: 1}
	for seq := range int64(limit) {
		w.waiters[seq] = others
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	_, err = w.await(ended, limit)
	require.ErrorIs(t, err, rillog.ErrPolicyViolation)
	require.ErrorContains(t, err, "100000 jobs")
	assert.Len(t, w.waiters, limit)
	_, err = w.await(ended, 0)
	require.ErrorIs(t, err, context.Canceled)
	delete(w.waiters, 0)
	_, err = w.await(ended, limit)
	require.ErrorIs(t, err, context.Canceled)
}
