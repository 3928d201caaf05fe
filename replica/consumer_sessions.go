package replica

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rillog/rillog"
)

const (
	// DefaultFetchSessions is how many fetch sessions a broker keeps unless told otherwise.
	DefaultFetchSessions = 1000
	// maxSessionPartitions bounds the partitions of all sessions together.
	maxSessionPartitions = 250_000
	// sessionIdleTime is how long a session is kept without a request.
	sessionIdleTime = 2 * time.Minute
)

// The epochs with which a request names all its partitions.
const (
	newSessionEpoch = 0
	noSessionEpoch  = -1
)

// FetchSessions keeps consumers' fetch sessions (KIP-227). In one, a request and its reply name
// only the partitions that have changed, and only those are read. It is wiring, and may change.
type FetchSessions struct {
	m *Manager

	mu   sync.Mutex
	byID map[int32]*fetchSession
	// slots and room are how many more sessions, and partitions in them, may be kept.
	slots, room int
	closed      bool
}

// NewFetchSessions keeps up to so many sessions on a manager's replicas.
func NewFetchSessions(m *Manager, slots int) *FetchSessions {
	return &FetchSessions{m: m, byID: map[int32]*fetchSession{}, slots: slots, room: maxSessionPartitions}
}

// SessionRequest is a fetch's place in its session.
type SessionRequest struct {
	ID, Epoch int32
	// Principal alone may use the session that it opens.
	Principal string
	// ByID says that the parts name their topics by id.
	ByID bool
	// Forgotten leave the session. Only their names are read.
	Forgotten []FetchPart
}

// sessionTerms must be the same in each request of a session.
type sessionTerms struct {
	principal, rack string
	byID, stable    bool
}

// Fetch is Manager.Fetch for a request that may open, continue or close a session. It leaves in set.Parts
// those that the reply must name, and returns the session's id, or 0 if there is none.
func (c *FetchSessions) Fetch(ctx context.Context, req SessionRequest, set *FetchSet) (id int32, err error) {
	s, err := c.begin(req, set)
	switch {
	case err != nil:
		return 0, err
	case s == nil:
		return 0, c.m.Fetch(ctx, *set)
	}
	// After a failure the client cannot know the session's epoch.
	defer func() { c.finish(s, err != nil) }()
	if s.update(set.Parts, req.Forgotten); !c.resize(s) {
		return 0, rillog.ErrFetchSessionNotFound
	}
	if err := s.fetch(ctx, c.m, set); err != nil {
		return 0, err
	}
	return s.id, nil
}

// begin returns the request's session, which is the caller's until finish, or nil if it gets none.
func (c *FetchSessions) begin(req SessionRequest, set *FetchSet) (*fetchSession, error) {
	if req.ID == 0 && req.Epoch == noSessionEpoch {
		return nil, nil
	}
	terms := sessionTerms{req.Principal, set.Rack, req.ByID, set.Stable}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.byID[req.ID]
	if req.Epoch == newSessionEpoch || req.Epoch == noSessionEpoch {
		if s != nil && s.terms.principal == req.Principal {
			c.end(s)
		}
		if req.Epoch == noSessionEpoch {
			return nil, nil
		}
		return c.open(terms, set.Parts), nil
	}
	switch {
	case s == nil || s.terms != terms || !keepable(set.Parts):
		return nil, rillog.ErrFetchSessionNotFound
	case s.busy || s.epoch != req.Epoch:
		return nil, rillog.ErrInvalidFetchSessionEpoch
	}
	s.busy, s.epoch = true, s.epoch%math.MaxInt32+1
	return s, nil
}

// open returns nil if there is no room. It needs mu.
func (c *FetchSessions) open(terms sessionTerms, parts []FetchPart) *fetchSession {
	if c.closed || len(parts) == 0 || !keepable(parts) {
		return nil
	}
	if c.slots == 0 || c.room < len(parts) {
		// A larger session saves more. Since none displaces one of its own size, they do not take turns.
		var smallest *fetchSession
		for _, s := range c.byID {
			if c.room+s.size >= len(parts) && s.size < len(parts) && (smallest == nil || s.size < smallest.size) {
				smallest = s
			}
		}
		if smallest == nil {
			return nil
		}
		c.end(smallest)
	}
	s := newFetchSession(terms, len(parts))
	for s.id == 0 || c.byID[s.id] != nil {
		s.id = rand.Int32()
	}
	s.expiry = time.AfterFunc(sessionIdleTime, func() { c.expire(s) })
	c.byID[s.id], c.slots, c.room = s, c.slots-1, c.room-s.size
	return s
}

// resize counts the partitions that a session has now, and reports whether it may go on.
func (c *FetchSessions) resize(s *fetchSession) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	growth := len(s.entries) - s.size
	if c.byID[s.id] != s || growth > c.room {
		return false
	}
	s.size, c.room = s.size+growth, c.room-growth
	return true
}

func (c *FetchSessions) finish(s *fetchSession, failed bool) {
	c.mu.Lock()
	if failed {
		c.end(s)
	}
	ended := c.byID[s.id] != s
	if s.busy = false; !ended {
		s.expiry.Reset(sessionIdleTime)
	}
	c.mu.Unlock()
	if ended {
		s.release()
	}
}

func (c *FetchSessions) expire(s *fetchSession) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !s.busy {
		c.end(s)
	}
}

// end drops a session. A request that is under way stops waiting, and releases it. It needs mu.
func (c *FetchSessions) end(s *fetchSession) {
	if c.byID[s.id] != s {
		return
	}
	delete(c.byID, s.id)
	c.slots, c.room = c.slots+1, c.room+s.size
	s.expiry.Stop()
	if close(s.ended); !s.busy {
		s.release()
	}
}

// Close ends the sessions, and grants no more.
func (c *FetchSessions) Close(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, s := range c.byID {
		c.end(s)
	}
	return nil
}
