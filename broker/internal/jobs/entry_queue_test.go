package jobs

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEntryQueueGivesTheEarliestFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q entryQueue
		var want []*entry
		var seq int64
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "count") {
					seq++
					e := &entry{seq: seq, when: seq - rapid.Int64Range(0, 3).Draw(t, "earlier"), index: notQueued}
					q.push(e)
					want = append(want, e)
				}
				slices.SortFunc(want, func(a, b *entry) int { return cmp.Or(cmp.Compare(a.when, b.when), cmp.Compare(a.seq, b.seq)) })
			},
			"remove": func(t *rapid.T) {
				for n := rapid.IntRange(1, 4).Draw(t, "count"); n > 0 && len(want) > 0; n-- {
					i := rapid.IntRange(0, len(want)-1).Draw(t, "which")
					q.remove(want[i])
					require.EqualValues(t, notQueued, want[i].index)
					want = slices.Delete(want, i, i+1)
				}
			},
			"": func(t *rapid.T) {
				require.Equal(t, len(want), q.len())
				require.LessOrEqual(t, len(q.sorted), 2*len(want))
				if len(want) == 0 {
					require.Nil(t, q.first())
				} else {
					require.Same(t, want[0], q.first())
				}
			},
		})
	})
}
