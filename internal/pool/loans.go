package pool

import "slices"

// Loans is the memory of one reply, which is given back all at once. A nil
// Loans hands out fresh memory instead, which its taker may keep.
type Loans struct{ held []*Buffer }

// Get returns size bytes that last until Release.
func (l *Loans) Get(size int64) []byte {
	if l == nil || size < 1<<minShift { // one reply may hold thousands of small ones
		return make([]byte, size)
	}
	b := Get(size)
	l.held = append(l.held, b)
	return b.Bytes
}

// Trim takes a prefix of what Get returned last, and copies it if most of its
// memory would be wasted. Callers bound their memory by the lengths that they hold.
func (l *Loans) Trim(used []byte) []byte {
	if len(used) >= cap(used)/2 {
		return used
	}
	kept := slices.Clone(used)
	if l != nil && cap(used) >= 1<<minShift {
		last := len(l.held) - 1
		l.held[last].Release()
		l.held = slices.Delete(l.held, last, last+1)
	}
	return kept
}

// Release gives back all that was lent.
func (l *Loans) Release() {
	if l == nil {
		return
	}
	for _, b := range l.held {
		b.Release()
	}
	clear(l.held)
	l.held = l.held[:0]
}
