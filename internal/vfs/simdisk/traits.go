package simdisk

import "github.com/rillog/rillog/internal/vfs"

var _ vfs.Traits = (*Disk)(nil)

// Identify implements vfs.Traits. No fault touches it.
func (d *Disk) Identify(name string) (vfs.FileID, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.find(name)
	if err != nil {
		return vfs.FileID{}, err
	}
	if n.inode == 0 {
		d.inodes++
		n.inode = d.inodes
	}
	return vfs.FileID{Inode: n.inode}, nil
}

// Uncache implements vfs.Traits.
func (d *Disk) Uncache(name string) error {
	return d.withFile(Open, name, func(n *node) error {
		cached := n.data
		n.data = n.stored.clone()
		n.data.resize(cached.size)
		n.data.copyBlocks(&cached, n.dirty)
		return nil
	})
}
