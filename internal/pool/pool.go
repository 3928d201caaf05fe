// Package pool reuses the large, short-lived buffers that carry records. Left to
// the collector, they would make a small heap collect every few requests.
package pool

import (
	"math/bits"
	"sync"
)

// Buffers from 4 KiB to 16 MiB are reused, in sizes that double.
const minShift, maxShift = 12, 24

// From 2 MiB, they are too large to keep one for each processor.
const largeShift = 21

var (
	small [largeShift - minShift]sync.Pool
	large [maxShift - largeShift + 1]sharedList
)

// Buffer is borrowed memory. It holds whatever its last user left in it.
type Buffer struct{ Bytes []byte }

// Capacity is how much memory a Buffer of that size takes.
func Capacity(size int64) int64 {
	if size > 1<<maxShift {
		return size
	}
	return 1 << shift(size)
}

func shift(size int64) int { return max(minShift, bits.Len64(uint64(max(size, 1)-1))) }

// Get returns a Buffer of the given length.
func Get(size int64) *Buffer {
	var b *Buffer
	if s := shift(size); s < largeShift {
		b, _ = small[s-minShift].Get().(*Buffer)
	} else if s <= maxShift {
		b = large[s-largeShift].get()
	}
	if b == nil {
		return &Buffer{make([]byte, size, Capacity(size))}
	}
	b.Bytes = b.Bytes[:size]
	return b
}

// Release gives the memory back, so nothing may point into it any more. It is
// optional, may be called once, and does nothing on nil.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	if s := shift(int64(cap(b.Bytes))); s < largeShift {
		small[s-minShift].Put(b)
	} else if s <= maxShift {
		large[s-largeShift].put(b)
	}
}
