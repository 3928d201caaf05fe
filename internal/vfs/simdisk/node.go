package simdisk

import (
	"maps"
	"slices"
)

// blockSize is the unit that reaches the disk whole or not at all.
const blockSize = 512

// node is a file or a directory, both as cached and as stored.
type node struct {
	data, stored []byte
	dirty        map[int]bool // blocks of data that the next sync stores
	unlinked     bool
	// inode is 0 until Identify asks for it.
	inode uint64
	// replaced is the space of the stored blocks that were overwritten by copying.
	replaced int64
	// shared says that data and stored may belong to other disks too, or be one slice.
	shared bool

	names, storedNames map[string]*node
	// changes leads from storedNames to names. Each is atomic; a nil node removes.
	changes []map[string]*node
}

func newDir() *node  { return &node{names: map[string]*node{}, storedNames: map[string]*node{}} }
func newFile() *node { return &node{dirty: map[int]bool{}} }

func (n *node) isDir() bool { return n.names != nil }

func (n *node) change(change map[string]*node) {
	apply(n.names, change)
	n.changes = append(n.changes, change)
}

func apply(names, change map[string]*node) {
	maps.Copy(names, change)
	for name, child := range change {
		if child == nil {
			delete(names, name)
		}
	}
}

func (n *node) touch(from, to int) {
	for block := from / blockSize; block*blockSize < to; block++ {
		n.dirty[block] = true
	}
}

func resized(b []byte, size int) []byte {
	if size <= len(b) {
		return b[:size]
	}
	if size > cap(b) { // append adds only a quarter to a large slice, and so would copy a growing file five times over
		return append(make([]byte, 0, max(size, 2*cap(b))), b...)[:size]
	}
	return append(b, make([]byte, size-len(b))...)
}

func copyBlock(dst, src []byte, block int) {
	if at := block * blockSize; at < len(dst) && at < len(src) {
		copy(dst[at:], src[at:min(at+blockSize, len(src))])
	}
}

// own must precede any change to the bytes.
func (n *node) own() {
	if n.shared {
		n.data, n.stored, n.shared = slices.Clone(n.data), slices.Clone(n.stored), false
	}
}

func (n *node) sync() {
	n.own()
	n.stored = resized(n.stored, len(n.data))
	for block := range n.dirty {
		copyBlock(n.stored, n.data, block)
	}
	clear(n.dirty)
}

func (n *node) afterPowerLoss(survives func() bool) *node {
	if n.isDir() {
		names := maps.Clone(n.storedNames)
		for _, change := range n.changes {
			if survives() {
				apply(names, change)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(names)) {
			names[name] = names[name].afterPowerLoss(survives)
		}
		return &node{names: names, storedNames: maps.Clone(names)}
	}
	f := newFile()
	if len(n.dirty) == 0 && len(n.data) == len(n.stored) {
		f.data, f.stored, f.shared, n.shared = n.stored, n.stored, true, true
		return f
	}
	f.data = slices.Clone(n.stored)
	if survives() {
		f.data = resized(f.data, len(n.data))
	}
	for _, block := range slices.Sorted(maps.Keys(n.dirty)) {
		if survives() {
			copyBlock(f.data, n.data, block)
		}
	}
	f.stored = slices.Clone(f.data)
	return f
}

func (n *node) clone(seen map[*node]*node) *node {
	if c, ok := seen[n]; ok || n == nil {
		return c
	}
	c := &node{data: n.data, stored: n.stored, dirty: maps.Clone(n.dirty), shared: true}
	n.shared = true
	seen[n] = c
	cloneNames := func(names map[string]*node) map[string]*node {
		names = maps.Clone(names)
		for name, child := range names {
			names[name] = child.clone(seen)
		}
		return names
	}
	c.names, c.storedNames = cloneNames(n.names), cloneNames(n.storedNames)
	for _, change := range n.changes {
		c.changes = append(c.changes, cloneNames(change))
	}
	return c
}
