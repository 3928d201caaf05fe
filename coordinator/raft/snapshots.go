package raft

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

const snapshotName = "raft.snapshot"

type snapshotFile struct {
	Meta hraft.SnapshotMeta `codec:"Meta"`
	// State has a checksum of its own, which travels with it to a follower.
	State []byte `codec:"State"`
}

// decodeSnapshotFile gives the decoder room for the state, which it would otherwise
// copy whole for each further 256 KiB.
func decodeSnapshotFile(data []byte) (*snapshotFile, error) {
	return decodeChecksummedInto(&snapshotFile{State: make([]byte, 0, len(data))}, data)
}

// snapshots is a SnapshotStore of one file, which only a later snapshot replaces.
type snapshots struct {
	disk    *storage
	fsys    rillog.FS
	path    string
	writing semaphore
	meta    atomic.Pointer[hraft.SnapshotMeta]
}

func openSnapshots(disk *storage) (*snapshots, error) {
	s := &snapshots{disk: disk, fsys: vfs.OrOS(disk.cfg.FS), path: filepath.Join(disk.cfg.Dir, snapshotName), writing: newSemaphore()}
	// A run that died may have renamed a file, this or the vote, and not synced the name.
	if err := s.fsys.SyncDir(disk.cfg.Dir); err != nil {
		return nil, vfs.Classify(err)
	}
	file, err := s.read()
	if errors.Is(err, fs.ErrNotExist) {
		s.meta.Store(&hraft.SnapshotMeta{})
		return s, nil
	}
	if err != nil {
		return nil, err
	}
	s.meta.Store(new(file.Meta))
	return s, disk.machine.load(file.State)
}

func (s *snapshots) read() (file *snapshotFile, err error) {
	data, err := vfs.ReadFile(s.fsys, s.path)
	if err == nil {
		file, err = decodeSnapshotFile(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", snapshotName, vfs.Classify(err))
	}
	return file, nil
}

// latest has index 0 if there is no snapshot.
func (s *snapshots) latest() hraft.SnapshotMeta { return *s.meta.Load() }

func (s *snapshots) List() ([]*hraft.SnapshotMeta, error) {
	if meta := s.latest(); meta.Index > 0 {
		return []*hraft.SnapshotMeta{&meta}, nil
	}
	return nil, nil
}

func (s *snapshots) Open(string) (*hraft.SnapshotMeta, io.ReadCloser, error) {
	var file *snapshotFile
	err := s.disk.retryIfOutOfFiles(func() (err error) {
		file, err = s.read()
		return err
	})
	if err != nil {
		s.disk.fail(err)
		return nil, nil, err
	}
	return &file.Meta, io.NopCloser(bytes.NewReader(file.State)), nil
}

func (s *snapshots) Create(version hraft.SnapshotVersion, index, term uint64, nodes hraft.Configuration, nodesIndex uint64, _ hraft.Transport) (hraft.SnapshotSink, error) {
	return &sink{store: s, meta: hraft.SnapshotMeta{
		Version: version, ID: snapshotName, Index: index, Term: term, Configuration: nodes, ConfigurationIndex: nodesIndex,
	}}, nil
}

type sink struct {
	bytes.Buffer
	store *snapshots
	meta  hraft.SnapshotMeta
}

func (*sink) ID() string    { return snapshotName }
func (*sink) Cancel() error { return nil }

// Close may fail without harm: the log stays, and the library tries again.
func (k *sink) Close() error {
	s := k.store
	if err := s.writing.acquire(s.disk.ctx); err != nil {
		return err
	}
	defer s.writing.release()
	if k.meta.Index <= s.latest().Index {
		return nil
	}
	k.meta.Size = int64(k.Len())
	if err := vfs.WriteFile(s.fsys, s.path, encodeChecksummed(&snapshotFile{Meta: k.meta, State: k.Bytes()})); err != nil {
		s.disk.cfg.Logger.Warn("raft snapshot was not written", "node", s.disk.cfg.ID, "error", err)
		return err
	}
	s.meta.Store(new(k.meta))
	return nil
}
