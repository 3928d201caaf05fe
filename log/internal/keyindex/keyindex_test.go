package keyindex

import (
	"bytes"
	"encoding/hex"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rillog/rillog/test/fuzzing"
)

// file is written, and then read.
type file struct{ bytes.Buffer }

func (f *file) ReadAt(p []byte, at int64) (int, error) {
	return bytes.NewReader(f.Bytes()).ReadAt(p, at)
}

func written(t require.TestingT, span Span, entries ...Entry) (*Run, *file) {
	m, f := NewMemory(0), new(file)
	m.Add(entries)
	run, err := m.Write(f, f, span)
	require.NoError(t, err)
	return run, f
}

// findAll asks until there is no more, and gives the entries in order of offset.
func findAll(q Query, find func(Query, []Entry) ([]Entry, bool, error)) (all []Entry, _ error) {
	for {
		found, more, err := find(q, nil)
		if q.Newest {
			all = slices.Concat(found, all)
		} else {
			all = append(all, found...)
		}
		switch {
		case err != nil || !more || len(found) == 0:
			return all, err
		case q.Newest && found[0].Offset > q.First && found[0].Offset <= q.Last:
			q.Last = found[0].Offset - 1
		case !q.Newest && found[len(found)-1].Offset < q.Last && found[len(found)-1].Offset >= q.First:
			q.First = found[len(found)-1].Offset + 1
		default:
			return all, nil
		}
	}
}

func TestMemoryRunsAndMergedRunsFindWhatAScanDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hashes := rapid.SliceOfN(rapid.Uint32(), 1, 40).Draw(t, "hashes")
		var all []Entry
		var runs []*Run
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 31, 32, 33, 100, 1100}), 1, 4).Draw(t, "runs") {
			from := len(all)
			for i := range size {
				n := uint32(from + i)
				hash := hashes[mix(uint64(n))>>40%uint64(len(hashes))]
				all = append(all, Entry{Hash: hash, Offset: n, Position: 3 * n, Size: n % 5, Checksum: ^n, Timestamp: int64(n) - 1, LogAppendTime: n%3 == 0})
			}
			run, _ := written(t, Span{From: int64(from), Next: int64(len(all))}, all[from:]...)
			runs = append(runs, run)
		}
		f, memory := new(file), NewMemory(0)
		memory.Add(all)
		merged, err := Merge(f, f, runs)
		require.NoError(t, err)
		opened, err := Open(f, int64(f.Len()))
		require.NoError(t, err)
		require.Equal(t, Span{Next: int64(len(all))}, opened.Span)
		require.NoError(t, opened.Check(func(int) error { return nil }))

		for range 5 {
			q := Query{Hash: rapid.SampledFrom(append(hashes, 12345)).Draw(t, "hash"), First: rapid.Uint32Range(0, uint32(len(all))).Draw(t, "first"), Newest: rapid.Bool().Draw(t, "newest")}
			q.Last = uint32(len(all)) - rapid.Uint32Range(0, uint32(len(all))-q.First).Draw(t, "left out")
			want := slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return e.Hash != q.Hash || e.Offset < q.First || e.Offset > q.Last })
			require.True(t, len(want) == 0 || opened.MayHold(q.Hash))
			for name, find := range map[string]func(Query, []Entry) ([]Entry, bool, error){
				"merged": merged.Find, "opened": opened.Find,
				"memory": func(q Query, into []Entry) ([]Entry, bool, error) { //nolint:unparam // the type of the others
					found, more := memory.Find(q, into)
					return found, more, nil
				},
			} {
				got, err := findAll(q, find)
				require.NoError(t, err)
				require.True(t, slices.Equal(want, got), "%s: want %v, and got %v", name, want, got)
			}
		}
	})
}

func sample(t require.TestingT, entries int) []byte {
	all := make([]Entry, entries)
	for i := range all {
		all[i] = Entry{Hash: Hash([]byte{byte(i % 50)}), Offset: uint32(i), Position: 61, Size: 9, Checksum: 7, Timestamp: 1000}
	}
	_, f := written(t, Span{From: 5, Next: 5 + int64(entries), End: 70, LastChecksum: 3}, all...)
	return f.Bytes()
}

// A change to the hash, the filter or the layout needs a new version, or old files would hide keys.
func TestTheFormatIsFixed(t *testing.T) {
	const block, fence, filter = "1fda92b9000000000000003d000000090000000700000000000003e8c2685536", "1fda92b900000000", "4000100020001090"
	const span, counts = "000000000000000500000000000000060000000000000046000000000000000000000003", "000000000000000100000000000000010000000000000001"
	assert.Equal(t, block+fence+filter+span+counts+"00000001"+"da2bad26", hex.EncodeToString(sample(t, 1)))
}

func TestEveryDamagedByteIsFound(t *testing.T) {
	good := sample(t, 40)
	for at := range good {
		data := slices.Clone(good)
		data[at] ^= 1 << (at % 8)
		run, err := Open(bytes.NewReader(data), int64(len(data)))
		if err == nil {
			err = run.Check(func(int) error { return nil })
		}
		require.ErrorIs(t, err, ErrDamaged, "byte %d", at)
	}
}

func TestTheFilterPassesFewAbsentHashes(t *testing.T) {
	const hashes = 20_000
	hash := func(i int) uint32 { return Hash([]byte{byte(i), byte(i >> 8)}) }
	f, passed := newFilter(hashes), 0
	for i := range hashes {
		f.add(hash(i))
	}
	for i := range hashes {
		if f.mayHold(hash(hashes + i)) {
			passed++
		}
	}
	assert.Less(t, passed, hashes/100)
}

// FuzzRun mends the checksums that it can, to reach what lies behind them.
func FuzzRun(f *testing.F) {
	for _, entries := range []int{0, 1, 70} {
		f.Add(sample(f, entries), Hash([]byte{0}), entries > 1)
	}
	f.Fuzz(func(t *testing.T, data []byte, hash uint32, newest bool) {
		data = slices.Clone(data)
		if end := len(data) - crc32.Size; end >= footerSize {
			f := footer{Entries: int64(be.Uint64(data[end-28:]))}
			if f.Entries >= 0 && f.Entries < int64(end) && f.blocksEnd() < int64(end) {
				be.PutUint32(data[end:], Checksum(data[f.blocksEnd():end]))
			}
		}
		fuzzing.Bounded(t, len(data), 16, func() {
			run, err := Open(bytes.NewReader(data), int64(len(data)))
			if err != nil {
				require.ErrorIs(t, err, ErrDamaged)
				return
			}
			for n := range run.blocks() {
				block := data[n*blockSize : min((n+1)*blockSize, run.blocksEnd())]
				own := block[:len(block)-crc32.Size]
				be.PutUint32(block[len(own):], run.blockChecksum(n, own))
			}
			run.MayHold(hash)
			_, err = findAll(Query{Hash: hash, Last: math.MaxInt32, Newest: newest}, run.Find)
			require.NoError(t, err)
			require.NoError(t, run.Check(func(int) error { return nil }))
			out := new(file)
			_, err = Merge(out, out, []*Run{run, run})
			require.NoError(t, err)
		})
	})
}
