package simdisk

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestContentsThatSharePagesBehaveAsSeparateSlices(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng := rand.New(source)
	// position is often at the edge of a page or block.
	position := func(limit int) int {
		unit := []int{1, blockSize, pageSize}[rng.IntN(3)]
		return rng.IntN(limit/unit+1) * unit
	}
	var files [2]contents
	var models [2][]byte
	for step := range 2000 {
		i := rng.IntN(2)
		c, other := &files[i], &files[1-i]
		switch rng.IntN(6) {
		case 0:
			size := position(4 * pageSize)
			c.resize(size)
			models[i] = resized(models[i], size)
		case 1:
			*c, models[i] = other.clone(), slices.Clone(models[1-i])
		case 2, 3:
			from, blocks := position(2*pageSize), blockSet{}
			to := from + 1 + position(2*pageSize)
			blocks.addRange(from, to)
			c.copyBlocks(other, blocks)
			if from, to = from/blockSize*blockSize, min((to+blockSize-1)/blockSize*blockSize, c.size, other.size); from < to {
				copy(models[i][from:to], models[1-i][from:to])
			}
		default:
			at := position(c.size)
			p := make([]byte, position(c.size-at))
			_, _ = source.Read(p) // never fails
			c.write(p, at)
			copy(models[i][at:], p)
		}
		for i, model := range models {
			at, got := position(len(model)), bytes.Repeat([]byte{1}, len(model)+1)
			require.True(t, bytes.Equal(model[at:], got[:files[i].read(got, at)]), "step %d", step)
		}
	}
}
