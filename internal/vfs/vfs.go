// Package vfs has the operating system's rillog.FS, and helpers that work on any.
package vfs

import "github.com/rillog/rillog"

// OrOS returns the file system that a config names: nil is the operating system's.
func OrOS(fsys rillog.FS) rillog.FS {
	if fsys == nil {
		return OS{}
	}
	return fsys
}
