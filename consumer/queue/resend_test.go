package queue_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue"
)

func TestADeadLetterIsResentOnlyWhileNoOtherJobHasItsUniqueKey(t *testing.T) {
	onCluster(t, 1, func(t *testing.T, f clustered) {
		ctx := t.Context()
		resend := func(want int, refusal string) {
			t.Helper()
			n, err := f.Resend(ctx, queue.All)
			assert.Equal(t, want, n)
			require.ErrorIs(t, err, queue.ErrDuplicate)
			require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
			assert.ErrorContains(t, err, refusal)
		}
		failing := f.work(oneWorker, func(context.Context, job) error { return queue.Permanent(errBoom) })
		f.wait(f.add("in its own window", queue.Unique("own", time.Hour)))
		for _, args := range []string{"older", "newer"} {
			f.wait(f.add(args, queue.ID("same"), queue.Unique("shared", 0)))
		}
		require.NoError(t, failing.stop())
		before := f.dead()

		holder := f.add("holder", queue.ID("same"), queue.Unique("shared", time.Minute))
		resend(1, "2 not resent")
		assert.Equal(t, before[1:], f.dead())

		require.NoError(t, f.Cancel(ctx, holder))
		f.powerCycle()
		resend(0, "2 not resent") // the holder's window lasts

		time.Sleep(time.Minute)
		resend(1, "1 not resent")
		assert.Equal(t, before[2:], f.dead())
		_, err := f.Enqueue(ctx, "again", queue.Unique("shared", 0))
		require.ErrorIs(t, err, queue.ErrDuplicate)
		assert.Equal(t, counts{waiting: 2, dead: 1}, f.counts())
	})
}
