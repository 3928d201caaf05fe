package simdisk

import (
	"io"
	"io/fs"
	"syscall"
)

type file struct {
	disk   *Disk
	name   string
	node   *node
	closed bool
}

func (f *file) call(kind Kind, run func() error, failed func()) error {
	return f.disk.call(kind, f.name, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		return run()
	}, failed)
}

func (f *file) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.call(Read, func() error {
		n = f.node.data.read(p, int(at))
		return nil
	}, nil)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.call(Write, func() error {
		if n = f.write(p, at); n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	}, func() { n = f.write(p[:f.disk.rng.IntN(len(p)+1)], at) })
	return n, err
}

// write stores as much of p as there is room for.
func (f *file) write(p []byte, at int64) int {
	size := int64(f.node.data.size)
	if f.disk.copyOnWrite && !f.node.unlinked {
		p = p[:f.copyBlocks(at, min(at+int64(len(p)), size), len(p))]
	}
	if growth := at + int64(len(p)) - size; growth > 0 && len(p) > 0 {
		growth = min(growth, max(0, f.disk.capacity-f.disk.used))
		p = p[:max(0, size+growth-at)]
		if len(p) > 0 {
			f.resize(size + growth)
		}
	}
	if len(p) > 0 {
		f.node.data.write(p, int(at))
		f.node.dirty.addRange(int(at), int(at)+len(p))
	}
	return len(p)
}

// copyBlocks takes space for the synced blocks from at up to end. It returns how many of n bytes can be written.
func (f *file) copyBlocks(at, end int64, n int) int {
	for block := at / blockSize; at < end && block*blockSize < end; block++ {
		if f.node.dirty.has(int(block)) {
			continue
		}
		if f.disk.capacity-f.disk.used < blockSize {
			return int(max(0, block*blockSize-at))
		}
		f.disk.used += blockSize
		f.node.replaced += blockSize
	}
	return n
}

func (f *file) resize(size int64) {
	old := f.node.data.size
	if !f.node.unlinked {
		f.disk.used += size - int64(old)
	}
	f.node.data.resize(int(size))
	if int(size) > old {
		f.node.dirty.addRange(old, int(size))
	}
}

func (f *file) Truncate(size int64) error {
	return f.call(Truncate, func() error {
		f.resize(size)
		return nil
	}, nil)
}

func (f *file) Size() (size int64, err error) {
	err = f.call(Stat, func() error {
		size = int64(f.node.data.size)
		return nil
	}, nil)
	return size, err
}

func (f *file) Sync() error {
	return f.call(Sync, func() error {
		f.node.sync()
		f.disk.freeReplaced(f.node)
		return nil
	}, func() { clear(f.node.dirty) })
}

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.disk.open--
	return nil
}
