package faults

import (
	"math"
	"slices"
)

const (
	// recordOverhead is the most that a log holds for a record beside its value, in a compressed batch of its own.
	recordOverhead = 128
	// markerBytes is what a transaction may add, with a marker that is written twice.
	markerBytes = 2 * 78
)

// checkStarts wants a deletion or retention behind each start that the log was seen with. Offsets holds those of the writes, by id.
func (c *checker) checkStarts(p topicPartition, offsets map[int]int64) {
	limit := c.retentionRules[p.topic].retentionBytes
	explained := c.trims[p]
	for _, s := range append(slices.Clip(c.starts[p]), logStart{math.MaxInt, c.final[p].start}) {
		if s.offset <= explained {
			continue
		}
		if limit == 0 {
			c.add(lost, "%v started at %d, but records were deleted only below %d", p, s.offset, c.trims[p])
			return
		}
		if left := c.mostBytesFrom(p, s, offsets); left < limit {
			c.add(lost, "%v started at %d, which left at most %d bytes, and retention keeps %d", p, s.offset, left, limit)
			return
		}
		explained = s.offset
	}
}

// mostBytesFrom bounds what the log can have held above a start, when that was seen.
func (c *checker) mostBytesFrom(p topicPartition, s logStart, offsets map[int]int64) (bytes int) {
	// below holds the producers with a later record below the start, where their earlier ones must be too.
	below, marked := map[string]bool{}, map[*call]bool{}
	for _, w := range slices.Backward(c.writes) {
		if w.topicPartition != p || w.began > s.seen || below[w.producer] || w.txn == nil && w.outcome == notDone {
			continue
		}
		if w.txn != nil && !marked[w.txn] {
			marked[w.txn] = true
			bytes += markerBytes
		}
		if offset, placed := offsets[w.id]; placed && 0 <= offset && offset < s.offset {
			below[w.producer] = true
		} else {
			bytes += len(payload(w.id)) + recordOverhead
		}
	}
	return bytes
}
