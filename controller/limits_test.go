package controller_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller"
)

func TestEventsMayFillTheQueueAndTheNextSenderWaits(t *testing.T) {
	b := backends()[0]
	b.run(t, func(t *testing.T) {
		r := startRig(t, b, 1)
		held, resume := r.holdCommits()
		results := make(chan error)
		go func() { _, err := controller.OpReserveProducerIDs.Call(t.Context(), r, struct{}{}); results <- err }()
		r.until("the controller is busy", held.Load)
		for asked := 1; asked <= 257; asked++ {
			go func() { _, err := controller.OpStats.Call(t.Context(), r, struct{}{}); results <- err }()
			synctest.Wait()
			assert.Equal(t, min(asked, 256), controller.Queued(r.Engine))
		}
		close(resume)
		for range 1 + 257 {
			require.NoError(t, <-results)
		}
	})
}
