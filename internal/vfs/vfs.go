// Package vfs is the only way to the disk, so that tests can put a simulated
// one in its place.
package vfs

import (
	"context"
	"io"
)

// FS is a file system. Errors match fs.ErrNotExist and fs.ErrExist, and
// satisfy IsFull, as the operating system's do. What it creates is private to
// the user. A change to a name is durable only after SyncDir of its parent.
type FS interface {
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// Create is Open, but makes the file if it is missing. It never truncates.
	Create(path string) (File, error)
	// Remove removes a file or an empty directory.
	Remove(path string) error
	// Rename replaces newPath atomically.
	Rename(oldPath, newPath string) error
	Mkdir(path string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]Entry, error)
	SyncDir(dir string) error
	// Lock takes an exclusive lock that ends with the process, or fails with rillog.ErrLocked.
	Lock(path string) (io.Closer, error)
}

// File is an open file, safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the contents and size durable. After it fails, what was
	// written may still be readable and yet never reach the disk.
	Sync() error
}

// Entry is one name in a directory.
type Entry struct {
	Name string
	Dir  bool
	Size int64
}

type contextKey struct{}

// With makes whatever is opened with the returned context use fsys. The
// context carries it so that no public signature has to.
func With(ctx context.Context, fsys FS) context.Context {
	return context.WithValue(ctx, contextKey{}, fsys)
}

// From returns the file system given to With, or else the operating system's.
func From(ctx context.Context) FS {
	if fsys, ok := ctx.Value(contextKey{}).(FS); ok {
		return fsys
	}
	return OS{}
}
