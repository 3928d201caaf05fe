package fetch

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/batch"
)

type abortedTxn = kmsg.FetchResponseTopicPartitionAbortedTransaction

// aborts picks the aborted batches out of one chunk. The broker lists where each
// aborted transaction begins, and it ends at its producer's next marker.
type aborts struct {
	ahead []abortedTxn // by first offset
	open  map[int64]struct{}
}

func newAborts(listed []abortedTxn) aborts {
	if len(listed) == 0 {
		return aborts{}
	}
	slices.SortFunc(listed, func(a, b abortedTxn) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return aborts{ahead: listed, open: map[int64]struct{}{}}
}

// isAborted must see every batch of the chunk, in order.
func (a *aborts) isAborted(b batch.Batch) bool {
	if a.open == nil || !b.Transactional() {
		return false
	}
	for ; len(a.ahead) > 0 && a.ahead[0].FirstOffset <= b.LastOffset(); a.ahead = a.ahead[1:] {
		a.open[a.ahead[0].ProducerID] = struct{}{}
	}
	id := b.Producer().ID
	_, aborted := a.open[id]
	if b.Control() {
		delete(a.open, id)
	}
	return aborted
}
