package meter

import (
	"iter"
	"sync/atomic"
	"time"
)

const boundCount = 16

// bound rises 1, 2.5, 5, 10 from 100 µs to 10 s.
func bound(i int) time.Duration {
	const us, ms = time.Microsecond, time.Millisecond
	return [boundCount]time.Duration{
		100 * us, 250 * us, 500 * us, ms, 2500 * us, 5 * ms, 10 * ms, 25 * ms,
		50 * ms, 100 * ms, 250 * ms, 500 * ms, 1000 * ms, 2500 * ms, 5000 * ms, 10_000 * ms,
	}[i]
}

// Histogram counts durations.
type Histogram struct {
	// The last bucket has no bound.
	buckets [boundCount + 1]atomic.Int64
	total   atomic.Int64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	i := 0
	for i < boundCount && d > bound(i) {
		i++
	}
	h.buckets[i].Add(1)
	h.total.Add(int64(d))
}

// Buckets yields each bound with the number of durations up to it.
func (h *Histogram) Buckets() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		var count int64
		for i := range boundCount {
			if count += h.buckets[i].Load(); !yield(bound(i), count) {
				return
			}
		}
	}
}

// Sum is the number of durations and their total. Taken after Buckets, it is no less than any of them.
func (h *Histogram) Sum() (count int64, total time.Duration) {
	for i := range h.buckets {
		count += h.buckets[i].Load()
	}
	return count, time.Duration(h.total.Load())
}
