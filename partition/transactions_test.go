package partition

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/log"
)

// writer is a transactional producer that has a new epoch for each transaction.
type writer struct {
	f *fixture
	batch.Producer
}

func (f *fixture) writer(id int64) *writer { return &writer{f, batch.Producer{ID: id}} }

func (w *writer) guard() VerificationGuard {
	guard, err := w.f.Guard(w.ID, w.Epoch)
	require.NoError(w.f.t, err)
	return guard
}

func (w *writer) try(guard VerificationGuard, keys ...string) (Appended, error) {
	b := w.f.encode(w.Producer, time.Now().UnixMilli(), keys...)
	b.SetTransactional()
	return w.f.Append(w.f.t.Context(), AppendRequest{Batch: b, LeaderEpoch: AnyEpoch, Guard: guard, FreshEpoch: true})
}

func (w *writer) put(keys ...string) *writer {
	a, err := w.try(w.guard(), keys...)
	require.NoError(w.f.t, err)
	require.NoError(w.f.t, w.f.Await(w.f.t.Context(), a))
	w.Sequence += int32(len(keys))
	return w
}

func (w *writer) end(commit bool) {
	w.Epoch, w.Sequence = w.Epoch+1, 0
	require.NoError(w.f.t, w.f.mark(MarkerRequest{Marker: Marker{ProducerID: w.ID, ProducerEpoch: w.Epoch, Commit: commit}, Bumped: true}))
}

func (f *fixture) mark(end MarkerRequest) error {
	end.LeaderEpoch = AnyEpoch
	a, err := f.End(f.t.Context(), end)
	if err != nil {
		return err
	}
	return f.AwaitEnd(f.t.Context(), a)
}

func (f *fixture) putPlain(keys ...string) {
	a, err := f.append(f.encode(batch.NoProducer(), time.Now().UnixMilli(), keys...))
	require.NoError(f.t, err)
	require.NoError(f.t, f.Await(f.t.Context(), a))
}

// consume reads as Kafka's consumer does, a few batches at a time, and gives each record as key@offset.
func (f *fixture) consume(maxBytes int) (seen []string) {
	for next := f.Offsets().Start; ; {
		got, err := f.Fetch(f.t.Context(), FetchRequest{Offset: next, MaxBytes: maxBytes, LeaderEpoch: AnyEpoch, Stable: true})
		require.NoError(f.t, err)
		if len(got.Batches) == 0 {
			return seen
		}
		dropping := map[int64]bool{}
		for b := range batch.All(got.Batches) {
			for ; len(got.Aborted) > 0 && got.Aborted[0].First <= b.LastOffset(); got.Aborted = got.Aborted[1:] {
				dropping[got.Aborted[0].ProducerID] = true
			}
			next = b.NextOffset()
			if m, ok := b.Marker(); ok && !m.Commit {
				delete(dropping, m.ProducerID)
			}
			if b.Control() || b.Transactional() && dropping[b.Producer().ID] {
				continue
			}
			records, err := b.Records(nil, batch.MaxSize)
			require.NoError(f.t, err)
			for r := new(batch.Record); records.Next(r); {
				seen = append(seen, fmt.Sprintf("%s@%d", r.Key, r.Offset))
			}
		}
	}
}

func (f *fixture) wantCommitted(want ...string) {
	f.t.Helper()
	var read []string
	for e, err := range NewHolder(f.Replica).Partition().Read(f.t.Context(), f.Offsets().Start) {
		require.NoError(f.t, err)
		read = append(read, fmt.Sprintf("%s@%d", e.Key, e.Offset))
	}
	require.Equal(f.t, want, read)
	require.Equal(f.t, want, f.consume(1), "a batch at a time")
	require.Equal(f.t, want, f.consume(1<<20))
}

func (f *fixture) tend() {
	pass := CleanupPass{Now: time.Now().UnixMilli()}
	require.NoError(f.t, f.ApplyRetention(f.t.Context(), pass))
	require.NoError(f.t, f.Compact(f.t.Context(), pass))
}

