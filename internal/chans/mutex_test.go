package chans_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/chans"
)

func TestMutexAdmitsOneAtATime(t *testing.T) {
	m, count := new(chans.Mutex), 0
	var holders sync.WaitGroup
	for range 16 {
		holders.Go(func() {
			for range 2000 {
				assert.NoError(t, m.Lock(t.Context())) //nolint:testifylint // not on the test's goroutine
				count++
				m.Unlock()
			}
		})
	}
	holders.Wait()
	assert.Equal(t, 16*2000, count)
}

func TestMutexWaiterThatGivesUpStrandsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(chans.Mutex)
		require.True(t, m.TryLock())
		ctx, cancel := context.WithCancel(t.Context())
		impatient, patient := make(chan error), make(chan error)
		go func() { impatient <- m.Lock(ctx) }()
		synctest.Wait()
		go func() { patient <- m.Lock(t.Context()) }()
		synctest.Wait()
		cancel()
		require.ErrorIs(t, <-impatient, context.Canceled)
		m.Unlock()
		require.NoError(t, <-patient)
		assert.False(t, m.TryLock())
	})
}
