package partition

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
)

// A follower that copies its leader's log again has lost nothing, so Follow must only wait.
func TestFollowReportsNoTruncationWhileTheLogIsCopiedAgain(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		a := r.a.write("x")
		r.b.catchUp(r.a)

		var stop atomic.Bool
		done := make(chan struct{})
		defer func() { stop.Store(true); <-done }()
		go func() {
			defer close(done)
			p := NewHolder(r.b.Replica).Partition()
			reader := tail{cursor: cursor{next: a.Next, epoch: a.LeaderEpoch, yield: func(log.Entry, error) bool { return true }}}
			for i := 1; !stop.Load(); i++ {
				if err := reader.readNew(t.Context(), p.snapshot()); err != nil {
					assert.NoError(t, err)
					return
				}
				if i%256 == 0 {
					runtime.Gosched() // for a machine with one core
				}
			}
		}()
		for range 300 {
			require.NoError(t, r.b.emptyLog(t.Context()))
			r.b.catchUp(r.a)
		}
	})
}

func TestAReadDuringATruncationAsksForARetry(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		r.a.write("x", "y")
		r.b.catchUp(r.a)
		view := r.b.stableView()
		// The log is cut, and the replica has yet to note it.
		require.NoError(t, r.b.log.ResetAsCopy(t.Context(), 0, 0, new(producers).encode()))
		for from := range int64(2) {
			assert.ErrorIs(t, r.b.readEntries(t.Context(), view, &cursor{next: from}), rillog.ErrOffsetNotAvailable, "from %d", from)
		}
	})
}