// replayed is what a replica that copies the log derives from it.
func (f *fixture) replayed() (ps producers, markers int) {
	for ps.end = f.Offsets().Start; ps.end < f.Offsets().End; {
		got, err := f.Fetch(f.t.Context(), FetchRequest{Offset: ps.end, MaxBytes: 1 << 20, LeaderEpoch: AnyEpoch, Uncommitted: true})
		require.NoError(f.t, err)
		for b := range batch.All(got.Batches) {
			if ps.record(b, 0); b.Control() {
				markers++
			}
		}
	}
	return ps, markers
}

func TestStableReadersSeeOnlyCommittedTransactions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		a, b := f.writer(1), f.writer(2)
		f.putPlain("plain")
		a.put("a")
		b.put("b").end(false)
		b.put("b").end(true)
		for _, clean := range []bool{false, true} {
			f.wantCommitted("plain@0")
			end, err := f.Lookup(t.Context(), LookupRequest{Timestamp: kafka.LookupEnd, LeaderEpoch: AnyEpoch, Stable: true})
			require.NoError(t, err)
			require.EqualValues(t, 1, end.Offset)
			f.restart(clean)
		}
		a.put("a").end(true)
		for _, clean := range []bool{false, true, true} {
			f.wantCommitted("plain@0", "a@1", "b@4", "a@6")
			require.EqualValues(t, 8, f.LastStableOffset())
			f.restart(clean)
		}
	})
}

func TestTheStableOffsetPassesATransactionOnlyOnceItsMarkerIsCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		w := f.writer(1).put("a")
		release := f.stallSyncs()
		go w.end(false)
		synctest.Wait()
		require.EqualValues(t, 2, f.Offsets().End)
		require.Zero(t, f.LastStableOffset())
		release()
		synctest.Wait()
		require.EqualValues(t, 2, f.LastStableOffset())
	})
}

func TestAnAbortBetweenVerificationAndAppendLeavesNoTransactionOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		w := f.writer(1)
		_, err := w.try(VerificationGuard{}, "unverified")
		require.ErrorIs(t, err, rillog.ErrInvalidTransactionState)

		for range 2 { // before the first append, and then in the middle of a transaction
			guard := w.guard()
			require.NoError(t, f.mark(MarkerRequest{Marker: Marker{ProducerID: 1}}))
			_, err = w.try(guard, "late")
			require.ErrorIs(t, err, rillog.ErrInvalidTransactionState)
			require.Equal(t, f.Offsets().End, f.LastStableOffset())
			w.put("next")
		}
		w.end(true)
		guard := w.guard()
		f.restart(true)
		_, err = w.try(guard, "verified for the last leader")
		require.ErrorIs(t, err, rillog.ErrNotLeader)
	})
}

func TestLateMarkersAndWritesAreFenced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		w := f.writer(1).put("first")
		zombie := *w
		first := MarkerRequest{Marker: Marker{ProducerID: 1, ProducerEpoch: 1, CoordinatorEpoch: 5, Commit: true}, Bumped: true}
		require.NoError(t, f.mark(first))
		require.NoError(t, f.mark(first), "a repeat does no harm yet")
		f.restart(true)
		_, err := zombie.try(VerificationGuard{}, "late")
		require.ErrorIs(t, err, rillog.ErrInvalidProducerEpoch)

		w.Epoch, w.Sequence = 1, 0
		w.put("second")
		require.ErrorIs(t, f.mark(first), rillog.ErrInvalidProducerEpoch)
		deposed := MarkerRequest{Marker: Marker{ProducerID: 1, ProducerEpoch: 2, CoordinatorEpoch: 4}}
		require.ErrorIs(t, f.mark(deposed), rillog.ErrTxnCoordinatorFenced)
		f.wantRefused(rillog.ErrInvalidTransactionState, 1, 1, 1)
		f.wantCommitted("first@0")
	})
}

func TestARestartDoesNotBringBackAnExpiredProducer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		f.writer(1).put("last").end(true)
		f.restart(true) // stores a summary that has the producer
		time.Sleep(48 * time.Hour)
		f.tend()
		f.restart(true)
		states, err := f.Producers()
		require.NoError(t, err)
		require.Empty(t, states)
	})
}

