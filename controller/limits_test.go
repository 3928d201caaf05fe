package controller_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/test/coordinators"
)

func TestEventsMayFillTheQueueAndTheNextSenderWaits(t *testing.T) {
	b := coordinators.Backends()[0]
	b.Run(t, func(t *testing.T) {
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

func TestTopicsAndPartitionsMayFillTheirLimitsButNotPassThem(t *testing.T) {
	b := coordinators.Backends()[0]
	b.Run(t, func(t *testing.T) {
		r := newRig(t, b, 1)
		r.cfg.MaxTopicCount, r.cfg.MaxPartitionCount = 2, 5
		require.NoError(t, r.start())
		create := func(name string, partitions int32) error {
			return errOf(controller.OpCreateTopic.Call(t.Context(), r, spec(name, partitions)))
		}
		grow := func(total int32) error {
			return errOf(controller.OpAddPartitions.Call(t.Context(), r, controller.NewPartitions{Topic: "a", Total: total}))
		}
		refused := func(err error, setting string) {
			t.Helper()
			require.ErrorIs(t, err, rillog.ErrPolicyViolation)
			require.ErrorContains(t, err, setting)
		}
		r.create("a", 2)
		refused(create("b", 4), "partition.max.count is 5")
		r.create("b", 1)
		refused(create("c", 1), "topic.max.count is 2")
		require.ErrorIs(t, create("b", 1), rillog.ErrTopicExists)
		require.NoError(t, grow(4))
		r.restart()
		refused(grow(5), "partition.max.count is 5")

		require.NoError(t, r.delete("b"))
		r.settle()
		r.create("c", 1)
		require.NoError(t, errOf(controller.OpEnsureInternalTopic.Call(t.Context(), r, "__consumer_offsets")))
	})
}
