package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

// fetchSession is the partitions that one consumer fetches from this broker. Each is
// either active, and read by every request, or has nothing to say until its replica changes.
type fetchSession struct {
	id    int32
	terms sessionTerms
	wake  chan struct{}
	ended chan struct{}

	// Guarded by FetchSessions.mu.
	epoch  int32 // of the next request
	size   int   // the partitions that it is charged for
	busy   bool
	expiry *time.Timer

	// These belong to the request that set busy.
	entries map[sessionKey]*sessionEntry
	// active is in the order of reading, with those that last got records at the end.
	active []*sessionEntry

	// mu is taken after a replica's.
	mu      sync.Mutex
	changed []*sessionEntry
}

// sessionKey names a partition as the client does: its topic has a name or an id.
type sessionKey struct {
	rillog.TopicPartition
	topicID rillog.TopicID
}

type sessionEntry struct {
	session *fetchSession
	key     sessionKey
	// replica is the one that it listens to, or nil.
	replica *partition.Replica

	// What the client last asked for.
	offset      int64
	maxBytes    int
	leaderEpoch int32

	active, forgotten bool
	changed           bool // guarded by the session's mu
	// told is what the client last heard, and the zero value until it has.
	told toldOffsets
}

type toldOffsets struct {
	logStart, highWatermark, lastStable int64
	known                               bool
}

func newFetchSession(terms sessionTerms, size int) *fetchSession {
	return &fetchSession{
		terms: terms, wake: make(chan struct{}, 1), ended: make(chan struct{}),
		epoch: 1, size: size, busy: true, entries: make(map[sessionKey]*sessionEntry, size),
	}
}

// keepable bounds the memory of an entry, whose topic need not exist.
func keepable(parts []FetchPart) bool {
	return !slices.ContainsFunc(parts, func(part FetchPart) bool { return len(part.Topic) > kafka.MaxTopicName })
}

// ReplicaChanged implements partition.Listener.
func (e *sessionEntry) ReplicaChanged() {
	s := e.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if !e.changed {
		e.changed, s.changed = true, append(s.changed, e)
		chans.Nudge(s.wake)
	}
}

// listenTo must come before a read, or a change just after that would go unheard.
func (e *sessionEntry) listenTo(p *partition.Replica) {
	if e.replica == p {
		return
	}
	if e.replica != nil {
		e.replica.Unlisten(e)
	}
	if e.replica = p; p != nil {
		p.Listen(e)
	}
}

func (s *fetchSession) activate(e *sessionEntry) {
	if !e.active && !e.forgotten {
		e.active, s.active = true, append(s.active, e)
	}
}

func (s *fetchSession) update(parts, forgotten []FetchPart) {
	for i := range parts {
		part := &parts[i]
		key := sessionKey{part.TopicPartition, part.TopicID}
		e := s.entries[key]
		if e == nil {
			e = &sessionEntry{session: s, key: key}
			s.entries[key] = e
		}
		e.offset, e.maxBytes, e.leaderEpoch = part.Offset, part.MaxBytes, part.LeaderEpoch
		s.activate(e)
	}
	for i := range forgotten {
		if e := s.entries[sessionKey{forgotten[i].TopicPartition, forgotten[i].TopicID}]; e != nil {
			e.forgotten = true
			e.listenTo(nil)
			delete(s.entries, e.key)
		}
	}
	s.active = slices.DeleteFunc(s.active, func(e *sessionEntry) bool { return e.forgotten })
}

// fetch replaces the set's parts by those that have news.
func (s *fetchSession) fetch(ctx context.Context, m *Manager, set *FetchSet) error {
	set.Parts, set.session = set.Parts[:0], s
	if !m.fetchOnce(ctx, set) && set.MaxWait > 0 {
		if err := m.awaitRecords(ctx, set, s.wake, s.ended); err != nil {
			return err
		}
	}
	clear(s.active)
	if s.active = s.active[:0]; cap(s.active) > 4*len(set.Parts)+64 {
		s.active = nil
	}
	// A part with records is read again too, since the client need not have moved past them.
	for _, served := range [...]bool{false, true} {
		for i := range set.Parts {
			if part := &set.Parts[i]; served == (len(part.Batches) > 0) {
				if part.entry.active = false; served || !part.settled {
					s.activate(part.entry)
				}
			}
		}
	}
	set.Parts = slices.DeleteFunc(set.Parts, func(part FetchPart) bool {
		was := part.entry.told
		part.entry.told = toldOffsets{part.LogStart, part.HighWatermark, part.LastStable, true}
		return part.entry.told == was && len(part.Batches) == 0 && part.Err == nil && !part.Referred
	})
	return nil
}

// extend adds to the set a part for each entry that has become active. Its parts match active, one for one.
func (s *fetchSession) extend(set *FetchSet) {
	s.mu.Lock()
	for _, e := range s.changed {
		e.changed = false
		s.activate(e)
	}
	clear(s.changed)
	s.changed = s.changed[:0]
	select {
	case <-s.wake:
	default:
	}
	s.mu.Unlock()
	for _, e := range s.active[len(set.Parts):] {
		set.Parts = append(set.Parts, FetchPart{
			TopicPartition: e.key.TopicPartition, TopicID: e.key.topicID, Offset: e.offset, MaxBytes: e.maxBytes, LeaderEpoch: e.leaderEpoch, entry: e,
		})
	}
}

func (s *fetchSession) release() {
	for _, e := range s.entries {
		e.listenTo(nil)
	}
}