func TestAnOpenTransactionOutlastsRetentionAndExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]string{"retention.ms": "1000", "segment.ms": "1000"})
		f.writer(1).put("aborted").end(false)
		time.Sleep(time.Minute)
		w := f.writer(2).put("open")
		time.Sleep(48 * time.Hour)
		f.putPlain("plain")
		f.tend()
		f.tend()
		require.EqualValues(t, 2, f.Offsets().Start)
		require.Empty(t, f.stableView().aborted, "the index shrinks with the log")
		f.restart(true)
		states, err := f.Producers()
		require.NoError(t, err)
		require.Len(t, states, 1)
		require.EqualValues(t, 2, states[0].OpenedAt)
		w.put("still").end(true)
		f.wantCommitted("open@2", "plain@3", "still@4")

		stranger := f.writer(1)
		stranger.Sequence = 3
		_, err = stranger.try(stranger.guard(), "second batch first")
		require.ErrorIs(t, err, rillog.ErrOutOfOrderSequence)
	})
}

// On a full disk, records are deleted without a new summary.
func TestASummaryFromBeforeTheStartLeavesNoTransactionOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		ended, open := f.writer(1).put("deleted"), f.writer(2).put("deleted")
		f.restart(true)
		f.log.SetHooks(log.Hooks{Synced: f.advanceAndNotify})
		ended.end(true)
		open.put("aborted")
		f.putPlain("plain")
		require.NoError(t, f.log.DeleteBefore(t.Context(), 3))
		f.restart(false)
		f.wantCommitted()
		open.end(false)
		f.wantCommitted("plain@4")
	})
}

func TestACompactionThatACutOvertookForgetsNoAbort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := compactedFixture(t)
		f.writer(1).put("copied after the cut").end(false)
		compactionState{p: f.Replica}.Cleaned(2)
		f.wantCommitted()
	})
}

func TestCompactionWithAFullKeyMapKeepsEachMarkerWithItsRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := compactedFixture(t)
		a, b := f.writer(1), f.writer(2)
		f.putPlain("k", "j")
		a.put("k")
		b.put("j").put("i").end(true)
		a.put("i").end(false)
		a.put("h").end(true)
		time.Sleep(time.Minute)
		f.putPlain("last")
		want := []string{"k@0", "j@3", "i@4", "h@8", "last@10"}
		for range 8 {
			view := f.stableView()
			require.NoError(t, f.log.Compact(t.Context(), log.Compaction{
				MaxKeys: 1, Producers: f.compactionState(view),
			}, view.stable))
			f.restart(false)
			require.Equal(t, want, slices.DeleteFunc(f.consume(1), func(record string) bool { return record == "j@1" }))
			copied, _ := f.replayed()
			require.Equal(t, f.Offsets().End, copied.stable(f.Offsets()), "a copy has a transaction open")
		}
		f.wantCommitted(want...)
		require.EqualValues(t, 10, f.log.Compacted().Below)
	})
}

func TestAMarkerIsSyncedOnATopicThatOptedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]string{"flush.messages": "1000"})
		f.writer(1).put("a").end(true)
		f.restart(false)
		f.wantCommitted("a@0")
	})
}

func compactedFixture(t *testing.T) *fixture {
	return newFixture(t, map[string]string{"cleanup.policy": "compact", "segment.ms": "1000", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "10000"})
}

func TestCompactionDropsAbortedRecordsBeforeTheirMarkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const markerKey = "\x00\x00\x00\x00"
		f := compactedFixture(t)
		roll := func(key string) { time.Sleep(time.Minute); f.putPlain(key) }
		w := f.writer(1)
		f.putPlain("k")
		w.put("k")
		roll("x")
		w.put("k").end(false)
		roll(markerKey)
		w.put("j").end(true)
		roll("x")
		w.put("k")
		roll("x")
		f.tend()
		f.wantCommitted("k@0", "x@2", markerKey+"@5", "j@6", "x@8")
		require.Empty(t, f.stableView().aborted)
		_, markers := f.replayed()
		require.Equal(t, 2, markers)

		time.Sleep(time.Minute)
		f.tend()
		_, markers = f.replayed()
		require.Equal(t, 1, markers, "the commit marker stays with its record")
		f.restart(false)
		w.end(true)
		f.wantCommitted("k@0", "x@2", markerKey+"@5", "j@6", "x@8", "k@9", "x@10")
	})
}

func TestCompactionKeepsEachProducersLastHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := compactedFixture(t)
		f.wantAt(0, 1, 0, 0)
		f.writer(2).put("a").end(false)
		for range 3 {
			time.Sleep(time.Minute)
			f.putPlain("a", "b")
			f.tend()
		}
		copied, _ := f.replayed()
		require.EqualValues(t, 1, copied.byID[1].lastSequence())
		require.EqualValues(t, 1, copied.byID[2].epoch)
	})
}

func TestNoMixOfTransactionsAndCompactionShowsAnAbortedRecordOrHidesACommittedOne(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			rng, f := rand.New(rand.NewPCG(seed, 0)), compactedFixture(t)
			writers := []*writer{f.writer(1), f.writer(2), f.writer(3)}
			open, committed, latest := map[*writer]map[int64]string{}, map[string]bool{}, map[string]int64{}
			end := func(w *writer, commit bool) {
				for offset, key := range open[w] {
					if commit {
						committed[fmt.Sprintf("%s@%d", key, offset)], latest[key] = true, max(latest[key], offset)
					}
				}
				delete(open, w)
				w.end(commit)
			}
			for range 120 {
				switch w, step := writers[rng.IntN(3)], rng.IntN(20); {
				case step < 9:
					if open[w] == nil {
						open[w] = map[int64]string{}
					}
					key := fmt.Sprint(rng.IntN(8))
					open[w][f.Offsets().End] = key
					w.put(key)
				case step < 15:
					end(w, step%2 == 0)
				case step < 19:
					time.Sleep(6 * time.Second)
					f.tend()
					for _, record := range f.consume(300) {
						require.True(t, committed[record], "seed %d shows %s", seed, record)
					}
				default:
					f.restart(rng.IntN(2) == 0)
				}
			}
			for _, w := range writers {
				end(w, true)
			}
			seen := f.consume(1 << 20)
			for key, offset := range latest {
				require.Contains(t, seen, fmt.Sprintf("%s@%d", key, offset), "seed %d", seed)
			}
			copied, _ := f.replayed()
			require.False(t, slices.ContainsFunc(copied.unstable, func(s span) bool { return s.marker == unended }), "seed %d: a copy has a transaction open", seed)
		})
	}
}

func TestDamageIsReportedToStableReadersRatherThanTakenForTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		f.putPlain("before")
		f.writer(1).put("a").end(false)
		f.putPlain("after")
		all, err := f.Fetch(t.Context(), FetchRequest{MaxBytes: 1 << 20, LeaderEpoch: AnyEpoch})
		require.NoError(t, err)
		batches := slices.Collect(batch.All(all.Batches))

		// This is what a replay leaves when it cannot read past the first batch.
		f.producers, f.producersErr = producers{end: 1}, rillog.ErrCorrupt
		require.EqualValues(t, 4, f.LastStableOffset())
		require.EqualValues(t, 1, f.stableView().stable, "upkeep keeps to what is known")
		for offset, want := range map[int64]batch.Batch{0: batches[0], 3: batches[3]} {
			got, err := f.Fetch(t.Context(), FetchRequest{Offset: offset, MaxBytes: 1 << 20, LeaderEpoch: AnyEpoch, Stable: true})
			require.NoError(t, err)
			require.EqualValues(t, want, got.Batches)
		}
		_, err = f.Fetch(t.Context(), FetchRequest{Offset: 1, MaxBytes: 1 << 20, LeaderEpoch: AnyEpoch, Stable: true})
		require.ErrorIs(t, err, rillog.ErrCorrupt)
		require.ErrorIs(t, f.readErr(), rillog.ErrCorrupt)
	})
}
