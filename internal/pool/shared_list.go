package pool

import (
	"sync"
	"weak"
)

// sharedList holds free buffers of one size. A sync.Pool keeps one for each processor that no other
// can take, so a single connection whose goroutine moves about would leave a buffer on each.
type sharedList struct {
	mu   sync.Mutex
	free []weak.Pointer[Buffer] // the last released is the first reused
	// recent is never read. It keeps a buffer alive until the second collection after its release.
	recent sync.Pool
}

// get returns nil if none is free.
func (l *sharedList) get() (b *Buffer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for b == nil && len(l.free) > 0 {
		last := len(l.free) - 1
		b, l.free = l.free[last].Value(), l.free[:last]
	}
	return b
}

func (l *sharedList) put(b *Buffer) {
	l.recent.Put(b)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.free = append(l.free, weak.Make(b))
}
