package simdisk

import (
	"maps"
	"slices"
)

// node is a file or a directory, both as cached and as stored.
type node struct {
	data, stored contents
	dirty        blockSet // blocks of data that the next sync stores
	unlinked     bool
	// inode is 0 until Identify asks for it.
	inode uint64
	// replaced is the space of the stored blocks that were overwritten by copying.
	replaced int64

	names, storedNames map[string]*node
	// changes leads from storedNames to names. Each is atomic; a nil node removes.
	changes []map[string]*node
}

func newDir() *node  { return &node{names: map[string]*node{}, storedNames: map[string]*node{}} }
func newFile() *node { return &node{dirty: blockSet{}} }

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

func (n *node) sync() {
	n.stored.resize(n.data.size)
	n.stored.copyBlocks(&n.data, n.dirty)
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
	f.data = n.stored.clone()
	if (len(n.dirty) > 0 || n.data.size != n.stored.size) && survives() {
		f.data.resize(n.data.size)
	}
	surviving := blockSet{}
	for _, page := range slices.Sorted(maps.Keys(n.dirty)) {
		var kept blockMask
		for mask := n.dirty[page]; mask != 0; mask &= mask - 1 {
			if survives() {
				kept |= mask & -mask
			}
		}
		surviving[page] = kept
	}
	f.data.copyBlocks(&n.data, surviving)
	f.stored = f.data.clone()
	return f
}

func (n *node) clone(seen map[*node]*node) *node {
	if c, ok := seen[n]; ok || n == nil {
		return c
	}
	c := &node{data: n.data.clone(), stored: n.stored.clone(), dirty: maps.Clone(n.dirty)}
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
