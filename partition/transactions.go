package partition

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/rillog/rillog/internal/batch"
)

// maxListedAborts bounds a partition's list of aborted transactions. Past it the older half become unlisted.
const maxListedAborts = 4096

// transactions is derived from the log by producers.record alone.
type transactions struct {
	// unstable holds, by first offset, the transactions that are open or whose
	// marker has not been seen below the high watermark.
	unstable []span
	aborted  aborts
	// unlisted covers the records of the aborted transactions that are too old for the list. It is zero if there are none.
	unlisted offsetRange
}

// offsetRange excludes to.
type offsetRange struct{ from, to int64 }

// span runs from a transaction's first record to its marker.
type span struct {
	producer      int64
	first, marker int64
}

// unended is the marker of a span that is open.
const unended = math.MaxInt64

func (ts *transactions) begin(producer, first int64) {
	ts.unstable = append(ts.unstable, span{producer, first, unended})
}

// finish closes the transaction that began at first.
func (ts *transactions) finish(first, marker int64, commit bool) {
	i, found := slices.BinarySearchFunc(ts.unstable, first, func(s span, first int64) int { return cmp.Compare(s.first, first) })
	if !found {
		return
	}
	ts.unstable[i].marker = marker
	if commit {
		return
	}
	a := abort{ts.unstable[i], marker + 1}
	if oldest := slices.IndexFunc(ts.unstable, func(s span) bool { return s.marker == unended }); oldest >= 0 {
		a.decided = ts.unstable[oldest].first
	}
	ts.list(a)
}

func (ts *transactions) list(a abort) {
	if len(ts.aborted) >= maxListedAborts {
		ts.keepListed(maxListedAborts / 2)
	}
	ts.aborted = append(ts.aborted, a)
}

// keepListed makes all but the newest n aborts unlisted.
func (ts *transactions) keepListed(n int) {
	old := max(0, len(ts.aborted)-n)
	for _, a := range ts.aborted[:old] {
		if ts.unlisted == (offsetRange{}) {
			ts.unlisted.from = a.first
		}
		ts.unlisted = offsetRange{min(ts.unlisted.from, a.first), a.marker}
	}
	ts.aborted = append(aborts(nil), ts.aborted[old:]...)
}

// stable returns the last stable offset. A batch reaches the log just before it
// is recorded, and until then may be the start of a transaction.
func (ps *producers) stable(o Offsets) int64 {
	stable := ps.end
	if i := slices.IndexFunc(ps.unstable, func(s span) bool { return s.marker >= o.HighWatermark }); i >= 0 {
		stable = ps.unstable[i].first
	}
	return min(max(stable, o.Start), o.HighWatermark)
}

// dropCommitted lets go of the transactions whose markers are committed.
func (ts *transactions) dropCommitted(watermark int64) {
	ts.unstable = slices.DeleteFunc(ts.unstable, func(s span) bool { return s.marker < watermark })
}

// aborts lists aborted transactions in the order of their markers. Its elements
// never change, so a copy of the slice is a snapshot.
type aborts []abort

type abort struct {
	span
	// decided is an offset below which every transaction had ended by this marker.
	decided int64
}

// from drops the transactions that ended below an offset.
func (as aborts) from(offset int64) aborts {
	return as[sort.Search(len(as), func(i int) bool { return as[i].marker >= offset }):]
}

// forgetAborts is for when no aborted record is left below the offset.
func (ts *transactions) forgetAborts(below int64) {
	if ts.unlisted.from = max(ts.unlisted.from, below); ts.unlisted.from >= ts.unlisted.to {
		ts.unlisted = offsetRange{}
	}
	if rest := ts.aborted.from(below); len(rest) < len(ts.aborted) {
		ts.aborted = append(aborts(nil), rest...)
	}
}

// abortIndex holds each producer's aborted transactions, in order.
type abortIndex map[int64][]span

// within indexes the transactions that may have records from one offset up to another.
func (as aborts) within(from, to int64) (index abortIndex) {
	for _, a := range as.from(from) {
		if a.first < to {
			if index == nil {
				index = abortIndex{}
			}
			index[a.producer] = append(index[a.producer], a.span)
		}
		if a.decided >= to {
			break
		}
	}
	return index
}

// holding finds the aborted transaction that b's records belong to.
func (index abortIndex) holding(b batch.Batch) (span, bool) {
	if !b.Transactional() || b.Control() {
		return span{}, false
	}
	spans := index[b.Producer().ID]
	i := sort.Search(len(spans), func(i int) bool { return spans[i].marker > b.BaseOffset() })
	if i == len(spans) || spans[i].first > b.BaseOffset() {
		return span{}, false
	}
	return spans[i], true
}

// around indexes the transactions that may have records in batches.
func (as aborts) around(batches []byte) abortIndex {
	if len(as) == 0 || len(batches) == 0 {
		return nil
	}
	var to int64
	for b := range batch.All(batches) {
		to = b.NextOffset()
	}
	return as.within(batch.Batch(batches).BaseOffset(), to)
}

// among lists the aborted transactions that have a batch in batches. It must list no
// other: compaction may have taken its marker, and a reader would then drop too much.
func (index abortIndex) among(batches []byte) (found []Aborted) {
	if len(index) == 0 {
		return nil
	}
	listed := map[int64]bool{}
	for b := range batch.All(batches) {
		if s, ok := index.holding(b); ok && !listed[s.first] {
			listed[s.first] = true
			found = append(found, Aborted{ProducerID: s.producer, First: s.first})
		}
	}
	slices.SortFunc(found, func(a, b Aborted) int { return cmp.Compare(a.First, b.First) })
	return found
}
