package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/rillog/rillog"
)

// OS is the real file system.
type OS struct{}

func (OS) Open(path string) (rillog.File, error)   { return openFile(path, os.O_RDWR) }
func (OS) Create(path string) (rillog.File, error) { return openFile(path, os.O_RDWR|os.O_CREATE) }
func (OS) Mkdir(path string) error                 { return os.Mkdir(native(path), 0o700) }
func (OS) SyncDir(dir string) error                { return syncDir(dir) }

func (OS) OpenRead(path string) (rillog.File, error) { return openFile(path, os.O_RDONLY) }

func (OS) Remove(path string) error {
	return whileInUse(func() error { return os.Remove(native(path)) })
}

func (OS) Rename(oldPath, newPath string) error {
	return whileInUse(func() error { return os.Rename(native(oldPath), native(newPath)) })
}

func (OS) List(dir string) ([]rillog.DirEntry, error) {
	found, err := os.ReadDir(native(dir))
	if err != nil {
		return nil, err
	}
	entries := make([]rillog.DirEntry, 0, len(found))
	for _, e := range found {
		var info fs.FileInfo
		err := whileInUse(func() (err error) {
			info, err = os.Stat(native(filepath.Join(dir, e.Name()))) // follows links, as Open does
			return err
		})
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, rillog.DirEntry{Name: e.Name(), Dir: info.IsDir(), Size: info.Size()})
	}
	return entries, nil
}

// Lock is flock, or LockFileEx on Windows. Either keeps out a second opening in this process too.
func (OS) Lock(path string) (io.Closer, error) {
	lock := flock.New(path, flock.SetPermissions(0o600))
	held, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	if !held {
		return nil, fmt.Errorf("%w: this or another process holds %s", rillog.ErrLocked, path)
	}
	return lock, nil
}

type osFile struct{ *os.File }

func openFile(path string, flag int) (rillog.File, error) {
	var f *os.File
	err := whileInUse(func() (err error) {
		f, err = os.OpenFile(native(path), flag, 0o600)
		return err
	})
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (f osFile) Sync() error { return syncData(f.File) }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
