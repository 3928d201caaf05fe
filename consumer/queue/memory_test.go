package queue_test

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/test/conntest"
)

// workRaw runs jobs of raw arguments until handle has seen them all.
func workRaw(t *testing.T, conn rillog.Conn, cfg queue.Config, args [][]byte, handle func(queue.Job[[]byte])) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	q, err := queue.Open[[]byte](ctx, conn, conntest.Name(), cfg)
	require.NoError(t, err)
	defer func() { assert.NoError(t, q.Close(t.Context())) }()
	items := make([]queue.Item[[]byte], len(args))
	for i := range items {
		items[i].Args = args[i]
	}
	_, err = q.EnqueueMany(ctx, items)
	require.NoError(t, err)
	var mu sync.Mutex
	left := len(args)
	require.NoError(t, q.Work(ctx, queue.WorkConfig{Workers: 4}, func(_ context.Context, j queue.Job[[]byte]) error {
		mu.Lock()
		defer mu.Unlock()
		handle(j)
		if left--; left == 0 {
			cancel()
		}
		return nil
	}))
}

func TestAHandlerMayKeepItsArguments(t *testing.T) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		var args, kept [][]byte
		for i := range 200 { // more than the broker's cache holds
			args = append(args, bytes.Repeat([]byte{byte(i)}, 20<<10))
		}
		workRaw(t, conn, queue.Config{}, args, func(j queue.Job[[]byte]) { kept = append(kept, j.Args) })
		slices.SortFunc(kept, bytes.Compare)
		assert.True(t, slices.EqualFunc(args, kept, bytes.Equal))
	})
}

func TestAHandlerDoesNotChangeTheArgumentsOfItsMiddleware(t *testing.T) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		var after string
		cfg := queue.Config{Middleware: []queue.Middleware{{Handle: func(ctx context.Context, run *queue.Run, next func(context.Context) error) error {
			defer func() { after = string(run.Args) }()
			return next(ctx)
		}}}}
		workRaw(t, conn, cfg, [][]byte{[]byte("args")}, func(j queue.Job[[]byte]) { clear(j.Args) })
		assert.Equal(t, "args", after)
	})
}

// The bubble fails if a goroutine is left.
func TestAQueueThatOnlyEnqueuedLeavesNothingRunningAfterItsBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := broker.Open(t.Context(), broker.Config{Dir: "/data", FS: simdisk.New(1)})
		require.NoError(t, err)
		q, err := queue.Open[string](t.Context(), b, "unclosed", queue.Config{})
		require.NoError(t, err)
		_, err = q.Enqueue(t.Context(), "job")
		require.NoError(t, err)
		require.NoError(t, b.Close(t.Context()))
	})
}

func TestCloseWithNothingUnderWayNeedsNoTime(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		f.add("job")
		ctx, cancel := context.WithDeadline(t.Context(), time.Now())
		defer cancel()
		assert.NoError(t, f.Close(ctx))
	})
}
