package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errno"
)

// TempSuffix ends the name of a file that WriteFile has not finished.
const TempSuffix = ".tmp"

// ReadFile returns the whole of a file.
func ReadFile(fsys rillog.FS, path string) (data []byte, err error) {
	f, err := fsys.OpenRead(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data = make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(f, 0, size), data); err != nil {
		return nil, err
	}
	return data, nil
}

// WriteFile durably replaces a file. A crash leaves the old one or the new.
func WriteFile(fsys rillog.FS, path string, data []byte) error {
	return WriteFileWith(fsys, path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteFileWith is WriteFile, for contents that are not in memory.
func WriteFileWith(fsys rillog.FS, path string, write func(io.Writer) error) error {
	temp := path + TempSuffix
	if err := WriteTemp(fsys, temp, write); err != nil {
		return err
	}
	if err := fsys.Rename(temp, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// WriteTemp writes and syncs a file that the caller will rename. It removes one that it cannot finish.
func WriteTemp(fsys rillog.FS, temp string, write func(io.Writer) error) error {
	f, err := fsys.Create(temp)
	if err != nil {
		return err
	}
	if err = f.Truncate(0); err == nil {
		err = write(io.NewOffsetWriter(f, 0))
	}
	if err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, fsys.Remove(temp))
	}
	return nil
}

// MkdirAll durably makes a directory and its missing parents. It syncs the
// name even if it exists, since whoever made it may have died before doing so.
func MkdirAll(fsys rillog.FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if parent == dir {
		return nil
	}
	err := fsys.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = MkdirAll(fsys, parent); err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	if err = fsys.SyncDir(parent); existed && errors.Is(err, fs.ErrPermission) {
		return nil // someone else made it, in a parent that we may not read
	}
	return err
}

// Classify gives a disk error its kind: ErrDiskFull or ErrStorage. It leaves
// alone nil and errors that have a kind.
func Classify(err error) error {
	if _, ok := errors.AsType[*rillog.Error](err); ok || err == nil {
		return err
	}
	if IsFull(err) {
		return fmt.Errorf("%w: %w", rillog.ErrDiskFull, err)
	}
	return fmt.Errorf("%w: %w", rillog.ErrStorage, err)
}

// IsFull reports whether err means that there is no space or quota left.
func IsFull(err error) bool { return errno.Full(err) }

// IsOutOfFiles reports whether a call failed for want of a file descriptor. It
// did not reach the disk, and may succeed later.
func IsOutOfFiles(err error) bool { return errno.OutOfFiles(err) }
