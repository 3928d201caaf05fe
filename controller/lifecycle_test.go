package controller_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
)

func TestAnEngineWithoutABrokerJoinsNothingAndCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		coord := new(interceptedCoordinator) // which panics if it is joined
		e, err := controller.Start(t.Context(), coord, controller.Config{Partitions: 3})
		require.NoError(t, err)
		assert.Same(t, coord, e.Coordinator())
		assert.Equal(t, 3, e.Config().Partitions)
		_, err = controller.OpStats.Call(t.Context(), e, struct{}{})
		require.ErrorIs(t, err, rillog.ErrNotController)
		require.NoError(t, e.Close(t.Context()))
		require.NoError(t, e.Close(t.Context()))
		require.ErrorIs(t, e.Ready(t.Context()), rillog.ErrClosed)
		require.ErrorIs(t, e.Attach(controller.Host{}), rillog.ErrClosed)

		_, err = controller.Start(t.Context(), nil, controller.Config{})
		require.ErrorContains(t, err, "needs a coordinator")
	})
}

func TestAnEngineServesOneBrokerAndPublishesItsSession(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		membership := func() metadata.Membership { m, _ := r.host.View.WatchMembership(); return m }
		require.ErrorContains(t, r.Attach(r.host), "already belongs to broker 1")
		first := membership()
		require.True(t, first.Live)
		r.coord.expire(t)
		r.until("it joins again", func() bool { return membership().Live && membership().Epoch > first.Epoch })

		require.NoError(t, r.Close(t.Context()))
		require.NoError(t, r.Close(t.Context()))
		assert.False(t, membership().Live)
		require.ErrorIs(t, membership().Err, rillog.ErrClosed)
	})
}

func TestAnEngineThatLeavesEndsItsSessionForGood(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		refused := r.nodes[2]
		refused.Leave(rillog.ErrInconsistentClusterID)
		r.until("it is gone", func() bool { return len(r.host.View.Image().Brokers) == 1 })
		r.letRetriesRun()
		assert.Len(t, r.host.View.Image().Brokers, 1)
		require.NoError(t, refused.Close(t.Context()))
		m, _ := refused.host.View.WatchMembership()
		assert.False(t, m.Live)
		require.ErrorIs(t, m.Err, rillog.ErrInconsistentClusterID)
	})
}
