package jobs

import (
	"container/heap"
	"slices"

	"github.com/rillog/rillog/consumer/queue/protocol"
)

// entry is what memory holds of a job. It takes 48 bytes, which the limit on entries counts on.
type entry struct {
	// seq names the job, and at is the offset of its latest record.
	seq, at int64
	// when orders the heap that it is in: the time at which it came or comes due, finished, or gives up its unique key.
	when int64
	key  *key // nil without one
	lane *lane
	// index is its place in an entryHeap or an entryQueue, or notQueued.
	index  int32
	weight weight
	// state is 0 once the job is forgotten.
	state protocol.State
	flags flags
}

const notQueued = -1

type flags uint8

const (
	started flags = 1 << iota
	named
	holdsUnique
	// behindKey says that the heap which holds the entry is its key's.
	behindKey
	// fromBacklog is set from the backlog's cursor until the entry leaves its lane.
	fromBacklog
)

func (e *entry) is(f flags) bool { return e.flags&f != 0 }

func (e *entry) running() bool { return e.state == protocol.Running || e.state == protocol.Stopping }

func (e *entry) before(other *entry) bool {
	return e.when < other.when || e.when == other.when && e.seq < other.seq
}

// entryHeap has the earliest entry first. An entry is in at most one.
type entryHeap []*entry

func (h entryHeap) Len() int           { return len(h) }
func (h entryHeap) Less(i, j int) bool { return h[i].before(h[j]) }

func (h entryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = int32(i), int32(j)
}

func (h *entryHeap) Push(x any) {
	e, _ := x.(*entry)
	e.index = int32(len(*h))
	*h = appendEntry(*h, e)
}

// appendEntry doubles, where append would copy a million entries five times over.
func appendEntry(entries []*entry, e *entry) []*entry {
	if len(entries) == cap(entries) {
		entries = append(make([]*entry, 0, max(1, 2*len(entries))), entries...)
	}
	return append(entries, e)
}

func (h *entryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], e.index = nil, notQueued
	if *h = (*h)[:last]; cap(*h) > 1024 && last < cap(*h)/4 {
		*h = slices.Clone(*h)
	}
	return e
}

func (h *entryHeap) push(e *entry)   { heap.Push(h, e) }
func (h *entryHeap) remove(e *entry) { heap.Remove(h, int(e.index)) }
