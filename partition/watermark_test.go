package partition

import (
	"testing"

	"github.com/stretchr/testify/require"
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
