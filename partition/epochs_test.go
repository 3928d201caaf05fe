package partition

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
)

func TestEveryQueryOfAnotherEpochIsRefusedWithoutAnOffset(t *testing.T) {
	f := newFixture(t, nil)
	f.putPlain("a")
	f.restart(true)
	none := Found{Offset: -1, Timestamp: -1, LeaderEpoch: -1}
	for epoch, want := range map[int32]error{0: rillog.ErrFencedLeaderEpoch, 2: rillog.ErrUnknownLeaderEpoch} {
		fetched, err := f.Fetch(t.Context(), FetchRequest{MaxBytes: 1000, LeaderEpoch: epoch})
		require.ErrorIs(t, err, want)
		require.Equal(t, Fetched{LogStart: -1, HighWatermark: -1, LastStable: -1}, fetched)

		found, err := f.EpochEnd(EpochQuery{LeaderEpoch: epoch})
		require.ErrorIs(t, err, want)
		require.Equal(t, none, found)
		for _, timestamp := range []int64{kafka.LookupStart, kafka.LookupEnd, kafka.LookupLatestTimestamp, 0} {
			found, err = f.Lookup(t.Context(), LookupRequest{Timestamp: timestamp, LeaderEpoch: epoch})
			require.ErrorIs(t, err, want)
			require.Equal(t, none, found)
		}
	}
}

func TestANewLeaderCallsNoRecordAbsentThatTheOldOneFoundByTime(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		r.a.write("x")
		r.b.fetch(r.a, 1)
		r.b.ask(r.a, 1)
		r.elect(r.b, r.a)
		for _, req := range []LookupRequest{
			{Timestamp: time.Now().UnixMilli()}, {Timestamp: kafka.LookupLatestTimestamp}, {Timestamp: kafka.LookupEnd, Stable: true},
		} {
			req.LeaderEpoch = AnyEpoch
			_, err := r.b.Lookup(t.Context(), req)
			require.ErrorIs(t, err, rillog.ErrOffsetNotAvailable, "%+v", req)
		}
	})
}

func TestAFollowerTakesNoWatermarkOverRecordsThatItHasYetToCut(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		r.a.write("both")
		r.b.catchUp(r.a)
		r.a.write("stale")
		r.elect(r.b)
		r.b.write("new")
		r.b.write("newer")
		require.EqualValues(t, 3, r.b.Offsets().HighWatermark)

		r.a.fetch(r.b, 1)
		require.Equal(t, Offsets{0, 1, 1}, r.a.Offsets())
		r.a.fetch(r.b, 1)
		r.a.ask(r.b, 1)
		require.Equal(t, Offsets{0, 2, 2}, r.a.Offsets())
		require.Equal(t, []string{"0:both", "1:new"}, r.a.keys())
	})
}

func TestARetryAtANewLeaderIsAnsweredOnlyOnceItsFirstCopyIsCommitted(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b, r.c)
		sent := func() []byte { return r.a.encode(batch.Producer{ID: 7}, time.Now().UnixMilli(), "x") }
		r.a.writeBatch(sent())
		r.b.fetch(r.a, 1)
		r.elect(r.b, r.c)
		retry, result := r.b.writeBatch(sent()), make(chan error, 1)
		require.Zero(t, retry.First)
		go func() { result <- r.b.Await(t.Context(), retry) }()
		time.Sleep(time.Second)
		require.Empty(t, result)
		r.c.catchUp(r.b)
		require.NoError(t, <-result)
		require.Equal(t, []string{"0:x"}, r.c.keys())
	})
}

func TestAChangeOfISRDuringACutStoresNoWatermarkFromBeforeIt(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a)
		r.a.write("both")
		r.b.catchUp(r.a)
		r.a.write("given up")
		require.EqualValues(t, 2, r.a.Offsets().HighWatermark)
		r.elect(r.b, r.c) // unclean
		r.b.write("uncommitted")

		cut, _ := r.a.ask(r.b, 1)
		require.Equal(t, ActionTruncate, cut.Action)
		release, result := r.a.stallSyncs(), make(chan error, 1)
		go func() { result <- r.a.Apply(t.Context(), r.role.LeaderEpoch, cut) }()
		synctest.Wait()
		r.role.PartitionEpoch++
		require.NoError(t, r.a.SetRole(t.Context(), r.role))
		release()
		require.NoError(t, <-result)

		r.a.fetch(r.b, 1)
		require.NoError(t, r.a.log.Sync(t.Context()))
		r.a.powerCycle()
		require.Equal(t, Offsets{0, 1, 2}, r.a.Offsets())
	})
}
