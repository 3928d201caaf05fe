package raft

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

// The library's keys in a StableStore.
const (
	keyTerm     = "CurrentTerm"
	keyVoteTerm = "LastVoteTerm"
	keyVoteFor  = "LastVoteCand"
)

// ballot is stored as one value, so that a node cannot lose its vote and keep its name.
type ballot struct {
	Name nodeName `codec:"Name"`
	// Store is the id of the log that goes with it.
	Store   string   `codec:"Store"`
	Cluster nodeName `codec:"Cluster"`

	Term     uint64 `codec:"Term"`
	VoteTerm uint64 `codec:"VoteTerm"`
	VoteFor  []byte `codec:"VoteFor"`
}

// stable keeps the ballot, and is the library's StableStore.
type stable struct {
	disk    *storage
	file    ballotFile
	writing semaphore
	current atomic.Pointer[ballot]
	// voteTerm waits for its candidate, which the library writes next. A crash
	// between two writes would give this term's vote to the last candidate.
	voteTerm uint64
}

func openStable(disk *storage, used bool) (*stable, error) {
	file, err := openBallotFile(disk.cfg.FS, disk.cfg.Dir)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", ballotName, vfs.Classify(err))
	}
	s := &stable{disk: disk, file: file, writing: newSemaphore()}
	if err := s.load(used); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", ballotName, vfs.Classify(err)), file.Close())
	}
	return s, nil
}

func (s *stable) load(used bool) error {
	id, store := s.disk.cfg.ID, s.disk.store.ID()
	data, err := s.file.load()
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && used:
		return fmt.Errorf("%w: the log has entries, but the vote is missing", rillog.ErrCorrupt)
	case missing:
		b := &ballot{Name: nodeName(fmt.Sprintf("%d/%s", id, rand.Text())), Store: store, Term: 1}
		s.current.Store(b)
		return s.file.save(seal(b))
	case err != nil:
		return err
	}
	b, err := unseal[ballot](data)
	switch {
	case err != nil:
		return err
	case b.Name.id() != id:
		return fmt.Errorf("%w: the directory belongs to node %d, not %d", rillog.ErrInvalidConfig, b.Name.id(), id)
	case b.Store != store:
		return fmt.Errorf("%w: the vote belongs to another log", rillog.ErrCorrupt)
	}
	s.current.Store(b)
	return nil
}

func (s *stable) name() nodeName { return s.current.Load().Name }

// cluster is empty until the node has formed one or been sent its entries.
func (s *stable) cluster() nodeName { return s.current.Load().Cluster }

func (s *stable) term() uint64 { return s.current.Load().Term }

// bind ties the node to a cluster for good. If it was free, first runs beforehand.
func (s *stable) bind(cluster nodeName, first func() error) error {
	return s.update(func(b *ballot) error {
		if b.Cluster != "" {
			return errOtherCluster
		}
		if b.Cluster = cluster; first == nil {
			return nil
		}
		return first()
	})
}

func (s *stable) update(change func(*ballot) error) error {
	if err := s.writing.acquire(s.disk.life); err != nil {
		return err
	}
	defer s.writing.release()
	b := *s.current.Load()
	if err := change(&b); err != nil {
		return err
	}
	if err := s.disk.insist(func() error { return s.file.save(seal(&b)) }); err != nil {
		return err
	}
	s.current.Store(&b)
	return nil
}

func (s *stable) GetUint64(key []byte) (uint64, error) {
	switch b := s.current.Load(); string(key) {
	case keyTerm:
		return b.Term, nil
	case keyVoteTerm:
		return b.VoteTerm, nil
	}
	return 0, unknownKey(key)
}

func (s *stable) Get(key []byte) ([]byte, error) {
	if string(key) != keyVoteFor {
		return nil, unknownKey(key)
	}
	return s.current.Load().VoteFor, nil
}

func (s *stable) SetUint64(key []byte, n uint64) error {
	switch {
	case string(key) == keyVoteTerm:
		s.voteTerm = n
	case string(key) != keyTerm:
		s.disk.must(unknownKey(key))
	case n != s.term():
		s.disk.must(s.update(func(b *ballot) error {
			b.Term = n
			return nil
		}))
	}
	return nil
}

func (s *stable) Set(key, candidate []byte) error {
	if string(key) != keyVoteFor {
		s.disk.must(unknownKey(key))
	}
	s.disk.must(s.update(func(b *ballot) error {
		b.VoteTerm, b.VoteFor = s.voteTerm, candidate
		return nil
	}))
	return nil
}

func unknownKey(key []byte) error { return fmt.Errorf("the Raft library uses an unknown key %q", key) }
