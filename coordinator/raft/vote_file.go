package raft

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

const (
	voteFileName = "vote.db"
	voteKey      = "ballot" // as stored in bbolt
)

// voteFile durably holds one encoded voteRecord.
type voteFile interface {
	// load fails with fs.ErrNotExist before the first save.
	load() ([]byte, error)
	save(data []byte) error
	Close() error
}

// openVoteFile takes Config.FS as it is, since bbolt needs the operating system's.
func openVoteFile(fsys rillog.FS, dir string) (voteFile, error) {
	path := filepath.Join(dir, voteFileName)
	if fsys != nil {
		return plainFile{fsys, path}, nil
	}
	fsys = vfs.OS{}
	f, err := fsys.Open(path)
	if err == nil {
		err = f.Close()
	} else if errors.Is(err, fs.ErrNotExist) {
		err = createBolt(fsys, path)
	}
	if err != nil {
		return nil, err
	}
	return openBolt(path)
}

// plainFile stands in for bbolt, which maps its file, on any FS but the operating system's.
type plainFile struct {
	fsys rillog.FS
	path string
}

func (f plainFile) load() ([]byte, error) { return vfs.ReadFile(f.fsys, f.path) }
func (plainFile) Close() error            { return nil }

// save keeps room for the next one. bbolt reuses its pages, so a node can vote on a full disk.
func (f plainFile) save(data []byte) error {
	if err := vfs.WriteFile(f.fsys, f.path, data); err != nil {
		return err
	}
	if spare, err := f.fsys.Create(f.path + vfs.TempSuffix); err == nil {
		_, _ = spare.WriteAt(make([]byte, 2*len(data)), 0) // the vote is stored either way
		_ = spare.Close()
	}
	return nil
}

type boltFile struct{ store *raftboltdb.BoltStore }

// createBolt works under another name, since bbolt cannot open a file that it
// was creating when the power failed.
func createBolt(fsys rillog.FS, path string) error {
	temp := path + vfs.TempSuffix
	if err := fsys.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := openBolt(temp)
	if err != nil {
		return err
	}
	if err := f.Close(); err != nil {
		return err
	}
	if err := fsys.Rename(temp, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

func openBolt(path string) (f boltFile, err error) {
	err = recoverBolt(func() (err error) {
		f.store, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: time.Second}})
		return err
	})
	if _, ofDisk := errors.AsType[syscall.Errno](err); err != nil && !ofDisk && !errors.Is(err, rillog.ErrCorrupt) {
		err = fmt.Errorf("%w: %w", rillog.ErrCorrupt, err)
	}
	return f, err
}

func (f boltFile) load() (data []byte, err error) {
	err = recoverBolt(func() (err error) {
		data, err = f.store.Get([]byte(voteKey))
		return err
	})
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, fs.ErrNotExist
	}
	return data, err
}

func (f boltFile) save(data []byte) error {
	return recoverBolt(func() error { return f.store.Set([]byte(voteKey), data) })
}

func (f boltFile) Close() error { return recoverBolt(f.store.Close) }

// recoverBolt turns into an error what bbolt does with a damaged or unreadable
// page: a panic, or a fault in its memory map.
func recoverBolt(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", rillog.ErrCorrupt, cause)
		}
	}()
	return call()
}
