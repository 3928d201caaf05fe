package queue_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue"
)

func TestAReplacedLeaderAnswersNothingFromMemory(t *testing.T) {
	onCluster(t, 3, func(t *testing.T, f clustered) {
		f.add("before")
		leader := f.leader()
		open := func(id int32) *queue.Queue[string] {
			q, err := queue.Open[string](t.Context(), f.Broker(id), f.name, queue.Config{})
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, q.Close(context.Background())) })
			_, err = q.Stats(t.Context())
			require.NoError(t, err)
			return q
		}
		old, fresh := open(leader), open(f.Others(leader)[0])
		f.Pause(leader) // its session expires without its knowing, and its own clients go on
		id, err := fresh.Enqueue(t.Context(), "after")
		require.NoError(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var calls sync.WaitGroup
		for name, call := range map[string]func() error{
			"Get":        func() error { _, err := old.Get(ctx, id); return err },
			"Wait":       func() error { _, err := old.Wait(ctx, id); return err },
			"Stats":      func() error { _, err := old.Stats(ctx); return err },
			"Cancel":     func() error { return old.Cancel(ctx, id) },
			"Reschedule": func() error { return old.Reschedule(ctx, id, time.Now()) },
		} {
			calls.Go(func() { assert.ErrorIs(t, call(), context.DeadlineExceeded, name) })
		}
		calls.Wait()

		f.Resume(leader)
		info, err := old.Get(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, queue.Waiting, info.State)
	})
}

func TestAQueueWithTooFewReplicasStillCountsItsJobs(t *testing.T) {
	onCluster(t, 3, func(t *testing.T, f clustered) {
		id := f.add("job")
		leader := f.leader()
		for _, other := range f.Others(leader) {
			f.Stop(other)
		}
		stats, err := f.Stats(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 1, stats.Waiting)
		_, err = f.Get(t.Context(), id)
		assert.ErrorIs(t, err, rillog.ErrNotEnoughReplicas)
	})
}
