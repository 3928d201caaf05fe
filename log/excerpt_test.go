package log

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// appendLarge appends one batch of about 60 KB.
func appendLarge(t *testing.T, l *Log, tag string) (values []string) {
	t.Helper()
	var entries []Entry
	for i := range 100 {
		values = append(values, value(fmt.Sprint(tag, i), 100+10*i))
		entries = append(entries, Entry{Value: []byte(values[i])})
	}
	_, err := l.Append(t.Context(), entries...)
	require.NoError(t, err)
	return values
}

func TestAReadInsideAKnownBatchTakesOnlyItsStretch(t *testing.T) {
	l := openLog(t, openStore(t, simdisk.New(1), small), "a", Config{})
	want := append(appendLarge(t, l, "a"), appendLarge(t, l, "b")...)
	for offset := range int64(len(want)) {
		got, err := tryRead(l, offset)
		require.NoError(t, err)
		require.Equal(t, want[offset:], got)
	}
	for offset := range int64(len(want)) {
		part, err := l.ReadExcerpt(t.Context(), Range{From: offset, To: offset + 1})
		require.NoError(t, err)
		require.NoError(t, batch.Batch(part).Verify())
		require.Less(t, len(part), batch.StretchBytes+1500)
	}
	stored, err := l.Read(t.Context(), Range{From: 50, To: 51})
	require.NoError(t, err)
	assert.EqualValues(t, 100, batch.Batch(stored).Count(), "Read still gives whole batches")
}

func TestDamageInAKnownBatchIsNeverServed(t *testing.T) {
	disk := simdisk.New(1)
	l := openLog(t, openStore(t, disk, small), "a", Config{})
	want := appendLarge(t, l, "a")
	_, err := l.Entry(t.Context(), 1)
	require.NoError(t, err)
	path := filesEnding(disk, logSuffix)[0]
	for at := int64(batch.HeaderSize); at < fileSize(t, disk, path); at += 2999 {
		require.NoError(t, disk.FlipBit(path, 8*at))
		refused := 0
		for offset, v := range want {
			if e, err := l.Entry(t.Context(), int64(offset)); err != nil {
				require.ErrorIs(t, err, rillog.ErrCorrupt)
				refused++
			} else {
				require.Equal(t, v, string(e.Value))
			}
		}
		require.Positive(t, refused, "byte %d", at)
		require.NoError(t, disk.FlipBit(path, 8*at))
	}
}

func TestOutlinesEndWithTheirBatches(t *testing.T) {
	l := openLog(t, openStore(t, simdisk.New(1), small), "a", Config{})
	appendLarge(t, l, "a")
	_, err := l.Entry(t.Context(), 50)
	require.NoError(t, err)
	require.NoError(t, l.Truncate(t.Context(), 0))
	// The same records lie where they did, and only the header differs.
	_, _, err = l.Write(t.Context(), encode(t, appendLarge(t, openLog(t, l.store, "b", Config{}), "a")...), 3)
	require.NoError(t, err)
	e, err := l.Entry(t.Context(), 50)
	require.NoError(t, err)
	assert.EqualValues(t, 1000, e.Timestamp.UnixMilli())
}

func TestAnExcerptOfACompactedBatchMovesPastItsGaps(t *testing.T) {
	values := make([]string, 100)
	for i := range values {
		values[i] = value(fmt.Sprint(i), 1000)
	}
	keep := func(offset int64) bool { return offset%3 == 1 && offset < 90 }
	b, err := batch.Batch(encode(t, values...)).Filter(t.Context(), new(batch.Coder), 0, func(r *batch.Record) bool { return keep(r.Offset) })
	require.NoError(t, err)
	l := openLog(t, openStore(t, simdisk.New(1), small), "a", Config{})
	_, _, err = l.Write(t.Context(), b, 0)
	require.NoError(t, err)
	for from := range int64(100) {
		var got, want []string
		for offset := from; offset < 100; offset++ {
			if keep(offset) {
				want = append(want, values[offset])
			}
		}
		for e, err := range l.Entries(t.Context(), from) {
			require.NoError(t, err)
			got = append(got, string(e.Value))
		}
		require.Equal(t, want, got)
	}
}

func TestOutlinesAreBounded(t *testing.T) {
	var (
		all outlines
		h   hints
	)
	b := batch.Batch(encode(t, value("a", batch.StretchBytes), value("b", batch.StretchBytes)))
	n := int64(outlineBytes/batch.OutlineOf(b).Footprint() + 10)
	for i := range n {
		b.Place(2*i, 0)
		all.add(&outline{Outline: batch.OutlineOf(b), owner: &h})
	}
	assert.Len(t, h.outlines, int(n-10))
	assert.Nil(t, all.find(&h, 19))
	assert.NotNil(t, all.find(&h, 20))
}
