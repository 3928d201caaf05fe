package chans_test

import (
	"context"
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
