package cluster

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

func TestEveryKindOfCommandIsFenced(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.elect(2)
		n, earlierSession := r.nodes[3], stamp(3)
		earlierSession.BrokerEpoch--
		for s, want := range map[controller.Stamp]error{stamp(1): rillog.ErrStaleControllerEpoch, earlierSession: rillog.ErrStaleBrokerEpoch} {
			_, err := n.fence.LeaderAndIsr(t.Context(), s, roles(1))
			require.ErrorIs(t, err, want)
			_, err = n.fence.StopReplica(t.Context(), s, make([]partition.Stop, 1))
			require.ErrorIs(t, err, want)
			_, err = n.fence.LogEnds(t.Context(), s, make([]partition.Ref, 1))
			require.ErrorIs(t, err, want)
			require.ErrorIs(t, n.fence.UpdateMetadata(t.Context(), s, metadata.Delta{}), want)
		}
		assert.Empty(t, n.heard())
		assert.EqualValues(t, 2, n.cfg.View.Image().ControllerID)

		ends, err := n.fence.LogEnds(t.Context(), stamp(2), make([]partition.Ref, 3))
		require.NoError(t, err)
		assert.Len(t, ends, 3)
	})
}

func TestACommandThatWaitedPastItsSessionIsRefused(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		n, release, waited := r.nodes[2], make(chan none), make(chan error)
		go func() { assert.NoError(t, n.fence.run(t.Context(), stamp(1), func() error { <-release; return nil })) }()
		synctest.Wait()
		go func() {
			_, err := n.fence.LeaderAndIsr(context.WithoutCancel(t.Context()), stamp(1), roles(1))
			waited <- err
		}()
		synctest.Wait()
		n.cfg.View.Left()
		close(release)
		require.ErrorIs(t, <-waited, rillog.ErrStaleBrokerEpoch)
		assert.Empty(t, n.heard())
	})
}

func TestASessionServesOnlyOnceItHasBeenSentEveryTopic(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		n, s := r.nodes[2], stamp(1)
		servesAfter := func(d metadata.Delta) bool {
			d.Brokers = []metadata.Broker{brokerAt(1), brokerAt(2)}
			require.NoError(t, n.fence.UpdateMetadata(t.Context(), s, d))
			serving, _ := n.cfg.View.WatchServing()
			return serving
		}
		first, rest := metadata.Delta{Full: true, Pending: []string{"t"}}, metadata.Delta{Topics: map[string]*metadata.Topic{"t": {Name: "t"}}}
		assert.False(t, servesAfter(first))
		s.BrokerEpoch++
		n.cfg.View.Joined(s.BrokerEpoch)
		assert.False(t, servesAfter(rest), "the image was begun in the last session")
		assert.False(t, servesAfter(first))
		assert.True(t, servesAfter(rest))
	})
}
