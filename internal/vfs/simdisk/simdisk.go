// Package simdisk is a disk in memory for tests. It can lose what was not
// synced, fail or stall any call, fill up, run out of descriptors and flip bits.
package simdisk

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"syscall"
)

// ErrDead is the result of any call on a disk after PowerOff or Kill.
var ErrDead = errors.New("simulated machine is down")

// Kind is the kind of a call.
type Kind string

// The calls that Intercept sees.
const (
	Open     Kind = "open"
	Create   Kind = "create"
	Remove   Kind = "remove"
	Rename   Kind = "rename"
	Mkdir    Kind = "mkdir"
	List     Kind = "list"
	SyncDir  Kind = "syncdir"
	Lock     Kind = "lock"
	Read     Kind = "read"
	Write    Kind = "write"
	Stat     Kind = "stat"
	Truncate Kind = "truncate"
	Sync     Kind = "sync"
)

// Op is a call that is about to happen.
type Op struct {
	Kind Kind
	Path string
}

// Disk is a rillog.FS, as one life of one process sees it.
type Disk struct {
	mu sync.Mutex
	limits
	rng       *rand.Rand
	root      *node
	used      int64
	dead      bool
	open      int
	inodes    uint64
	locks     map[*node]bool
	intercept func(Op) error
}

// limits outlast a reboot.
type limits struct {
	capacity, volume int64
	copyOnWrite      bool
	descriptors      int
}

// New returns an empty disk. The seed decides what faults leave behind.
func New(seed uint64) *Disk {
	return newDisk(seed, newDir(), limits{capacity: math.MaxInt64})
}

func newDisk(seed uint64, root *node, l limits) *Disk {
	d := &Disk{rng: rand.New(rand.NewPCG(seed, 0)), root: root, limits: l, locks: map[*node]bool{}}
	root.walk("/", func(_ string, n *node) { d.used += int64(n.data.size) })
	return d
}

// PowerOff ends d, and returns the disk as it is after a reboot: all that was
// synced, and none, some or all of the blocks and names that were not.
func (d *Disk) PowerOff() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dead = true
	share := []float64{0, 0.5, 0.5, 0.9, 1}[d.rng.IntN(5)]
	survives := func() bool { return d.rng.Float64() < share }
	return newDisk(d.rng.Uint64(), d.root.afterPowerLoss(survives), d.limits)
}

// Kill ends d, and returns the disk as the next process finds it: what was not
// synced can be read, and can still be lost.
func (d *Disk) Kill() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dead = true
	return newDisk(d.rng.Uint64(), d.root.clone(map[*node]*node{}), d.limits)
}

// Copy returns another disk with what d has now.
func (d *Disk) Copy() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return newDisk(d.rng.Uint64(), d.root.clone(map[*node]*node{}), d.limits)
}

// Intercept calls fn before every call, with no lock held. It may block, or
// return an error for the call to fail with. A failed write is left half done.
// A failed sync leaves its data readable but never durable, as Linux does.
func (d *Disk) Intercept(fn func(Op) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.intercept = fn
}

// SetCapacity limits the total size of files. Growth past it gives ENOSPC.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// SetVolume sets the capacity, and has Space report it as the disk's size. A lower
// capacity afterwards stands for the files of other programs.
func (d *Disk) SetVolume(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity, d.volume = bytes, bytes
}

// SetCopyOnWrite makes overwriting a synced block take space of its own, until the file is synced again.
func (d *Disk) SetCopyOnWrite(on bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.copyOnWrite = on
}

// CopyOnWrite implements vfs.Traits.
func (d *Disk) CopyOnWrite(string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.copyOnWrite
}

// SetDescriptorLimit gives EMFILE to each call that needs a descriptor while n files are open. Zero means no limit.
func (d *Disk) SetDescriptorLimit(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.descriptors = n
}

// DescriptorLimit implements vfs.Traits.
func (d *Disk) DescriptorLimit() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.descriptors
}

func (k Kind) needsDescriptor() bool {
	return k == Open || k == Create || k == List || k == SyncDir || k == Lock
}

// Used is the total size of files, with the blocks that copying on write has yet to free.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used
}

// OpenFiles counts the files that are open.
func (d *Disk) OpenFiles() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open
}

// Files lists every file by its absolute path, sorted.
func (d *Disk) Files() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var paths []string
	d.root.walk("/", func(p string, _ *node) { paths = append(paths, p) })
	return paths
}

// Peek returns a copy of a file, unseen by the interceptor.
func (d *Disk) Peek(name string) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.find(name)
	if err != nil {
		return nil, &fs.PathError{Op: "peek", Path: name, Err: err}
	}
	data := make([]byte, n.data.size)
	n.data.read(data, 0)
	return data, nil
}

// FlipBit inverts one bit of a file, on disk and in the cache.
func (d *Disk) FlipBit(name string, bit int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.find(name)
	if err == nil && (bit < 0 || bit/8 >= int64(n.data.size)) {
		err = fs.ErrInvalid
	}
	if err != nil {
		return &fs.PathError{Op: "flip", Path: name, Err: err}
	}
	n.data.flipBit(bit)
	n.stored.flipBit(bit)
	return nil
}

// call runs one operation. If the interceptor fails it, failed runs in its place.
func (d *Disk) call(kind Kind, name string, run func() error, failed func()) error {
	d.mu.Lock()
	intercept, dead := d.intercept, d.dead
	d.mu.Unlock()
	var err error
	if intercept != nil && !dead {
		err = intercept(Op{kind, name})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.dead:
		err = ErrDead
	case err == nil && d.descriptors > 0 && d.open >= d.descriptors && kind.needsDescriptor():
		err = syscall.EMFILE
	case err == nil:
		err = run()
	case failed != nil:
		failed()
	}
	if err != nil {
		return &fs.PathError{Op: string(kind), Path: name, Err: err}
	}
	return nil
}

func (n *node) walk(at string, visit func(path string, file *node)) {
	if !n.isDir() {
		visit(at, n)
	}
	for _, name := range slices.Sorted(maps.Keys(n.names)) {
		n.names[name].walk(path.Join(at, name), visit)
	}
}
