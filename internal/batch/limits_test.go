package batch

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/base"
)

func TestABatchMayClaimTheLargestSizeButNoMore(t *testing.T) {
	b := build(t, None, sample...)
	be.PutUint32(b[lengthAt:], 64<<20-leaderEpochAt)
	_, err := Peek(b)
	require.NoError(t, err)
	be.PutUint32(b[lengthAt:], 64<<20-leaderEpochAt+1)
	_, err = Peek(b)
	require.ErrorIs(t, err, base.ErrCorrupt)
}

func TestEveryCodecUnpacksUpToTheLimitButNoMore(t *testing.T) {
	size := len(build(t, None, sample...)) - HeaderSize
	for codec := None + 1; codec <= Zstd; codec++ {
		b := build(t, codec, sample...)
		_, err := decode(b, size)
		require.NoError(t, err, codec)
		_, err = decode(b, size-1)
		require.ErrorIs(t, err, base.ErrRecordTooLarge, codec)
	}
}
