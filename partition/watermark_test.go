package partition

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

func TestGettersDoNotMoveTheHighWatermark(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		r.a.write("x")
		r.b.fetch(r.a, 1<<20)
		_, err := r.b.SyncedPosition(t.Context())
		require.NoError(t, err)
		r.b.mu.Lock()
		r.b.leaderWatermark = 1
		r.b.mu.Unlock()
		require.Zero(t, r.b.Offsets().HighWatermark)
		require.Zero(t, r.b.LastStableOffset())
		r.b.advanceAndNotify()
		require.EqualValues(t, 1, r.b.Offsets().HighWatermark)
	})
}

// A replica that is stopped and opened again shares its log with its predecessor, whose last write may still be syncing.
func TestASyncThatEndsDuringOpenAdvancesTheHighWatermark(t *testing.T) {
	f := newFixture(t, nil)
	a, err := f.append(f.encode(batch.Producer{ID: -1, Epoch: -1, Sequence: -1}, 1, "a"))
	require.NoError(t, err)
	f.Close(rillog.ErrNotLeader)

	role := f.Role()
	role.LeaderEpoch, role.Replicas, role.ISR, role.MinISR = 1, []int32{1, 2}, []int32{1}, 1
	host := newHost(f.host.store, 1)
	// This is the last step of taking the role.
	host.hooks.ScheduleReview = func(rillog.TopicPartition, bool) {
		require.Less(t, f.log.Offsets().Durable, a.Next)
		require.NoError(t, f.log.Sync(t.Context()))
	}
	reopened, err := Open(t.Context(), host, role)
	require.NoError(t, err)
	require.Equal(t, a.Next, reopened.Offsets().HighWatermark)
}
