package controller_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
)

func (r *rig) claimKeys(partition int32) metadata.Ticket {
	r.t.Helper()
	offsets, err := r.EnsureInternalTopic(r.t.Context(), kafka.OffsetsTopic)
	require.NoError(r.t, err)
	ticket, err := r.ClaimGroupKeys(r.t.Context(), metadata.Tenure{Partition: partition, LeaderEpoch: offsets.Partitions[partition].LeaderEpoch})
	require.NoError(r.t, err)
	return ticket
}

func (r *rig) writeWith(ticket metadata.Ticket) error {
	return r.WriteGroupKeys(r.t.Context(), ticket, map[string][]byte{"/consumers/g/ids/a": []byte("1")})
}

func TestADeposedGroupCoordinatorCannotWriteItsKeys(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		deposed := r.claimKeys(1)
		require.EqualValues(t, 2, r.topic(kafka.OffsetsTopic).Partitions[1].Leader)
		require.NoError(t, r.writeWith(deposed))
		r.down(2)
		require.ErrorIs(t, r.writeWith(deposed), rillog.ErrNotCoordinator)
		next := r.claimKeys(1)
		_, err := r.ClaimGroupKeys(t.Context(), deposed.Tenure)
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
