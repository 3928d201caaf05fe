package partition

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// cause appends to another partition of the fixture's broker, and starts no commit.
func (f *fixture) cause() (*Replica, log.Barrier) {
	role := newFixture(f.t, nil).Role()
	role.Topic = "cause"
	p, err := Open(f.t.Context(), f.host, role)
	require.NoError(f.t, err)
	a, err := p.Append(f.t.Context(), AppendRequest{Batch: f.encode(batch.NoProducer(), 1, "a"), LeaderEpoch: AnyEpoch})
	require.NoError(f.t, err)
	after, ok := p.Barrier(a)
	require.True(f.t, ok)
	return p, after
}

func (f *fixture) replicate() {
	role := f.Role()
	role.Replicas, role.ISR, role.MinISR = []int32{1, 2}, []int32{1}, 1
	require.NoError(f.t, f.SetRole(f.t.Context(), role))
}

func (f *fixture) markAfter(after log.Barrier) Appended {
	a, err := f.End(f.t.Context(), MarkerRequest{Marker: Marker{Commit: true}, LeaderEpoch: AnyEpoch, After: after})
	require.NoError(f.t, err)
	return a
}

func TestOnlyAPartitionThatIsAloneInTheJournalWritesAheadOfABarrier(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T) *fixture{
		"alone":     func(t *testing.T) *fixture { return newFixture(t, nil) },
		"opted out": func(t *testing.T) *fixture { return newFixture(t, map[string]string{"flush.ms": "1000"}) },
		"replicated": func(t *testing.T) *fixture {
			f := newFixture(t, nil)
			f.replicate()
			return f
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := prepare(t)
			cause, after := f.cause()
			_, hasBarrier := f.Barrier(f.markAfter(after))
			require.Equal(t, name == "alone", hasBarrier)
			require.Equal(t, name == "alone", cause.Log().Offsets().Durable == 0)
		})
	}
}

func TestAPartitionGetsNoFollowerAheadOfItsBarriers(t *testing.T) {
	f := newFixture(t, nil)
	cause, after := f.cause()
	f.markAfter(after)
	f.replicate()
	require.EqualValues(t, 1, cause.Log().Offsets().Durable)
	require.EqualValues(t, 1, f.Offsets().HighWatermark)
}

func TestOverlapKeepsEachPartitionsWritesInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var overlap Overlap
		f := newFixture(t, nil)
		require.True(t, overlap.Wants(f.Replica, 1), "it has no segment")
		overlap.Go(f.Replica, func() {
			time.Sleep(time.Second)
			f.markAfter(log.Barrier{})
		})
		require.False(t, overlap.Wants(f.Replica, 1))
		require.EqualValues(t, 1, f.Offsets().End)
	})
}

// A server confines a panic to its request's connection, but only on that request's goroutine.
func TestOverlapPanicsWhereItIsWaitedFor(t *testing.T) {
	var overlap Overlap
	f := newFixture(t, nil)
	overlap.Go(f.Replica, func() { panic("a bug") })
	defer func() {
		require.Contains(t, recover(), "a bug")
		require.Empty(t, f.host.overlapping)
	}()
	overlap.Wait()
}
