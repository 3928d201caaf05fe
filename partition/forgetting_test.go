package partition

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log"
)

func TestASummaryThatCannotBeReadIsRebuiltFromTheLog(t *testing.T) {
	for name, spoil := range map[string]func([]byte) []byte{
		"cut short":       func(s []byte) []byte { return s[:len(s)-1] },
		"another version": func(s []byte) []byte { return append([]byte{0}, s[1:]...) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nil)
			f.wantAt(0, 7, 0, 0)
			f.writer(8).put("aborted").end(false)
			f.writer(9).put("open")
			summary, end := f.summarize()
			f.log.SetHooks(log.Hooks{Summarize: func() ([]byte, int64) { return spoil(summary), end }})
			f.restart(true)
			stored, _ := f.log.Summary()
			require.Equal(t, spoil(summary), stored)
			f.wantAt(0, 7, 0, 0)
			f.wantCommitted("a@0", "b@1")
			require.EqualValues(t, 4, f.LastStableOffset())
		})
	}
}

func TestProducersAreReplayedAgainOnceAReadErrorHasPassed(t *testing.T) {
	f := newFixture(t, nil)
	f.wantAt(0, 7, 0, 0)
	f.log.SetHooks(log.Hooks{})
	f.restart(true)
	f.disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Read {
			return syscall.EIO
		}
		return nil
	})
	require.Error(t, f.loadProducers(t.Context()))
	require.ErrorIs(t, f.ApplyRetention(t.Context(), CleanupPass{}), rillog.ErrStorage)
	f.disk.Intercept(nil)
	f.wantRefused(rillog.ErrStorage, 7, 0, 0)

	f.tend()
	f.wantAt(0, 7, 0, 0)
	f.wantAt(2, 7, 0, 2)
}

func TestNothingGoesByProducersThatAShortageOfDescriptorsLeftUnread(t *testing.T) {
	f := newFixture(t, nil)
	f.wantAt(0, 7, 0, 0)
	f.writer(9).put("open")
	f.log.SetHooks(log.Hooks{})
	f.restart(true)
	f.disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Read {
			return syscall.EMFILE
		}
		return nil
	})
	require.Error(t, f.loadProducers(t.Context()))
	require.ErrorIs(t, f.ResumeReplay(t.Context()), rillog.ErrStorage)
	f.disk.Intercept(nil)
	require.False(t, f.Unreadable() || f.LogEnd().Damaged)

	stableEnd := LookupRequest{Timestamp: kafka.LookupEnd, LeaderEpoch: AnyEpoch, Stable: true}
	_, err := f.Lookup(t.Context(), stableEnd)
	require.ErrorIs(t, err, rillog.ErrStorage)
	_, err = f.Guard(9, 0)
	require.ErrorIs(t, err, rillog.ErrStorage)
	_, err = f.Delete(t.Context(), -1)
	require.ErrorIs(t, err, rillog.ErrStorage)

	require.NoError(t, f.ResumeReplay(t.Context()))
	found, err := f.Lookup(t.Context(), stableEnd)
	require.NoError(t, err)
	require.EqualValues(t, 2, found.Offset)
	f.wantAt(0, 7, 0, 0)
}

func TestAProducerStaysFencedThoughRetentionTookEveryRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]string{"retention.ms": "1000"})
		f.wantAt(0, 7, 0, 0)
		f.wantAt(2, 7, 1, 0)
		time.Sleep(time.Minute)
		f.tend()
		f.restart(false)
		require.Equal(t, Offsets{4, 4, 4}, f.Offsets())
		f.wantRefused(rillog.ErrInvalidProducerEpoch, 7, 0, 2)
		f.wantAt(2, 7, 1, 0)
		f.wantAt(4, 7, 1, 2)
	})
}

func TestAFollowerCopiesBatchesOfAProducerThatItHasForgotten(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a)
		r.a.wantAt(0, 7, 0, 0)
		r.b.catchUp(r.a)
		r.b.producers = producers{end: 2} // as a leader it would now take only sequence 0
		r.a.wantAt(2, 7, 0, 2)
		r.b.catchUp(r.a)
		r.elect(r.b)
		r.b.wantAt(2, 7, 0, 2)
	})
}

func TestAReplicaThatMissedADroppedMarkerNeitherStallsNorTakesALaterOutcome(t *testing.T) {
	for _, laterCommit := range []bool{false, true} {
		withTrio(t, compacting(), func(t *testing.T, r *trio) {
			r.elect(r.a)
			w := r.a.writer(7).put("aborted")
			r.c.catchUp(r.a)
			r.elect(r.a)
			w.end(false)
			want := []string{"kept@2"}
			if laterCommit {
				w.put("kept").end(true)
			} else {
				r.a.write("kept")
				require.NoError(t, r.a.ApplyRetention(t.Context(), CleanupPass{Now: time.Now().Add(48 * time.Hour).UnixMilli()}))
			}
			r.a.compactFully()
			require.EqualValues(t, 2, r.a.log.Compacted().Purged, "the abort marker is gone")

			r.c.catchUp(r.a)
			r.elect(r.c)
			r.c.wantCommitted(want...)
			require.Equal(t, r.c.Offsets().End, r.c.LastStableOffset())
		})
	}
}

func TestTheStableOffsetRisesWithAStartThatPassesAnOpenTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		w := f.writer(1).put("deleted").put("aborted")
		f.putPlain("plain")
		_, err := f.Delete(t.Context(), 1)
		require.NoError(t, err)
		for range 2 {
			require.EqualValues(t, 1, f.LastStableOffset())
			f.wantCommitted()
			f.restart(false)
		}
		w.end(false)
		f.wantCommitted("plain@2")
	})
}

func TestAStableFetchKeepsItsAbortListThoughItIsForgottenDuringTheRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		f.writer(1).put("aborted before").end(false)
		f.writer(2).put("aborted during")
		f.restart(true) // so that a read goes to the disk
		gate := make(chan struct{})
		f.disk.Intercept(func(simdisk.Op) error {
			f.disk.Intercept(nil)
			<-gate
			return nil
		})
		var got Fetched
		result := make(chan error, 1)
		go func() {
			var err error
			got, err = f.Fetch(t.Context(), FetchRequest{MaxBytes: 1 << 20, LeaderEpoch: AnyEpoch, Stable: true})
			result <- err
		}()
		synctest.Wait()
		require.Empty(t, result)
		f.writer(2).end(false)
		f.mu.Lock()
		f.producers.forgetAborts(2)
		f.mu.Unlock()
		require.EqualValues(t, 4, f.LastStableOffset())
		close(gate)

		require.NoError(t, <-result)
		require.EqualValues(t, 2, got.LastStable)
		require.Equal(t, []Aborted{{ProducerID: 1}}, got.Aborted)
		for b := range batch.All(got.Batches) {
			require.EqualValues(t, 1, b.Producer().ID)
		}
	})
}
