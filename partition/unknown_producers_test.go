package partition

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestAnUnknownProducerGoesOnFromTheOldestBatchThatItRetries(t *testing.T) {
	f := newFixture(t, nil)
	f.wantRefused(rillog.ErrNotEnoughReplicas, 7, 0, 12) // it has overtaken 10
	f.wantRefused(rillog.ErrNotEnoughReplicas, 7, 0, 10)
	f.wantRefused(rillog.ErrNotEnoughReplicas, 7, 0, 12)
	f.wantAt(0, 7, 0, 10)
	f.wantAt(2, 7, 0, 12)

	f.wantRefused(rillog.ErrNotEnoughReplicas, 8, 0, 2) // it has overtaken the very first
	f.wantAt(4, 8, 0, 0)
	f.wantAt(6, 8, 0, 2)

	f.wantRefused(rillog.ErrNotEnoughReplicas, 9, 0, 10) // which its producer then gives up
	f.wantRefused(rillog.ErrNotEnoughReplicas, 9, 0, 12)
	f.wantAt(8, 9, 0, 12)
}

func TestALogWithoutItsStartTakesNoUnknownProducer(t *testing.T) {
	f := newFixture(t, nil)
	f.wantAt(0, 7, 0, 0)
	_, err := f.Delete(t.Context(), 2)
	require.NoError(t, err)
	for range 2 {
		f.wantRefused(rillog.ErrUnknownProducerID, 8, 0, 2)
	}
}
