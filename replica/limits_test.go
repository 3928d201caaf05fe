package replica

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestAFetchIsBoundedWhateverIsAsked(t *testing.T) {
	m, r := start(t.Context(), t, simdisk.New(1)), role(t, 1, 0, map[string]string{"max.message.bytes": "9000000"})
	assign(t, m, r)
	p, err := m.Partition(r.TopicPartition)
	require.NoError(t, err)
	encode := func(value int) batch.Batch {
		var b batch.Builder
		batch.Add[batch.Pair](&b, m.wall(), nil, make([]byte, value), nil)
		encoded, err := b.Finish(batch.NoProducer(), batch.None, nil)
		require.NoError(t, err)
		return encoded
	}
	half := 16<<20 - len(encode(8<<20))
	for _, value := range []int{half, half, half + 1} {
		a, err := p.Append(t.Context(), metadata.Append{Batches: encode(value), LeaderEpoch: metadata.AnyEpoch})
		require.NoError(t, err)
		require.NoError(t, p.Await(t.Context(), a))
	}
	for offset, want := range []int{16 << 20, 8 << 20} {
		set := fetchSet(1, 1<<30, r)
		set.Parts[0].Offset, set.Parts[0].MaxBytes = int64(offset), 1<<30
		require.NoError(t, m.Fetch(t.Context(), set))
		size := len(set.Parts[0].Batches)
		require.Equal(t, want, size)
	}
}
