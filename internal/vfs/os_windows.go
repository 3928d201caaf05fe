package vfs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/windows"

	"github.com/rillog/rillog/internal/backoff"
)

// inUseLimit bounds the wait for another handle to be closed.
const inUseLimit = 2 * time.Second

// whileInUse repeats a call that another handle to the file keeps from starting.
// The scrub holds one for a moment, and so do virus scanners and indexers. A
// rename onto an open file, and a name that is being deleted, give "access denied".
func whileInUse(call func() error) error {
	deadline := time.Now().Add(inUseLimit)
	retry := backoff.Exponential{First: time.Millisecond, Max: 100 * time.Millisecond}
	for try := 0; ; try++ {
		err := call()
		inUse := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !inUse || time.Now().After(deadline) {
			return err
		}
		time.Sleep(retry.Delay(try))
	}
}

// native keeps a name such as aux.events-0, a partition's, from meaning a device.
func native(path string) string {
	if filepath.IsLocal(filepath.Base(path)) {
		return path
	}
	return verbatim(path)
}

// verbatim spells a path so that Windows neither interprets it nor limits its length.
func verbatim(path string) string {
	// Only a path's last element can be taken for a device.
	below, err := filepath.Abs(filepath.Join(path, "x"))
	if path == "" || err != nil {
		return path // the call that it is for fails too
	}
	switch path = filepath.Dir(below); {
	case strings.HasPrefix(path, `\\?\`), strings.HasPrefix(path, `\\.\`):
		return path
	case strings.HasPrefix(path, `\\`):
		return `\\?\UNC` + path[1:]
	}
	return `\\?\` + path
}

func syncDir(dir string) error {
	err := flushDir(dir, windows.GENERIC_WRITE)
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		// In a drive's root a user may only add directories, which is this right, and is enough to flush.
		err = flushDir(dir, windows.FILE_APPEND_DATA)
	}
	if err != nil {
		return &fs.PathError{Op: "sync", Path: dir, Err: err}
	}
	return nil
}

// flushDir needs backup semantics to get a writable handle to a directory.
func flushDir(dir string, access uint32) error {
	name, err := windows.UTF16PtrFromString(verbatim(dir))
	if err != nil {
		return err
	}
	const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(name, access, shareAll, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err != nil {
		return err
	}
	return errors.Join(windows.FlushFileBuffers(handle), windows.CloseHandle(handle))
}
