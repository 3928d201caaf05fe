package compat_test

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

// unsynced is the operating system's files without their syncs, which are slow, and of no use to a test that keeps its power.
type unsynced struct{ vfs.OS }

type unsyncedFile struct{ rillog.File }

func (unsyncedFile) Sync() error { return nil }

func (unsynced) SyncDir(string) error { return nil }

func (u unsynced) Open(path string) (rillog.File, error) { return withoutSync(u.OS.Open(path)) }

func (u unsynced) Create(path string) (rillog.File, error) { return withoutSync(u.OS.Create(path)) }

func withoutSync(f rillog.File, err error) (rillog.File, error) {
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}
