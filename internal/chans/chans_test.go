package chans_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/chans"
)

func TestAwaitPrefersDoneToAnEndedContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	done := make(chan struct{})
	require.ErrorIs(t, chans.Await(ctx, done), context.Canceled)
	close(done)
	for range 100 { // a select picks at random
		require.NoError(t, chans.Await(ctx, done))
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		require.True(t, chans.Sleep(ctx, time.Second))
		require.Equal(t, time.Second, time.Since(began))
		require.False(t, chans.Sleep(ctx, time.Hour))
		require.Equal(t, time.Minute, time.Since(began))
		require.False(t, chans.Sleep(ctx, 0))
	})
}

// Under the race detector, this crashes Go 1.26 if each call makes a timer.
func TestManyGoroutinesOfABubbleMaySleepForNoTimeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var sleepers sync.WaitGroup
		for range 8 {
			sleepers.Go(func() {
				for range 20_000 {
					chans.Sleep(t.Context(), 0)
				}
			})
		}
		sleepers.Wait()
		require.Zero(t, time.Since(began))
	})
}
