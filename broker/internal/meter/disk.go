package meter

import (
	"time"

	"github.com/rillog/rillog"
)

// Disk times the syncs of fsys and counts what is written to it.
func (m *Meter) Disk(fsys rillog.FS) rillog.FS { return disk{fsys, m} }

// Stalled is how long calls have been under way without one ending. Reads are
// left out, as the cache goes on answering them.
func (m *Meter) Stalled() time.Duration {
	if m.busy.Load() == 0 {
		return 0
	}
	return max(m.Uptime()-time.Duration(m.progress.Load()), 0)
}

// enter and leave store progress first, so that Stalled never pairs a new call with an old time.
func (m *Meter) enter() {
	if m.busy.Load() == 0 {
		m.progress.Store(int64(m.Uptime()))
	}
	m.busy.Add(1)
}

func (m *Meter) leave() {
	m.progress.Store(int64(m.Uptime()))
	m.busy.Add(-1)
}

func (m *Meter) watch(call func() error) error {
	m.enter()
	defer m.leave()
	return call()
}

func (m *Meter) sync(call func() error) error {
	began := m.Uptime()
	err := m.watch(call)
	m.Syncs.observe(m.Uptime() - began)
	return err
}

type disk struct {
	rillog.FS
	m *Meter
}

func (d disk) Open(path string) (rillog.File, error)   { return d.open(d.FS.Open, path) }
func (d disk) Create(path string) (rillog.File, error) { return d.open(d.FS.Create, path) }
func (d disk) Mkdir(path string) error                 { return d.m.watch(func() error { return d.FS.Mkdir(path) }) }
func (d disk) Remove(path string) error                { return d.m.watch(func() error { return d.FS.Remove(path) }) }

func (d disk) OpenRead(path string) (rillog.File, error) { return d.open(d.FS.OpenRead, path) }

func (d disk) Rename(from, to string) error {
	return d.m.watch(func() error { return d.FS.Rename(from, to) })
}

func (d disk) SyncDir(dir string) error {
	return d.m.sync(func() error { return d.FS.SyncDir(dir) })
}

func (d disk) open(open func(string) (rillog.File, error), path string) (rillog.File, error) {
	d.m.enter()
	defer d.m.leave()
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	return &file{f, d.m}, nil
}

type file struct {
	rillog.File
	m *Meter
}

func (f *file) Sync() error { return f.m.sync(f.File.Sync) }

func (f *file) Truncate(size int64) error {
	return f.m.watch(func() error { return f.File.Truncate(size) })
}

func (f *file) WriteAt(buf []byte, at int64) (int, error) {
	f.m.enter()
	defer f.m.leave()
	n, err := f.File.WriteAt(buf, at)
	f.m.Written.Add(int64(n))
	return n, err
}
