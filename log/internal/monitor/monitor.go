// Package monitor tells whether a disk is answering, and counts what is written to it.
package monitor

import (
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

// FS counts the calls that are under way, in two generations. A call is stuck
// while the older generation does not drain.
type FS struct {
	rillog.FS
	writes
	generation atomic.Int32
	calls      [2]atomic.Int64
	failures   atomic.Int64
	// switchedAt is when the older generation stopped taking calls. It belongs to the caller of Poll.
	switchedAt time.Time
}

// Watch wraps a file system.
func Watch(fsys rillog.FS) *FS { return &FS{FS: fsys, writes: writes{started: time.Now()}} }

// Poll says for how long some call has at least been under way, and how many
// have failed so far. Calls must not overlap.
func (m *FS) Poll(now time.Time) (stalled time.Duration, failures int64) {
	if older := 1 - m.generation.Load(); m.calls[older].Load() == 0 {
		m.generation.Store(older)
		m.switchedAt = now
	}
	return now.Sub(m.switchedAt), m.failures.Load()
}

func (m *FS) begin() *atomic.Int64 {
	calls := &m.calls[m.generation.Load()]
	calls.Add(1)
	return calls
}

// end leaves out the errors that a healthy disk gives too.
func (m *FS) end(calls *atomic.Int64, err error) error {
	calls.Add(-1)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) && !errors.Is(err, io.EOF) && !vfs.IsFull(err) {
		m.failures.Add(1)
	}
	return err
}

func (m *FS) run(call func() error) error {
	m.enter()
	defer m.leave()
	calls := m.begin()
	return m.end(calls, call())
}

func (m *FS) open(open func(string) (rillog.File, error), path string) (rillog.File, error) {
	m.enter()
	defer m.leave()
	calls := m.begin()
	f, err := open(path)
	if m.end(calls, err) != nil {
		return nil, err
	}
	return &file{f, m}, nil
}

// Open implements rillog.FS, as do the methods below.
func (m *FS) Open(path string) (rillog.File, error)   { return m.open(m.FS.Open, path) }
func (m *FS) Create(path string) (rillog.File, error) { return m.open(m.FS.Create, path) }
func (m *FS) Remove(path string) error                { return m.run(func() error { return m.FS.Remove(path) }) }
func (m *FS) Mkdir(path string) error                 { return m.run(func() error { return m.FS.Mkdir(path) }) }
func (m *FS) SyncDir(dir string) error                { return m.sync(func() error { return m.FS.SyncDir(dir) }) }

func (m *FS) OpenRead(path string) (rillog.File, error) { return m.open(m.FS.OpenRead, path) }

func (m *FS) Rename(from, to string) error {
	return m.run(func() error { return m.FS.Rename(from, to) })
}

func (m *FS) List(dir string) ([]rillog.DirEntry, error) {
	calls := m.begin()
	entries, err := m.FS.List(dir)
	return entries, m.end(calls, err)
}

type file struct {
	rillog.File
	m *FS
}

func (f *file) Sync() error { return f.m.sync(f.File.Sync) }

func (f *file) Truncate(size int64) error {
	return f.m.run(func() error { return f.File.Truncate(size) })
}

func (f *file) ReadAt(buf []byte, at int64) (int, error) {
	calls := f.m.begin()
	n, err := f.File.ReadAt(buf, at)
	return n, f.m.end(calls, err)
}

func (f *file) WriteAt(buf []byte, at int64) (int, error) {
	f.m.enter()
	defer f.m.leave()
	calls := f.m.begin()
	n, err := f.File.WriteAt(buf, at)
	f.m.bytes.Add(int64(n))
	return n, f.m.end(calls, err)
}
