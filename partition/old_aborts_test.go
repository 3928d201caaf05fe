package partition

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log"
)

// shrinkLimits stands in for a partition with tiny limits.
func (f *fixture) shrinkLimits(listed, cached int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.producers.keepListed(listed)
	f.outcomes.limit = cached
}

func (f *fixture) readKeys(from int64) (read []string) {
	for e, err := range NewHolder(f.Replica).Partition().Read(f.t.Context(), from) {
		require.NoError(f.t, err)
		read = append(read, fmt.Sprintf("%s@%d", e.Key, e.Offset))
	}
	return read
}

// copied is a replica that started over from f, and then took its place.
func (f *fixture) copied() *fixture {
	ctx, role, g := f.t.Context(), f.Role(), &fixture{t: f.t}
	g.open(simdisk.New(2), role)
	s, err := f.restartReply(ctx, f.Offsets())
	require.NoError(f.t, err)
	require.EqualValues(f.t, summaryVersion, versionOf(s.Data), "a follower of the first release must understand it")
	require.NoError(f.t, g.afterTruncate(ctx, g.log.ResetAsCopy(ctx, s.Offset, s.Purged, s.Data)))
	for o := f.Offsets(); g.Offsets().End < o.End; {
		data, err := f.log.Read(ctx, log.Range{From: max(o.Start, g.Offsets().End), To: o.End, MaxBytes: 1 << 20})
		require.NoError(f.t, err)
		require.NoError(f.t, g.copyBatches(ctx, role, data))
	}
	require.NoError(f.t, g.log.DeleteBefore(ctx, f.Offsets().Start))
	require.NoError(f.t, g.log.Sync(ctx))
	return g
}

func versionOf(summary []byte) int64 {
	version, _ := binary.Varint(summary)
	return version
}

// modelEntry is what was written at one offset: a record, or a marker if it has no key. Producer 0 has no transactions.
type modelEntry struct {
	producer int64
	key      string
	commit   bool
}

// committedOf lists the records that a reader sees from an offset, and the last of each key.
func committedOf(model []modelEntry, from int64) (all []string, latest map[string]string) {
	latest = map[string]string{}
	for i := from; i < int64(len(model)); i++ {
		e := model[i]
		if e.key == "" {
			continue
		}
		if e.producer != 0 {
			end := slices.IndexFunc(model[i:], func(m modelEntry) bool { return m.producer == e.producer && m.key == "" })
			if end < 0 {
				break
			}
			if !model[i:][end].commit {
				continue
			}
		}
		latest[e.key] = fmt.Sprintf("%s@%d", e.key, i)
		all = append(all, latest[e.key])
	}
	return all, latest
}

func TestReadersMatchAModelHoweverFewAbortsAreListed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, checkAbortsAgainstModel) })
}

