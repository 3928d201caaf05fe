package partition

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/test/fuzzing"
)

// spelled makes no difference between a list that is nil and one that is empty.
func spelled(ps producers) string {
	byID := map[int64]producer{}
	for id, p := range ps.byID {
		byID[id] = *p
	}
	return fmt.Sprint(ps.end, ps.forgottenBelow, ps.transactions, byID)
}

// Whatever a summary decodes to must take further batches, and survive being summarized.
func FuzzProducerSummaries(f *testing.F) {
	seed := producers{forgottenBelow: 3, transactions: transactions{unstable: []span{{7, 5, unended}}, aborted: aborts{{span{8, 1, 3}, 4}}}}
	p := seed.add(7)
	p.openedAt, p.recent = 5, []storedBatch{{0, 1, 5, 7, -1}}
	f.Add(seed.encode())
	seed.keepListed(0)
	f.Add(seed.encode())
	f.Add([]byte("\x04\x00\xfe\xff\xff\xff\x7f"))
	var b batch.Builder
	batch.Add(&b, 0, nil, nil, nil)
	next, err := b.Finish(batch.Producer{ID: 7, Sequence: 2}, batch.None, nil)
	require.NoError(f, err)
	next.SetTransactional()
	next.Place(10, 0)
	marker := batch.Marker{ProducerID: 7}.Batch(0)
	marker.Place(11, 0)

	f.Fuzz(func(t *testing.T, summary []byte) {
		var (
			ps producers
			ok bool
		)
		if fuzzing.Bounded(t, len(summary), 100, func() { ps, ok = decodeProducers(summary, 10) }); !ok {
			require.Zero(t, ps, "so that the whole log is replayed")
			return
		}
		for _, b := range []batch.Batch{next, marker} {
			again, ok := decodeProducers(ps.encode(), ps.end)
			require.True(t, ok)
			require.Equal(t, spelled(ps), spelled(again))
			if _, err := ps.check(b); err == nil {
				ps.record(b, 0)
			}
			stable := ps.stable(Offsets{Start: 2, HighWatermark: 9})
			require.True(t, stable >= 2 && stable <= 9)
		}
		ps.aborted.around(next).among(next)
	})
}
