package partition

import (
	"slices"
	"sort"
	"sync"
)

// maxCachedOutcomes bounds a partition's outcomeCache.
const maxCachedOutcomes = 4096

// outcome is what a scan of the log found: the producer has no marker from first up to marker.
type outcome struct {
	span
	result scanResult
	// cost is how many bytes the scan read for it.
	cost int64
}

type scanResult int8

const (
	// scanUnfinished has, in place of a marker, the offset from which to scan on.
	scanUnfinished scanResult = iota
	scanCommitted
	scanAborted
)

// outcomeCache spares readers of old records from scanning for a marker twice. It evicts by
// cost as well as by age (GreedyDual), so that many short transactions do not push out a long one.
// Its entries outlast retention and compaction, but not a cut. It is safe for concurrent use.
type outcomeCache struct {
	limit int

	mu sync.Mutex
	// byProducer holds spans that are in order and do not overlap. size counts them all.
	byProducer map[int64][]cachedOutcome
	size       int
	// floor is the highest priority that was evicted.
	floor int64
}

type cachedOutcome struct {
	outcome
	// priority is the cost, plus the floor at its last use.
	priority int64
}

func firstEndingAfter(list []cachedOutcome, offset int64) int {
	return sort.Search(len(list), func(i int) bool { return list[i].marker > offset })
}

// find returns what is known of the transaction that holds a producer's batch at an offset.
func (c *outcomeCache) find(producer, offset int64) (outcome, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	list := c.byProducer[producer]
	i := firstEndingAfter(list, offset)
	if i == len(list) || list[i].first > offset {
		return outcome{}, false
	}
	list[i].priority = c.floor + list[i].cost
	return list[i].outcome, true
}

// add merges o with the entries that it overlaps, which are parts of the same transaction.
func (c *outcomeCache) add(o outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byProducer == nil || c.size >= c.limit {
		c.evictHalf()
	}
	list := c.byProducer[o.producer]
	from := firstEndingAfter(list, o.first)
	to := from
	for ; to < len(list) && list[to].first < o.marker; to++ {
		known := list[to]
		o.first, o.cost = min(o.first, known.first), max(o.cost, known.cost)
		if known.marker > o.marker || known.marker == o.marker && o.result == scanUnfinished {
			o.marker, o.result = known.marker, known.result
		}
	}
	c.byProducer[o.producer] = slices.Replace(list, from, to, cachedOutcome{o, c.floor + o.cost})
	c.size += 1 - (to - from)
}

// evictHalf builds a new map, since the old one and its lists would keep their memory.
func (c *outcomeCache) evictHalf() {
	priorities := make([]int64, 0, c.size)
	for _, list := range c.byProducer {
		for _, e := range list {
			priorities = append(priorities, e.priority)
		}
	}
	if slices.Sort(priorities); len(priorities) > 0 {
		c.floor = priorities[len(priorities)/2]
	}
	old := c.byProducer
	c.byProducer, c.size = map[int64][]cachedOutcome{}, 0
	for producer, list := range old {
		for _, e := range list {
			if e.priority > c.floor {
				c.byProducer[producer] = append(c.byProducer[producer], e)
				c.size++
			}
		}
	}
}
