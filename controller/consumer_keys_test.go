package controller_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/kafka"
)

func (r *rig) claimKeys(partition int32) controller.WriteToken {
	r.t.Helper()
	offsets, err := controller.OpEnsureInternalTopic.Call(r.t.Context(), r, kafka.OffsetsTopic)
	require.NoError(r.t, err)
	token, err := controller.OpClaimGroupKeys.Call(r.t.Context(), r, controller.GroupLeadership{Partition: partition, LeaderEpoch: offsets.Partitions[partition].LeaderEpoch})
	require.NoError(r.t, err)
	return token
}

func (r *rig) writeWith(token controller.WriteToken) error {
	return errOf(controller.OpWriteGroupKeys.Call(r.t.Context(), r, controller.GroupKeys{By: token, Values: map[string][]byte{"/consumers/g/ids/a": []byte("1")}}))
}

func TestADeposedGroupCoordinatorCannotWriteItsKeys(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		deposed := r.claimKeys(1)
		require.EqualValues(t, 2, r.topic(kafka.OffsetsTopic).Partitions[1].Leader)
		require.NoError(t, r.writeWith(deposed))
		r.down(2)
		require.ErrorIs(t, r.writeWith(deposed), rillog.ErrNotCoordinator)
		next := r.claimKeys(1)
		_, err := controller.OpClaimGroupKeys.Call(t.Context(), r, deposed.GroupLeadership)
		require.ErrorIs(t, err, rillog.ErrNotCoordinator)
		require.NoError(t, r.writeWith(next))
	})
}

func TestAWriteOfKeysFromBeforeTheLastClaimIsRefusedByAnyController(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		late, unrelated := r.claimKeys(1), r.claimKeys(0)
		latest := r.claimKeys(1)
		require.ErrorIs(t, r.writeWith(late), rillog.ErrInvalidUpdateVersion)
		require.NoError(t, r.writeWith(latest))
		require.NoError(t, r.writeWith(unrelated))

		r.down(1)
		require.ErrorIs(t, r.writeWith(late), rillog.ErrInvalidUpdateVersion)
		require.NoError(t, r.writeWith(r.claimKeys(1)))
		require.ErrorIs(t, r.writeWith(late), rillog.ErrInvalidUpdateVersion)
	})
}
