package wire

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryKindCanBeDecodedAndSpokenInTheVersionsThatItClaims(t *testing.T) {
	last := int16(-1)
	for k := range Kinds() {
		require.Greater(t, k.Key(), last, "%s is out of order", k.Name())
		last = k.Key()
		assert.Same(t, k, KindOf(k.Key()))
		assert.Equal(t, k.Key() >= firstPrivateKey, k.Is(private), k.Name())
		assert.Equal(t, k.Is(private), k.name != "", k.Name())
		assert.True(t, k.Is(private) || !k.Is(BrokersOnly), "%s has no PrivateReply to be refused with", k.Name())

		lowest, highest := k.Served()
		assert.LessOrEqual(t, lowest, k.spoken, k.Name())
		assert.LessOrEqual(t, max(k.spoken, k.transactionsV2), highest, k.Name())
		assert.LessOrEqual(t, highest, k.newRequest().MaxVersion(), k.Name())
	}
}

func TestAKeyWithoutARowHasNoFlags(t *testing.T) {
	known := 0
	for key := math.MinInt16; key <= math.MaxInt16; key++ {
		if k := KindOf(int16(key)); k.Known() {
			known++
		} else if k.flags != 0 {
			require.Failf(t, "an unknown kind has flags", "key %d", key)
		}
	}
	assert.Equal(t, KindCount, known)
}
