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
	life    context.Context
	fail    func(error)
	machine *machine

	store     *log.Store
	log       *log.Log
	stable    *stable
	snapshots *snapshots
	// reshaping is held to remove entries.
	reshaping semaphore
	// busySince is when the write began that Raft's main loop waits for, or nil.
	busySince atomic.Pointer[time.Time]
}

// open loads the directory, and the machine from its snapshot.
func (s *storage) open() (err error) {
	s.reshaping = newSemaphore()
	if s.store, err = log.Open(s.life, s.cfg.Dir, log.StoreConfig{Logger: s.cfg.Logger, FS: s.cfg.FS}); err != nil {
		return err
	}
	for _, name := range s.store.Names() {
		if name != logName {
			return fmt.Errorf("%w: the directory has the log %s, so it is not a raft coordinator's", rillog.ErrInvalidConfig, name)
		}
	}
	if s.log, err = s.store.Log(s.life, logName, log.Config{SegmentBytes: segmentBytes, Essential: true}); err != nil {
		return err
	}
	if s.snapshots, err = openSnapshots(s); err != nil {
		return err
	}
	used := s.log.Offsets().End > 1 || s.snapshots.latest().Index > 0
	if s.stable, err = openStable(s, used); err != nil {
		return err
	}
	if used && s.stable.cluster() == "" {
		// Only a founder has an entry before it has a cluster.
		return s.stable.bind(s.stable.name(), nil)
	}
	return nil
}

// align makes the log continue the snapshot. It does not when it is new, or
// after a snapshot has arrived from the leader.
func (s *storage) align() error {
	snapshot, start := s.snapshots.latest(), uint64(s.log.Offsets().Start)
	if start == snapshot.Index+1 {
		return nil
	}
	if start > snapshot.Index {
		return fmt.Errorf("%w: the log starts at entry %d, but the snapshot ends at %d", rillog.ErrCorrupt, start, snapshot.Index)
	}
	if ok, err := s.holds(snapshot.Index, snapshot.Term); ok || err != nil {
		return err
	}
	return s.patiently(func() error { return s.log.Reset(s.life, int64(snapshot.Index+1)) })
}

func (s *storage) holds(index, term uint64) (bool, error) {
	var entry hraft.Log
	err := s.read(index, &entry)
	if errors.Is(err, hraft.ErrLogNotFound) {
		return false, nil
	}
	return err == nil && entry.Term == term, err
}

// must stops the node after an error, and ends the calling goroutine, which is
// one of the library's. Given the error, the library would panic or go on with
// a wrong idea of its log. It holds no lock around a store, and counts its
// goroutines out in deferred calls.
func (s *storage) must(err error) {
	if err != nil {
		s.fail(vfs.Classify(err))
		runtime.Goexit()
	}
}

// insist repeats a write for as long as the disk is full.
func (s *storage) insist(write func() error) error {
	defer s.busy()()
	for first := true; ; first = false {
		err := vfs.Classify(s.patiently(write))
		if !refusedAsFull(err) {
			return err
		}
		if first {
			s.cfg.Logger.Warn("raft node waits for room on its disk", "node", s.cfg.ID, "error", err)
		}
		if !chans.Sleep(s.life, s.cfg.ElectionTimeout) {
			return err
		}
	}
}

// patiently repeats a call for as long as the process is out of file descriptors.
// An append that fails so has written nothing, and the other calls can be repeated.
func (s *storage) patiently(call func() error) error {
	for first := true; ; first = false {
		err := call()
		if !vfs.IsOutOfFiles(err) {
			return err
		}
		if first {
			s.cfg.Logger.Warn("raft node waits for a file descriptor", "node", s.cfg.ID, "error", err)
		}
		if !chans.Sleep(s.life, s.cfg.retryPause()) {
			return err
		}
	}
}

func refusedAsFull(err error) bool {
	return errors.Is(err, rillog.ErrDiskFull) && !errors.Is(err, rillog.ErrOutcomeUnknown)
}

func (s *storage) busy() (done func()) {
	s.busySince.Store(new(time.Now()))
	return func() { s.busySince.Store(nil) }
}

// stalled reports a write so slow that the node should stop leading.
func (s *storage) stalled() bool {
	since := s.busySince.Load()
	return since != nil && time.Since(*since) > 2*s.cfg.ElectionTimeout
}

func (s *storage) close() (err error) {
	if s.stable != nil {
		err = s.stable.file.Close()
	}
	if s.store != nil {
		err = errors.Join(err, s.store.Close(context.WithoutCancel(s.life)))
	}
	return err
}
