package simdisk

import (
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/rillog/rillog"
)

func clean(name string) string { return path.Clean("/" + filepath.ToSlash(name)) }

func (d *Disk) find(name string) (*node, error) {
	n := d.root
	for part := range strings.FieldsFuncSeq(clean(name), func(r rune) bool { return r == '/' }) {
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.names[part]; n == nil {
			return nil, fs.ErrNotExist
		}
	}
	return n, nil
}

func (d *Disk) findDir(name string) (*node, error) {
	n, err := d.find(name)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

// inParent runs a call on a name, given its directory.
func (d *Disk) inParent(kind Kind, name string, run func(dir *node, leaf string) error) error {
	return d.call(kind, name, func() error {
		parent, leaf := path.Split(clean(name))
		dir, err := d.findDir(parent)
		if err != nil {
			return err
		}
		return run(dir, leaf)
	}, nil)
}

func (d *Disk) withFile(kind Kind, name string, use func(*node) error) error {
	return d.inParent(kind, name, func(dir *node, leaf string) error {
		if dir.names[leaf] == nil {
			if kind == Open {
				return fs.ErrNotExist
			}
			dir.change(map[string]*node{leaf: newFile()})
		}
		if dir.names[leaf].isDir() {
			return syscall.EISDIR
		}
		return use(dir.names[leaf])
	})
}

func (d *Disk) openFile(kind Kind, name string) (f rillog.File, err error) {
	err = d.withFile(kind, name, func(n *node) error {
		d.open++
		f = &file{disk: d, name: name, node: n}
		return nil
	})
	return f, err
}

// Open implements rillog.FS.
func (d *Disk) Open(name string) (rillog.File, error) { return d.openFile(Open, name) }

// OpenRead implements rillog.FS.
func (d *Disk) OpenRead(name string) (rillog.File, error) { return d.Open(name) }

// Space implements rillog.FS. Until SetVolume it keeps the capacity secret, so that a test sees writes fail.
func (d *Disk) Space(string) (free, total int64, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.volume == 0 {
		return 0, 0, false
	}
	return max(0, min(d.capacity, d.volume)-d.used), d.volume, true
}

// Create implements rillog.FS.
func (d *Disk) Create(name string) (rillog.File, error) { return d.openFile(Create, name) }

func (d *Disk) unlink(n *node) {
	if n != nil {
		n.unlinked = true
		d.used -= int64(n.data.size)
		d.freeReplaced(n)
	}
}

func (d *Disk) freeReplaced(n *node) {
	d.used, n.replaced = d.used-n.replaced, 0
}

// Remove implements rillog.FS.
func (d *Disk) Remove(name string) error {
	return d.inParent(Remove, name, func(dir *node, leaf string) error {
		n := dir.names[leaf]
		if n == nil {
			return fs.ErrNotExist
		}
		if len(n.names) > 0 {
			return syscall.ENOTEMPTY
		}
		d.unlink(n)
		dir.change(map[string]*node{leaf: nil})
		return nil
	})
}

// Rename implements rillog.FS.
func (d *Disk) Rename(oldName, newName string) error {
	return d.inParent(Rename, oldName, func(from *node, oldLeaf string) error {
		parent, newLeaf := path.Split(clean(newName))
		to, err := d.findDir(parent)
		n := from.names[oldLeaf]
		switch {
		case err != nil:
			return err
		case n == nil:
			return fs.ErrNotExist
		case to.names[newLeaf] == n:
			return nil
		}
		d.unlink(to.names[newLeaf])
		if from == to {
			from.change(map[string]*node{oldLeaf: nil, newLeaf: n})
		} else {
			from.change(map[string]*node{oldLeaf: nil})
			to.change(map[string]*node{newLeaf: n})
		}
		return nil
	})
}

// Mkdir implements rillog.FS.
func (d *Disk) Mkdir(name string) error {
	return d.inParent(Mkdir, name, func(dir *node, leaf string) error {
		if leaf == "" || dir.names[leaf] != nil {
			return fs.ErrExist
		}
		dir.change(map[string]*node{leaf: newDir()})
		return nil
	})
}

// List implements rillog.FS.
func (d *Disk) List(name string) (entries []rillog.DirEntry, err error) {
	err = d.call(List, name, func() error {
		dir, err := d.findDir(name)
		if err != nil {
			return err
		}
		for _, leaf := range slices.Sorted(maps.Keys(dir.names)) {
			n := dir.names[leaf]
			entries = append(entries, rillog.DirEntry{Name: leaf, Dir: n.isDir(), Size: int64(n.data.size)})
		}
		return nil
	}, nil)
	return entries, err
}

// SyncDir implements rillog.FS.
func (d *Disk) SyncDir(name string) error {
	return d.call(SyncDir, name, func() error {
		dir, err := d.findDir(name)
		if err != nil {
			return err
		}
		for _, change := range dir.changes {
			apply(dir.storedNames, change)
		}
		dir.changes = nil
		return nil
	}, nil)
}

// Lock implements rillog.FS.
func (d *Disk) Lock(name string) (held io.Closer, err error) {
	err = d.withFile(Lock, name, func(n *node) error {
		if d.locks[n] {
			return rillog.ErrLocked
		}
		d.locks[n] = true
		held = lock{d, n}
		return nil
	})
	return held, err
}

type lock struct {
	disk *Disk
	node *node
}

func (l lock) Close() error {
	l.disk.mu.Lock()
	defer l.disk.mu.Unlock()
	delete(l.disk.locks, l.node)
	return nil
}
