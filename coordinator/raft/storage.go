package raft

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log"
)

const (
	logName      = "raft-0"
	segmentBytes = 16 << 20
)

// storage is a node's directory.
type storage struct {
	cfg     *Config
	ctx     context.Context
	fail    func(error)
	machine *machine

	store     *log.Store
	log       *log.Log
	stable    *stableStore
	snapshots *snapshots
	// deleting is held to remove entries.
	deleting semaphore
	// writingSince is when the write began that Raft's main loop waits for, or nil.
	writingSince atomic.Pointer[time.Time]
}

// open loads the directory, and the machine from its snapshot.
func (s *storage) open() (err error) {
	s.deleting = newSemaphore()
	if s.store, err = log.Open(s.ctx, s.cfg.Dir, log.StoreConfig{Logger: s.cfg.Logger, FS: s.cfg.FS}); err != nil {
		return err
	}
	s.cfg.Dir = s.store.Dir() // which holds if the host changes its working directory
	for _, name := range s.store.Names() {
		if name != logName {
			return fmt.Errorf("%w: the directory has the log %s, so it is not a raft coordinator's", rillog.ErrInvalidConfig, name)
		}
	}
	if s.log, err = s.store.Log(s.ctx, logName, log.Config{SegmentBytes: segmentBytes, Essential: true}); err != nil {
		return err
	}
	if s.snapshots, err = openSnapshots(s); err != nil {
		return err
	}
	used := s.log.Offsets().End > 1 || s.snapshots.latest().Index > 0
	if s.stable, err = openStableStore(s, used); err != nil {
		return err
	}
	if used && s.stable.cluster() == "" {
		// Only the bootstrap node has an entry before it has a cluster.
		return s.stable.setCluster(s.stable.name(), nil)
	}
	return nil
}

// alignWithSnapshot makes the log continue the snapshot. It does not when it is new, or
// after a snapshot has arrived from the leader.
func (s *storage) alignWithSnapshot() error {
	snapshot, start := s.snapshots.latest(), uint64(s.log.Offsets().Start)
	if start == snapshot.Index+1 {
		return nil
	}
	if start > snapshot.Index {
		return fmt.Errorf("%w: the log starts at entry %d, but the snapshot ends at %d", rillog.ErrCorrupt, start, snapshot.Index)
	}
	if ok, err := s.hasEntry(snapshot.Index, snapshot.Term); ok || err != nil {
		return err
	}
	return s.retryIfOutOfFiles(func() error { return s.log.Reset(s.ctx, int64(snapshot.Index+1)) })
}

func (s *storage) hasEntry(index, term uint64) (bool, error) {
	var entry hraft.Log
	err := s.read(index, &entry)
	if errors.Is(err, hraft.ErrLogNotFound) {
		return false, nil
	}
	return err == nil && entry.Term == term, err
}

// exitOnError stops the node after an error, and ends the calling goroutine, which is
// one of the library's. Given the error, the library would panic or go on with
// a wrong idea of its log. It holds no lock around a store, and marks its
// goroutines done in deferred calls.
func (s *storage) exitOnError(err error) {
	if err != nil {
		s.fail(vfs.Classify(err))
		runtime.Goexit()
	}
}

// retryIfDiskFull repeats a write for as long as the disk is full.
func (s *storage) retryIfDiskFull(write func() error) error {
	defer s.markWriting()()
	for first := true; ; first = false {
		err := vfs.Classify(s.retryIfOutOfFiles(write))
		if !refusedAsFull(err) {
			return err
		}
		if first {
			s.cfg.Logger.Warn("raft node waits for room on its disk", "node", s.cfg.ID, "error", err)
		}
		if !chans.Sleep(s.ctx, s.cfg.ElectionTimeout) {
			return err
		}
	}
}

// retryIfOutOfFiles repeats a call for as long as the process is out of file descriptors.
// An append that fails so has written nothing, and the other calls can be repeated.
func (s *storage) retryIfOutOfFiles(call func() error) error {
	for first := true; ; first = false {
		err := call()
		if !vfs.IsOutOfFiles(err) {
			return err
		}
		if first {
			s.cfg.Logger.Warn("raft node waits for a file descriptor", "node", s.cfg.ID, "error", err)
		}
		if !chans.Sleep(s.ctx, s.cfg.retryPause()) {
			return err
		}
	}
}

func refusedAsFull(err error) bool {
	return errors.Is(err, rillog.ErrDiskFull) && !errors.Is(err, rillog.ErrOutcomeUnknown)
}

func (s *storage) markWriting() (done func()) {
	s.writingSince.Store(new(time.Now()))
	return func() { s.writingSince.Store(nil) }
}

// stalled reports a write so slow that the node should stop leading.
func (s *storage) stalled() bool {
	since := s.writingSince.Load()
	return since != nil && time.Since(*since) > 2*s.cfg.ElectionTimeout
}

func (s *storage) close() (err error) {
	if s.stable != nil {
		err = s.stable.file.Close()
	}
	if s.store != nil {
		err = errors.Join(err, s.store.Close(context.WithoutCancel(s.ctx)))
	}
	return err
}
