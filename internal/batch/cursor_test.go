package batch

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func FuzzDecodeFastAgreesWithDecode(f *testing.F) {
	for _, r := range []struct{ key, value []byte }{{nil, nil}, {[]byte{}, []byte{}}, {[]byte("k"), make([]byte, 300)}} {
		for _, headers := range [][]rillog.Header{nil, {{}}, {{Key: "h", Value: r.key}, {Key: "trace", Value: r.value}}} {
			var b Builder
			Add(&b, 7, r.key, r.value, headers)
			record := b.buf[HeaderSize:]
			require.True(f, (&Cursor{batch: Empty(5, 100, 0), rest: record, left: 1}).decodeFast(new(Record)))
			f.Add(record)
		}
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		quick := Cursor{batch: Empty(5, 100, 0), rest: records, left: 1}
		slow := quick
		got, want := Record{Key: []byte("stale"), Value: []byte("stale"), HeaderCount: 1}, Record{}
		if !quick.decodeFast(&got) {
			require.Equal(t, slow, quick)
			return
		}
		require.True(t, slow.decode(&want))
		require.Equal(t, want, got)
		require.Equal(t, slow, quick)
		require.Equal(t, []int{cap(want.Key), cap(want.Value)}, []int{cap(got.Key), cap(got.Value)})
	})
}
