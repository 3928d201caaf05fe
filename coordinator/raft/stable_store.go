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

// voteRecord is a node's identity, term and vote. It is stored as one value, so that a node cannot lose
// its vote and keep its name.
type voteRecord struct {
	Name nodeName `codec:"Name"`
	// Store is the id of the log that goes with it.
	Store   string   `codec:"Store"`
	Cluster nodeName `codec:"Cluster"`

	Term     uint64 `codec:"Term"`
	VoteTerm uint64 `codec:"VoteTerm"`
	VoteFor  []byte `codec:"VoteFor"`
}

// stableStore keeps the voteRecord, and is the library's StableStore.
type stableStore struct {
	disk    *storage
	file    voteFile
	writing semaphore
	current atomic.Pointer[voteRecord]
	// voteTerm waits for its candidate, which the library writes next. A crash
	// between two writes would give this term's vote to the last candidate.
	voteTerm uint64
}

func openStableStore(disk *storage, used bool) (*stableStore, error) {
	file, err := openVoteFile(disk.cfg.FS, disk.cfg.Dir)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", voteFileName, vfs.Classify(err))
	}
	s := &stableStore{disk: disk, file: file, writing: newSemaphore()}
	if err := s.load(used); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", voteFileName, vfs.Classify(err)), file.Close())
	}
	return s, nil
}

func (s *stableStore) load(used bool) error {
	id, store := s.disk.cfg.ID, s.disk.store.ID()
	data, err := s.file.load()
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && used:
		return fmt.Errorf("%w: the log has entries, but the vote is missing", rillog.ErrCorrupt)
	case missing:
		vote := &voteRecord{Name: nodeName(fmt.Sprintf("%d/%s", id, rand.Text())), Store: store, Term: 1}
		s.current.Store(vote)
		return s.file.save(encodeChecksummed(vote))
	case err != nil:
		return err
	}
	vote, err := decodeChecksummed[voteRecord](data)
	switch {
	case err != nil:
		return err
	case vote.Name.id() != id:
		return fmt.Errorf("%w: the directory belongs to node %d, not %d", rillog.ErrInvalidConfig, vote.Name.id(), id)
	case vote.Store != store:
		return fmt.Errorf("%w: the vote belongs to another log", rillog.ErrCorrupt)
	}
	s.current.Store(vote)
	return nil
}

func (s *stableStore) name() nodeName { return s.current.Load().Name }

// cluster is empty until the node has formed one or been sent its entries.
func (s *stableStore) cluster() nodeName { return s.current.Load().Cluster }

func (s *stableStore) term() uint64 { return s.current.Load().Term }

// setCluster records the node's cluster, which never changes. If it had none, first runs beforehand.
func (s *stableStore) setCluster(cluster nodeName, first func() error) error {
	return s.update(func(vote *voteRecord) error {
		if vote.Cluster != "" {
			return errOtherCluster
		}
		if vote.Cluster = cluster; first == nil {
			return nil
		}
		return first()
	})
}

func (s *stableStore) update(change func(*voteRecord) error) error {
	if err := s.writing.acquire(s.disk.ctx); err != nil {
		return err
	}
	defer s.writing.release()
	vote := *s.current.Load()
	if err := change(&vote); err != nil {
		return err
	}
	if err := s.disk.retryIfDiskFull(func() error { return s.file.save(encodeChecksummed(&vote)) }); err != nil {
		return err
	}
	s.current.Store(&vote)
	return nil
}

func (s *stableStore) GetUint64(key []byte) (uint64, error) {
	switch vote := s.current.Load(); string(key) {
	case keyTerm:
		return vote.Term, nil
	case keyVoteTerm:
		return vote.VoteTerm, nil
	}
	return 0, unknownKey(key)
}

func (s *stableStore) Get(key []byte) ([]byte, error) {
	if string(key) != keyVoteFor {
		return nil, unknownKey(key)
	}
	return s.current.Load().VoteFor, nil
}

func (s *stableStore) SetUint64(key []byte, n uint64) error {
	switch {
	case string(key) == keyVoteTerm:
		s.voteTerm = n
	case string(key) != keyTerm:
		s.disk.exitOnError(unknownKey(key))
	case n != s.term():
		s.disk.exitOnError(s.update(func(vote *voteRecord) error {
			vote.Term = n
			return nil
		}))
	}
	return nil
}

func (s *stableStore) Set(key, candidate []byte) error {
	if string(key) != keyVoteFor {
		s.disk.exitOnError(unknownKey(key))
	}
	s.disk.exitOnError(s.update(func(vote *voteRecord) error {
		vote.VoteTerm, vote.VoteFor = s.voteTerm, candidate
		return nil
	}))
	return nil
}

func unknownKey(key []byte) error { return fmt.Errorf("the Raft library uses an unknown key %q", key) }
