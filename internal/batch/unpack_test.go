package batch

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestWhatIsUnpackedIsReservedFirstAndOnlyOneBufferAtATime(t *testing.T) {
	const size = 3 << 20
	var held int64
	coder := NewBoundedCoder(1, func(_ context.Context, bytes int64) (func(), error) {
		require.Zero(t, held, "waiting for memory while holding some can deadlock")
		held = bytes
		return func() { held = 0 }, nil
	})
	for codec := None + 1; codec <= Zstd; codec++ {
		b := build(t, codec, plain{Value: make([]byte, size)})
		require.NoError(t, coder.Unpack(t.Context(), b, func(records Cursor) error {
			var r Record
			require.True(t, records.Next(&r))
			require.Len(t, r.Value, size)
			require.Greater(t, held, int64(size), codec)
			require.LessOrEqual(t, held, int64(4*size+lz4Blocks), codec)
			return nil
		}))
		require.NoError(t, coder.Recode(t.Context(), b, Encoding{}, MaxSize, func(Batch) { require.Greater(t, held, int64(2*size), codec) }))
		kept, err := b.Filter(t.Context(), coder, 0, func(*Record) bool { return held > 2*size })
		require.NoError(t, err)
		require.Equal(t, b, kept, codec)
		require.Zero(t, held)

		_, err = coder.Inspect(t.Context(), withBody(b, codec, b[HeaderSize:len(b)-20]))
		require.ErrorIs(t, err, rillog.ErrCorrupt, codec)
		require.Zero(t, held)
	}
}

func TestEveryCodecMayFillItsBufferButNoMore(t *testing.T) {
	records := build(t, None, sample...)[HeaderSize:]
	for codec := None + 1; codec <= Zstd; codec++ {
		packed, dst := build(t, codec, sample...)[HeaderSize:], make([]byte, len(records))
		out, err := new(Coder).decompressInto(codec, dst, packed)
		require.NoError(t, err, codec)
		require.EqualValues(t, records, out, codec)
		_, err = new(Coder).decompressInto(codec, dst[:len(dst)-1], packed)
		require.ErrorIs(t, err, errOverLimit, codec)
	}
}

func TestTheWindowOfZstdLevel22IsReadAndTakesNoMemory(t *testing.T) {
	whole := build(t, None, sample...)
	records := whole[HeaderSize:]
	withWindow := func(log byte) Batch {
		// As Java writes it: a frame of unstated size, here with one raw block.
		frame := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, (log - 10) << 3}
		frame = binary.LittleEndian.AppendUint32(frame, uint32(len(records))<<3|1)
		return withBody(whole, Zstd, append(frame[:len(frame)-1], records...))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, err := decode(withWindow(27), MaxSize)
	require.NoError(t, err)
	require.Equal(t, sample, got)
	_, err = new(Coder).Inspect(t.Context(), withWindow(27))
	require.NoError(t, err)
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4<<20))

	_, err = decode(withWindow(27), len(records)-1)
	require.ErrorIs(t, err, rillog.ErrRecordTooLarge)
	_, err = decode(withWindow(28), MaxSize)
	require.ErrorIs(t, err, rillog.ErrCorrupt)
}

func TestZstdOfUnstatedSizeIsUnpackedInGrowingBuffers(t *testing.T) {
	sizes, coder := []int{3 << 20}, new(Coder)
	for size := 1<<20 - 50; size < 1<<20; size++ { // the records end on either side of a buffer's end
		sizes = append(sizes, size)
	}
	w, err := newCompressor(Zstd, 0)
	require.NoError(t, err)
	for _, size := range sizes {
		whole := build(t, None, plain{Value: bytes.Repeat([]byte("abc"), size)[:size]})
		var stream bytes.Buffer
		w.Reset(&stream)
		_, err = w.Write(whole[HeaderSize:])
		require.NoError(t, errors.Join(err, w.Close()))
		require.NoError(t, coder.Unpack(t.Context(), withBody(whole, Zstd, stream.Bytes()), func(records Cursor) error {
			require.True(t, bytes.Equal(whole[HeaderSize:], records.rest), size)
			return nil
		}))
		kept, err := withBody(whole, Zstd, stream.Bytes()).Records(coder, MaxSize)
		require.NoError(t, err)
		require.True(t, bytes.Equal(whole[HeaderSize:], kept.rest), size)
	}
}
