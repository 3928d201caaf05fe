package keyindex

import (
	"slices"
	"sync"
)

// Memory is an index that still grows. One goroutine may add to it while others search it.
type Memory struct {
	mu sync.Mutex
	// entries are in order of offset. previous links each to the one before it with its hash, and
	// latest finds the end of each chain. Both count from 1, so that 0 is none.
	entries  []Entry
	previous []int32
	latest   map[uint32]int32
}

// NewMemory has room for so many entries, and grows past that.
func NewMemory(entries int) *Memory {
	return &Memory{entries: make([]Entry, 0, entries), previous: make([]int32, 0, entries), latest: make(map[uint32]int32, entries)}
}

// Add takes entries that follow those before.
func (m *Memory) Add(entries []Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range entries {
		m.entries, m.previous = append(m.entries, e), append(m.previous, m.latest[e.Hash])
		m.latest[e.Hash] = int32(len(m.entries))
	}
}

// Len is the number of entries.
func (m *Memory) Len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.entries)
}

// Find is like [Run.Find].
func (m *Memory) Find(q Query, into []Entry) (_ []Entry, more bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	into = into[:0]
	for i := m.latest[q.Hash]; i > 0 && m.entries[i-1].Offset >= q.First; i = m.previous[i-1] {
		if e := m.entries[i-1]; e.Offset <= q.Last {
			if into = append(into, e); q.Newest {
				return into, m.previous[i-1] > 0
			}
		}
	}
	slices.Reverse(into)
	return into, false
}

// sorted gives the entries' indexes in the low halves of numbers, in the order of a file.
func (m *Memory) sorted() []uint64 {
	order := make([]uint64, len(m.entries))
	for i := range m.entries {
		order[i] = sortKey(m.entries[i].Hash, uint32(i))
	}
	slices.Sort(order)
	return order
}
