// Package filecache bounds the number of open files, and sees to it that no
// error in writing one back goes unnoticed.
package filecache

import (
	"container/list"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

// Cache opens existing files on demand. A file that was written is synced
// before it is closed, so a file that is not open needs no sync.
type Cache struct {
	fs   rillog.FS
	most int
	// failed hears of a failed sync before any caller does.
	failed func(error)
	// Traits may be replaced before the first use, by those of the file system that fs wraps.
	Traits vfs.Traits

	mu       sync.Mutex
	released sync.Cond
	files    map[string]*file
	recent   list.List // of *file, most recently used first
	closed   bool
	// limit is below most for a while after descriptors have run out.
	limit int
	drops int64
}

type file struct {
	rillog.File
	path string
	id   vfs.FileID // zero if it is not known

	// Guarded by the cache's mutex.
	users int
	idle  bool // unused since the last Sweep
	place *list.Element

	writes, synced atomic.Uint64
	// syncing admits one sync at a time: the kernel reports a write-back error
	// once, so a concurrent sync could succeed for data that is lost.
	syncing chan struct{}
	syncErr error // permanent
}

// New returns a cache that keeps at most limit files open, beyond those in use.
func New(fsys rillog.FS, limit int, failed func(error)) *Cache {
	c := &Cache{fs: fsys, most: limit, limit: limit, failed: failed, Traits: vfs.TraitsOf(fsys), files: map[string]*file{}}
	c.released.L = &c.mu
	return c
}

// Limit is how many files it keeps open at present.
func (c *Cache) Limit() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.limit
}

// ReadAt fills p, or fails.
func (c *Cache) ReadAt(path string, p []byte, at int64) error {
	f, err := c.acquire(path)
	if err != nil {
		return err
	}
	defer c.release(f)
	_, err = f.ReadAt(p, at)
	return err
}

// Size returns a file's length.
func (c *Cache) Size(path string) (int64, error) {
	f, err := c.acquire(path)
	if err != nil {
		return 0, err
	}
	defer c.release(f)
	return f.Size()
}

// WriteAt writes p, and may leave a part of it written on error.
func (c *Cache) WriteAt(path string, p []byte, at int64) error {
	return c.change(path, func(f rillog.File) error {
		_, err := f.WriteAt(p, at)
		return err
	})
}

// Truncate sets a file's size.
func (c *Cache) Truncate(path string, size int64) error {
	return c.change(path, func(f rillog.File) error { return f.Truncate(size) })
}

// MarkDirty counts a file as written, so that the next Sync covers what another process did to it.
func (c *Cache) MarkDirty(path string) error {
	return c.change(path, func(rillog.File) error { return nil })
}

func (c *Cache) change(path string, change func(rillog.File) error) error {
	f, err := c.acquire(path)
	if err != nil {
		return err
	}
	defer c.release(f)
	defer f.writes.Add(1)
	return change(f.File)
}

// Sync makes durable every change that has returned. It does not cover a
// file whose sync failed while it was being closed: that was reported to failed.
func (c *Cache) Sync(path string) error {
	c.mu.Lock()
	f := c.files[path]
	if f == nil {
		c.mu.Unlock()
		return nil
	}
	f.users++
	c.mu.Unlock()
	defer c.release(f)
	return c.sync(f)
}

func (c *Cache) sync(f *file) error {
	f.syncing <- struct{}{}
	defer func() { <-f.syncing }()
	writes := f.writes.Load()
	if f.syncErr == nil && writes != f.synced.Load() {
		if f.syncErr = f.Sync(); f.syncErr != nil {
			c.failed(f.syncErr)
		}
	}
	f.synced.Store(writes) // even after a failure, or evict would try for ever
	return f.syncErr
}

func (c *Cache) acquire(path string) (*file, error) {
	if f, err := c.use(path, nil, vfs.FileID{}); f != nil || err != nil {
		return f, err
	}
	c.evict(func(*file) bool { return len(c.files) >= c.limit })
	opened, err := c.fs.Open(path)
	if err != nil {
		return nil, err
	}
	id, _ := c.Traits.Identify(path)
	f, err := c.use(path, opened, id)
	if f == nil || f.File != opened {
		_ = opened.Close() // lost a race, and was never used
	}
	return f, err
}

// use takes the cached file, or else adopts opened if that is not nil.
func (c *Cache) use(path string, opened rillog.File, id vfs.FileID) (*file, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, rillog.ErrClosed
	}
	f := c.files[path]
	if f == nil {
		if opened == nil {
			return nil, nil
		}
		f = &file{File: opened, path: path, id: id, syncing: make(chan struct{}, 1)}
		f.place = c.recent.PushFront(f)
		c.files[path] = f
	}
	f.users++
	f.idle = false
	c.recent.MoveToFront(f.place)
	return f, nil
}

func (c *Cache) release(f *file) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.users--; f.users == 0 {
		c.released.Broadcast()
	}
}

// evict closes the least recently used files for as long as wanted says so.
func (c *Cache) evict(wanted func(*file) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := c.recent.Back(); e != nil; {
		f, _ := e.Value.(*file)
		switch {
		case !wanted(f):
			return
		case f.users > 0:
			e = e.Prev()
			continue
		case f.writes.Load() != f.synced.Load():
			f.users++
			c.mu.Unlock()
			_ = c.sync(f) // reported to failed
			c.release(f)
			c.mu.Lock()
		default:
			c.drop(f)
		}
		e = c.recent.Back()
	}
}

// drop closes a file whose data is synced or unwanted, so closing has nothing to report.
func (c *Cache) drop(f *file) {
	delete(c.files, f.path)
	c.recent.Remove(f.place)
	c.mu.Unlock()
	_ = f.Close()
	c.mu.Lock()
	c.drops++
}

// Sweep closes the files that were not used since the Sweep before.
func (c *Cache) Sweep() {
	c.evict(func(f *file) bool { return f.idle })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = min(c.most, 4*c.limit)
	for _, f := range c.files {
		f.idle = true
	}
}

// Forget closes a file without a sync, ahead of its removal or replacement.
// The caller keeps others from opening it meanwhile.
func (c *Cache) Forget(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for f := c.files[path]; f != nil; f = c.files[path] {
		if f.users == 0 {
			c.drop(f)
			return
		}
		c.released.Wait()
	}
}

// Close syncs and closes every file, once it is no longer in use.
func (c *Cache) Close() (err error) {
	c.mu.Lock()
	c.closed = true
	paths := make([]string, 0, len(c.files))
	for path := range c.files {
		paths = append(paths, path)
	}
	c.mu.Unlock()
	for _, path := range paths {
		err = errors.Join(err, c.Sync(path))
		c.Forget(path)
	}
	return err
}

// Unlinked reports whether a file that is open and was written has lost its name.
func (c *Cache) Unlinked(path string) bool {
	c.mu.Lock()
	f := c.files[path]
	c.mu.Unlock()
	if f == nil || f.id == (vfs.FileID{}) || f.writes.Load() == 0 {
		return false
	}
	id, err := c.Traits.Identify(path)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.files[path] == f && (errors.Is(err, fs.ErrNotExist) || err == nil && id != f.id)
}
