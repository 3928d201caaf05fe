package simdisk

import (
	"math"
	"slices"
)

const (
	// blockSize is the unit that reaches the disk whole or not at all.
	blockSize = 512
	// pageSize is the unit that is shared, so that growing, syncing and cloning copy few bytes.
	pageSize = pageBlocks * blockSize
	// pageBlocks is the number of bits in a blockMask.
	pageBlocks = 64
)

// blockMask picks blocks of one page.
type blockMask uint64

// blockSet has a mask for each page.
type blockSet map[int]blockMask

func (s blockSet) has(block int) bool { return s[block/pageBlocks]&(1<<(block%pageBlocks)) != 0 }

// addRange adds the blocks that hold the bytes from one position up to another.
func (s blockSet) addRange(from, to int) {
	for first, end := from/blockSize, (to+blockSize-1)/blockSize; first < end; {
		n := min(end-first, pageBlocks-first%pageBlocks)
		s[first/pageBlocks] |= blockMask(math.MaxUint64) >> (pageBlocks - n) << (first % pageBlocks)
		first += n
	}
}

// contents is the bytes of a file. Copy it only with clone.
type contents struct {
	size  int
	pages []page
}

type page struct {
	// bytes may be short. The rest of the page is zeros.
	bytes []byte
	// shared bytes may belong to other contents too, also on other disks, and are never changed.
	shared bool
}

func (c *contents) clone() contents {
	for i := range c.pages {
		c.pages[i].shared = true
	}
	return contents{size: c.size, pages: slices.Clone(c.pages)}
}

func resized[T byte | page](s []T, size int) []T {
	if size <= len(s) {
		return s[:size]
	}
	return append(s, make([]T, size-len(s))...)
}

func (c *contents) resize(size int) {
	c.size, c.pages = size, resized(c.pages, (size+pageSize-1)/pageSize)
	if rest := size % pageSize; rest > 0 {
		last := &c.pages[len(c.pages)-1]
		last.bytes = last.bytes[:min(rest, len(last.bytes))]
	}
}

// read fills p as far as the contents go, and returns how far that is.
func (c *contents) read(p []byte, at int) int {
	total := max(0, min(len(p), c.size-at))
	for p = p[:total]; len(p) > 0; {
		held, from := c.pages[at/pageSize].bytes, at%pageSize
		part := p[:min(len(p), pageSize-from)]
		clear(part[copy(part, held[min(from, len(held)):]):])
		p, at = p[len(part):], at+len(part)
	}
	return total
}

// write needs p to end within the size.
func (c *contents) write(p []byte, at int) {
	for len(p) > 0 {
		pg, from := &c.pages[at/pageSize], at%pageSize
		part := p[:min(len(p), pageSize-from)]
		if pg.shared {
			*pg = page{bytes: slices.Clone(pg.bytes)}
		}
		pg.bytes = resized(pg.bytes, max(from, len(pg.bytes)))
		overwritten := copy(pg.bytes[from:], part)
		pg.bytes = append(pg.bytes, part[overwritten:]...)
		p, at = p[len(part):], at+len(part)
	}
}

// copyBlocks takes these blocks from src, as far as both have them.
func (c *contents) copyBlocks(src *contents, blocks blockSet) {
	var buf [blockSize]byte
	size := min(c.size, src.size)
	for i, mask := range blocks {
		if mask == math.MaxUint64 && (i+1)*pageSize <= size {
			src.pages[i].shared = true
			c.pages[i] = src.pages[i]
			continue
		}
		for at := i * pageSize; mask != 0 && at < size; at, mask = at+blockSize, mask>>1 {
			if mask&1 != 0 {
				block := buf[:min(blockSize, size-at)]
				src.read(block, at)
				c.write(block, at)
			}
		}
	}
}

func (c *contents) flipBit(bit int64) {
	var b [1]byte
	if at := int(bit / 8); c.read(b[:], at) > 0 {
		b[0] ^= 1 << (bit % 8)
		c.write(b[:], at)
	}
}
