package queue_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

func TestAJobsLabelsAreTakenUpToTheirLimits(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		ctx, longest := t.Context(), strings.Repeat("x", 255)
		_, err := queue.Of(f.Queue, queue.Kind[int](longest+"x")).Enqueue(ctx, 1)
		require.ErrorIs(t, err, rillog.ErrInvalidRecord)
		require.ErrorContains(t, err, "kind")
		_, err = f.Enqueue(ctx, "job", queue.Priority(-101))
		require.ErrorIs(t, err, rillog.ErrInvalidRecord)
		assert.Equal(t, counts{}, f.counts())

		_, err = queue.Of(f.Queue, queue.Kind[int](longest)).Enqueue(ctx, 1, queue.ID(longest), queue.Tenant(longest), queue.Unique(longest, 0), queue.Priority(-100))
		require.NoError(t, err)
		f.add("job", queue.Priority(100))
		assert.Equal(t, longest, f.get(longest).Kind)
	})
}

func TestARunKeepsTheFollowUpsThatFitInFourMiB(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		id := f.add("job")
		var errs [5]error
		f.work(oneWorker, func(ctx context.Context, _ job) error {
			for i := range errs {
				errs[i] = queue.Kind[[]byte]("large").FollowUp(ctx, f.name, make([]byte, 1_000_000))
			}
			return queue.SetResult(ctx, make([]byte, 16<<10))
		})
		assert.Len(t, f.wait(id).Result, 16<<10)
		require.ErrorIs(t, errs[4], rillog.ErrRecordTooLarge)
		require.ErrorContains(t, errs[4], "4194304 bytes")
		assert.Equal(t, counts{waiting: 4}, f.counts())
	})
}

func TestWaitSaysSoIfItsJobLeftTheHistoryUnread(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		require.NoError(t, f.SetHistory(t.Context(), queue.History{Jobs: 1}))
		first, second := f.add("first"), f.add("second")
		slow, result := newProcess(f.conn), make(chan error)
		slow.hold(func(req kmsg.Request) bool { return asked(req).Op == protocol.OpWatch })
		go func() {
			_, err := queue.NewAdmin(slow, f.name).Wait(t.Context(), first)
			result <- err
		}()
		synctest.Wait()
		f.work(oneWorker, succeed)
		f.wait(second)
		slow.thaw()
		err := <-result
		require.ErrorIs(t, err, queue.ErrNotFound)
		assert.ErrorContains(t, err, "SetHistory")
	})
}
