package partition

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/batch"
)

// gapped leaves every kind of gap in a log of several segments, and one before an open transaction.
func gapped(t *testing.T) (f *fixture, open *writer) {
	f = newFixture(t, map[string]string{"cleanup.policy": "compact", "segment.bytes": "1024", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"})
	f.putPlain("k", "k")
	f.putPlain("k", "first", "k", "k") // loses its last records
	for id := range int64(20) {        // each leaves an empty batch for its sequence
		_, err := f.append(f.encode(batch.Producer{ID: 100 + id}, time.Now().UnixMilli(), "k"))
		require.NoError(t, err)
		f.putPlain("k")
	}
	f.restart(true)
	f.writer(1).put("aborted").end(false)
	f.putPlain("k")
	f.putPlain("k", "second")
	var tombstones batch.Builder
	for range 200 { // enough to have a segment to themselves
		batch.Add(&tombstones, time.Now().UnixMilli(), []byte("gone"), nil, nil)
	}
	b, err := tombstones.Finish(batch.NoProducer(), batch.None, nil)
	require.NoError(t, err)
	_, err = f.append(b[:len(b):len(b)])
	require.NoError(t, err)
	open = f.writer(2).put("undecided")
	for range 2 {
		time.Sleep(time.Minute)
		f.tend()
	}
	return f, open
}

func (f *fixture) offsetsIn(batches []byte, from int64) (offsets []int64) {
	for b := range batch.All(batches) {
		require.NoError(f.t, b.Verify())
		records, err := b.Records(nil, batch.MaxSize)
		require.NoError(f.t, err)
		for r := new(batch.Record); records.Next(r); {
			if r.Offset >= from {
				offsets = append(offsets, r.Offset)
			}
		}
	}
	return offsets
}

// storedFrom is the offsets of the records that the log holds, and the number of its empty batches.
func (f *fixture) storedFrom(from int64) (offsets []int64, empty int) {
	for next := from; next < f.Offsets().End; {
		got, err := f.Fetch(f.t.Context(), FetchRequest{Offset: next, MaxBytes: 1 << 20, LeaderEpoch: AnyEpoch, Uncommitted: true})
		require.NoError(f.t, err)
		offsets = append(offsets, f.offsetsIn(got.Batches, from)...)
		for b := range batch.All(got.Batches) {
			require.LessOrEqual(f.t, b.BaseOffset(), next, "the stored log is contiguous")
			if next = b.NextOffset(); b.Count() == 0 {
				empty++
			}
		}
	}
	return offsets, empty
}

func TestAFetchFromAnyOffsetBeginsWithTheNextRecordAndHasNoEmptyBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := gapped(t)
		_, empty := f.storedFrom(0)
		require.Greater(t, empty, 40)
		for from := range f.Offsets().HighWatermark {
			stored, _ := f.storedFrom(from)
			for _, maxBytes := range []int{1, 200, 1 << 20} {
				got, err := f.Fetch(t.Context(), FetchRequest{Offset: from, MaxBytes: maxBytes, LeaderEpoch: AnyEpoch})
				require.NoError(t, err)
				where, batches := fmt.Sprint(maxBytes, " bytes from ", from), 0
				for b := range batch.All(got.Batches) {
					require.NotEmpty(t, f.offsetsIn(b, from), where)
					batches++
				}
				offsets := f.offsetsIn(got.Batches, from)
				require.NotEmpty(t, offsets, where)
				require.Equal(t, stored[:len(offsets)], offsets, where)
				require.True(t, batches == 1 || len(got.Batches) <= maxBytes, where)
			}
		}
	})
}

func TestAStrictFetchInAGapKeepsToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := gapped(t)
		for maxBytes, want := range map[int][]int64{batch.HeaderSize: nil, 100: {3}} {
			got, err := f.Fetch(t.Context(), FetchRequest{MaxBytes: maxBytes, Strict: true, LeaderEpoch: AnyEpoch})
			require.NoError(t, err)
			require.Equal(t, want, f.offsetsIn(got.Batches, 0))
		}
	})
}

func TestAGapThatReachesTheLastStableOffsetTakesTheReaderThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, open := gapped(t)
		f.wantCommitted("first@3", "k@49", "second@50")
		for from := int64(51); from < f.LastStableOffset(); from++ {
			got, err := f.Fetch(t.Context(), FetchRequest{Offset: from, MaxBytes: 1, Stable: true, LeaderEpoch: AnyEpoch})
			require.NoError(t, err)
			require.True(t, got.Gap)
			b, rest, err := batch.Next(got.Batches)
			require.NoError(t, err)
			require.Empty(t, rest)
			require.Empty(t, f.offsetsIn(b, from))
			require.EqualValues(t, 251, b.NextOffset())
			require.Equal(t, f.Role().LeaderEpoch, b.LeaderEpoch())
		}
		open.end(true)
		f.wantCommitted("first@3", "k@49", "second@50", "undecided@251")
	})
}
