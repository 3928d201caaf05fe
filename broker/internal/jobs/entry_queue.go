package jobs

import "slices"

// entryQueue gives the earliest entry first, as an entryHeap does. Most entries come in order, and leave from the
// front, and those cost no sifting.
type entryQueue struct {
	// sorted has nil where an entry has left, but not at its end nor at front, before which all have.
	// An entry at position i there has the index ^(i+1).
	sorted      []*entry
	front, live int32
	others      entryHeap
}

func (q *entryQueue) len() int { return int(q.live) + len(q.others) }

func (q *entryQueue) push(e *entry) {
	if q.live > 0 && e.before(q.sorted[len(q.sorted)-1]) {
		q.others.push(e)
		return
	}
	q.sorted = appendEntry(q.sorted, e)
	e.index, q.live = ^int32(len(q.sorted)), q.live+1
}

func (q *entryQueue) remove(e *entry) {
	if e.index >= 0 {
		q.others.remove(e)
		return
	}
	q.sorted[^e.index-1], e.index = nil, notQueued
	if q.live--; int(q.live) <= len(q.sorted)/2 {
		q.closeGaps()
		return
	}
	for q.sorted[q.front] == nil {
		q.front++
	}
	for q.sorted[len(q.sorted)-1] == nil {
		q.sorted = q.sorted[:len(q.sorted)-1]
	}
}

func (q *entryQueue) closeGaps() {
	q.sorted, q.front = slices.DeleteFunc(q.sorted, func(e *entry) bool { return e == nil }), 0
	if cap(q.sorted) > 1024 && len(q.sorted) < cap(q.sorted)/8 {
		q.sorted = slices.Clone(q.sorted)
	}
	for i, e := range q.sorted {
		e.index = ^int32(i + 1)
	}
}

// first is nil if the queue is empty.
func (q *entryQueue) first() *entry {
	switch {
	case len(q.others) > 0 && (q.live == 0 || q.others[0].before(q.sorted[q.front])):
		return q.others[0]
	case q.live > 0:
		return q.sorted[q.front]
	}
	return nil
}

// due returns the first entry if its time has come.
func (q *entryQueue) due(now int64) *entry {
	if e := q.first(); e != nil && e.when <= now {
		return e
	}
	return nil
}