func checkAbortsAgainstModel(t *rapid.T) {
	settings := map[string]string{"segment.bytes": "1024", "retention.bytes": "4096", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
	compacted := rapid.Bool().Draw(t, "compacted")
	if compacted {
		settings["cleanup.policy"] = "compact,delete"
	}
	listed, cached := rapid.IntRange(0, 2).Draw(t, "listed"), rapid.SampledFrom([]int{1, 4, 64}).Draw(t, "cached")
	f, ctx := newFixture(t, settings), t.Context()
	var (
		model    []modelEntry
		epoch    int16
		cutFloor int64 // what upkeep has seen is committed for good
	)
	write := func(e modelEntry) {
		epoch += 2 // so that no sequence depends on what was cut
		w := &writer{f, batch.Producer{ID: e.producer, Epoch: epoch}}
		switch model = append(model, e); {
		case e.producer == 0:
			f.putPlain(e.key)
		case e.key != "":
			w.put(e.key)
		default:
			w.end(e.commit)
		}
	}
	keys := rapid.SampledFrom(strings.Split("abcdefgh", ""))
	writeSome := func(t *rapid.T) {
		for range rapid.IntRange(1, 8).Draw(t, "batches") {
			e := modelEntry{producer: rapid.Int64Range(0, 4).Draw(t, "producer")}
			// Producers 3 and 4 end their transactions only in a step of their own, so theirs are long.
			if (e.producer == 1 || e.producer == 2) && rapid.Bool().Draw(t, "ends") {
				e.commit = rapid.Bool().Draw(t, "commit")
			} else {
				e.key = keys.Draw(t, "key")
			}
			write(e)
		}
	}
	endAll := func(t *rapid.T) {
		for _, id := range rapid.Permutation([]int64{1, 2, 3, 4}).Draw(t, "order") {
			write(modelEntry{producer: id, commit: rapid.Bool().Draw(t, "commit")})
		}
	}
	check := func(*rapid.T) {
		f.shrinkLimits(listed, cached)
		o := f.Offsets()
		if f.LastStableOffset() == o.Start {
			return // a transaction whose records were deleted may hold readers back
		}
		want, latest := committedOf(model, o.Start)
		got := f.readKeys(o.Start)
		if compacted {
			require.Subset(t, want, got)
			for _, record := range latest {
				require.Contains(t, got, record)
			}
			want = got
		}
		require.Equal(t, want, got)
		require.Equal(t, want, f.consume(1))
		require.Equal(t, want, f.consume(300))
	}
	t.Repeat(map[string]func(*rapid.T){
		"":              check,
		"write":         writeSome,
		"end":           endAll,
		"write and end": func(t *rapid.T) { writeSome(t); endAll(t) },
		"restart":       func(t *rapid.T) { f.restart(rapid.Bool().Draw(t, "clean")) },
		"copy":          func(*rapid.T) { f = f.copied() },
		"upkeep": func(*rapid.T) {
			time.Sleep(time.Second)
			f.tend()
			if compacted {
				cutFloor = f.Offsets().End
			}
		},
		"delete": func(t *rapid.T) {
			o := f.Offsets()
			_, err := f.Delete(ctx, min(o.End, o.Start+rapid.Int64Range(0, 5).Draw(t, "count")))
			require.NoError(t, err)
		},
		"cut": func(t *rapid.T) {
			o := f.Offsets()
			end := max(o.Start, cutFloor, o.End-rapid.Int64Range(1, 12).Draw(t, "count"))
			require.NoError(t, f.afterTruncate(ctx, f.log.Truncate(ctx, end)))
			model, f.trustedFrom = model[:end], 0 // outside this test only a follower is cut
		},
	})
	endAll(t)
	require.EqualValues(t, len(model), f.LastStableOffset())
	check(t)
}

// transactionBatches makes the two batches of a transaction with one record.
func (f *fixture) transactionBatches(id int64, commit bool) (records, marker batch.Batch) {
	records = f.encode(batch.Producer{ID: id, Sequence: -1}, time.Now().UnixMilli(), "k")
	records.SetTransactional()
	return records, batch.Marker{ProducerID: id, Commit: commit}.Batch(time.Now().UnixMilli())
}

// pour writes batches as a follower does, which is quicker than a commit for each.
func (f *fixture) pour(batches []batch.Batch) {
	var data []byte
	next := f.Offsets().End
	for _, b := range batches {
		data = append(data, b...)
		placed := batch.Batch(data[len(data)-len(b):])
		placed.Place(next, f.Role().LeaderEpoch)
		next = placed.NextOffset()
	}
	require.NoError(f.t, f.copyBatches(f.t.Context(), f.Role(), data))
	require.NoError(f.t, f.log.Sync(f.t.Context()))
}

func TestMemoryAndCheckpointsStopGrowingWithAborts(t *testing.T) {
	f := newFixture(t, nil)
	aborted, abortMarker := f.transactionBatches(1, false)
	committed, commitMarker := f.transactionBatches(1, true)
	var want []string
	for range 5 {
		want = append(want, fmt.Sprint("k@", f.Offsets().End))
		f.pour(append([]batch.Batch{committed, commitMarker}, slices.Repeat([]batch.Batch{aborted, abortMarker}, maxListedAborts)...))
		require.Equal(t, want, f.consume(1<<20))
		require.Less(t, cap(f.producers.aborted), maxListedAborts*3/2)
		var cached int
		for _, list := range f.outcomes.byProducer {
			cached += len(list)
		}
		require.LessOrEqual(t, cached, maxCachedOutcomes)

		f.restart(true)
		summary, end := f.log.Summary()
		require.Equal(t, f.Offsets().End, end)
		require.Less(t, len(summary), 4*maxListedAborts+100)
	}
	require.Equal(t, want, f.readKeys(0))
}

func TestASummaryOfTheFirstReleaseLoadsWithinTheLimit(t *testing.T) {
	const count = 3 * maxListedAborts
	var summary []byte
	put := func(values ...int64) {
		for _, v := range values {
			summary = binary.AppendVarint(summary, v)
		}
	}
	put(2, 0, 0, count)
	for range count {
		put(2, 7, 1, -1) // a record of producer 7 at each odd offset, and then its marker
	}
	ps, ok := decodeProducers(summary, 2*count+1)
	require.True(t, ok)
	require.LessOrEqual(t, len(ps.aborted), maxListedAborts)
	require.Equal(t, offsetRange{1, ps.aborted[0].first - 1}, ps.unlisted)
	require.EqualValues(t, 2*count, ps.aborted[len(ps.aborted)-1].marker)
	require.NotEqualValues(t, 2, versionOf(ps.encode()), "the first release would take the list for complete")
	ps.forgetAborts(ps.unlisted.to)
	require.EqualValues(t, 2, versionOf(ps.encode()))
}

// onReads calls hook before each read of a segment, with how many there have been.
func (f *fixture) onReads(hook func(n int64) error) *atomic.Int64 {
	var reads atomic.Int64
	f.disk.Intercept(func(op simdisk.Op) error {
		if op.Kind != simdisk.Read || !strings.HasSuffix(op.Path, ".log") {
			return nil
		}
		return hook(reads.Add(1))
	})
	return &reads
}

// longTransactions has one begin at each of 64 steps, go on in every step, and end 32 steps later,
// among short ones. Those of even producers commit. It returns how many records are committed.
func longTransactions(t *testing.T) (f *fixture, committed int) {
	f = newFixture(t, map[string]string{"index.interval.bytes": "1"}) // so that finding an offset takes one read
	short, shortMarker := f.transactionBatches(1000, false)
	var all []batch.Batch
	for step := range int64(96) {
		for id := max(0, step-32); id <= min(step, 63); id++ {
			b, marker := f.transactionBatches(id, id%2 == 0)
			if id == step-32 {
				b = marker
			} else if id%2 == 0 {
				committed++
			}
			all = append(all, b)
		}
		all = append(all, slices.Repeat([]batch.Batch{short, shortMarker}, 200)...)
	}
	f.pour(all)
	f.restart(true)
	return f, committed
}

func TestReplayingOldTransactionsReadsTheLogAFewTimesAtMost(t *testing.T) {
	f, committed := longTransactions(t)
	reads := f.onReads(func(int64) error { return nil })
	for next := int64(0); next < f.Offsets().End; {
		batches, err := f.readAhead(t.Context(), next, f.Offsets().End)
		require.NoError(t, err)
		for b := range batch.All(batches) {
			next = b.NextOffset()
		}
	}
	onePass := reads.Swap(0)
	require.Len(t, f.consume(markerScanBytes), committed)
	require.Less(t, reads.Load(), 6*onePass)

	recent := FetchRequest{Offset: f.producers.unlisted.to, MaxBytes: 1 << 20, LeaderEpoch: AnyEpoch}
	var counts []int64
	for _, recent.Stable = range []bool{false, false, true} {
		f.outcomes = &outcomeCache{limit: maxCachedOutcomes}
		reads.Store(0)
		_, err := f.Fetch(t.Context(), recent)
		require.NoError(t, err)
		counts = append(counts, reads.Load())
	}
	require.Equal(t, counts[1], counts[2], "recent records need no search")
}

func TestFetchesThatTimeOutStillReachADistantMarker(t *testing.T) {
	f, _ := longTransactions(t)
	const secondStep = 401
	for attempt := 0; ; attempt++ {
		require.Less(t, attempt, 30)
		ctx, cancel := context.WithCancel(t.Context())
		f.onReads(func(n int64) error {
			if n == 6 {
				cancel()
			}
			return nil
		})
		got, err := f.Fetch(ctx, FetchRequest{Offset: secondStep, MaxBytes: 1, LeaderEpoch: AnyEpoch, Stable: true})
		if cancel(); err == nil {
			require.Positive(t, attempt)
			require.NotEmpty(t, got.Batches)
			require.Empty(t, got.Aborted)
			return
		}
		require.ErrorIs(t, err, context.Canceled)
		require.Empty(t, got.Batches)
	}
}

func TestABatchWhoseMarkerIsPurgedDuringItsReadIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := compactedFixture(t)
		w := f.writer(1)
		w.put("aborted").end(false)
		w.put("committed").end(true)
		f.shrinkLimits(0, 4)
		view := f.stableView()
		stale, err := f.log.Read(t.Context(), log.Range{To: 1})
		require.NoError(t, err)
		for range 2 {
			time.Sleep(time.Minute)
			f.putPlain("later")
			f.tend()
		}
		_, _, err = f.indexAborts(t.Context(), view, stale)
		require.ErrorIs(t, err, errLogChanged)
		f.wantCommitted("committed@2", "later@4", "later@5")
		require.Zero(t, f.producers.unlisted, "the range goes with its records")
	})
}

func TestCompactionThatCannotReadAMarkerRemovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := compactedFixture(t)
		f.putPlain("k")
		w := f.writer(1).put("k")
		for _, step := range []func(){func() { w.end(false) }, func() { f.putPlain("last") }} {
			time.Sleep(time.Minute)
			step()
		}
		f.shrinkLimits(0, 4)
		f.restart(true)
		for failing := int64(1); ; failing++ {
			f.outcomes = &outcomeCache{limit: 1}
			f.onReads(func(n int64) error {
				if n == failing {
					return syscall.EMFILE
				}
				return nil
			})
			err := f.Compact(t.Context(), CleanupPass{Now: time.Now().UnixMilli()})
			f.disk.Intercept(nil)
			f.wantCommitted("k@0", "last@3")
			if err == nil {
				require.Greater(t, failing, int64(2))
				return
			}
			require.ErrorIs(t, err, syscall.EMFILE)
		}
	})
}
