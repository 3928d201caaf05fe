package rillog

import "io"

// FS is a file system, for a config that replaces the operating system's, as a
// test of disk faults does. It is safe for concurrent use.
//
// Its errors match fs.ErrNotExist, fs.ErrExist and, when it is full,
// syscall.ENOSPC, as the operating system's do. What it creates is private to
// the user. A change to a name is durable only after SyncDir of its parent. A
// relative path must keep its meaning if the working directory changes.
type FS interface {
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// OpenRead opens a file that will only be read, and may be on a read-only mount.
	OpenRead(path string) (File, error)
	// Create is Open, but makes the file if it is missing. It never truncates.
	Create(path string) (File, error)
	// Remove removes a file or an empty directory.
	Remove(path string) error
	// Rename replaces newPath atomically.
	Rename(oldPath, newPath string) error
	// Mkdir makes a directory whose parent exists.
	Mkdir(path string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]DirEntry, error)
	// SyncDir makes the names in a directory durable.
	SyncDir(dir string) error
	// Lock takes an exclusive lock that ends with the process, or fails with [ErrLocked].
	Lock(path string) (io.Closer, error)
	// Space gives the bytes that are free to this user on dir's file system, and
	// that system's size. It reports false if they cannot be known.
	Space(dir string) (free, total int64, ok bool)
}

// File is an open file of an [FS], safe for concurrent use.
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

// DirEntry is one name in a directory of an [FS].
type DirEntry struct {
	Name string
	Dir  bool
	Size int64
}
