//go:build !windows

package vfs

import (
	"errors"
	"os"
)

// syncDir is fsync, or F_FULLFSYNC on macOS.
func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// native has nothing to do where no name is reserved.
func native(path string) string { return path }

// whileInUse has nothing to wait for where an open file can be renamed and removed.
func whileInUse(call func() error) error { return call() }
