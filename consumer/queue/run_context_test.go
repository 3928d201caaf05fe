package queue_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer/queue"
)

func TestAHandlersContextEndsWheneverItIsFirstLookedAt(t *testing.T) {
	const timeout = 2 * time.Second
	simulated(t, 1, func(t *testing.T, f *fixture) {
		kept := make(chan context.Context, 1)
		f.work(queue.WorkConfig{Timeout: timeout}, func(ctx context.Context, j job) error {
			began := time.Now()
			deadline, _ := ctx.Deadline()
			assert.Equal(t, timeout, deadline.Sub(began))
			switch j.Args {
			case "late":
				time.Sleep(timeout + time.Second)
				assert.ErrorIs(t, context.Cause(ctx), context.DeadlineExceeded) //nolint:testifylint // not on the test's goroutine
			case "derived":
				derived, cancel := context.WithCancel(ctx)
				defer cancel()
				<-derived.Done()
				assert.Equal(t, timeout, time.Since(began))
				assert.NoError(t, queue.SetResult(derived, 1))
			case "never":
				kept <- ctx
			}
			return nil
		})
		for _, args := range []string{"late", "derived", "never"} {
			info, err := f.Wait(t.Context(), f.add(args))
			require.NoError(t, err)
			assert.Equal(t, queue.Done, info.State)
		}
		time.Sleep(2 * timeout)
		ctx := <-kept
		<-ctx.Done()
		assert.ErrorIs(t, ctx.Err(), context.Canceled)
	})
}

func TestJobsThatArriveTogetherAllStartWhileOthersBlock(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		const workers = 16
		f.addMany(2*workers, func(i int) queue.Item[string] { return item([]string{"block", "return"}[i%2]) })
		f.work(queue.WorkConfig{Workers: workers + 1}, func(ctx context.Context, j job) error {
			if j.Args == "block" {
				return hang(ctx, j)
			}
			return nil
		})
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Len(t, f.runsOf(), 2*workers)
	})
}
