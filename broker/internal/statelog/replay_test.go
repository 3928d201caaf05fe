package statelog

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/batch"
)

func TestALoadEndsOnALogThatEndsInAGap(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		require.NoError(t, f.put("k", "v")())
		f.resign(1)
		synctest.Wait()
		f.p.batches, f.p.end, f.p.highWatermark = append(f.p.batches, batch.Empty(1, 50, 0)), 50, 50
		f.lead(2)
		f.wantValue("k", "v")
	})
}
