package tree

import (
	"context"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/chans"
)

// watches is the set of one-shot watches that a session has on a node.
type watches uint8

const (
	dataWatch watches = 1 << iota
	childWatch
)

// Session is a znode.Session.
type Session struct {
	tree *Tree
	// handle is the one that the session came from, or nil.
	handle *Handle
	id     int64
	ready  chan struct{}
	// done is closed when the session ends, with reason set.
	done   chan struct{}
	reason error

	watching map[string]watches
	events   []znode.Event
	// created holds the paths where the session may own an ephemeral node.
	created map[string]struct{}
	// newChildren holds, for each large parent that NewChildren has listed, the children created since.
	newChildren map[string]map[string]struct{}
}

// Connect implements znode.Backend.
func (t *Tree) Connect(context.Context) (znode.Session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, rillog.ErrClosed
	}
	return t.connect(nil), nil
}

// connect needs mu.
func (t *Tree) connect(h *Handle) *Session {
	t.lastSession++
	s := &Session{
		handle:   h,
		tree:     t,
		id:       t.lastSession,
		ready:    make(chan struct{}, 1),
		done:     make(chan struct{}),
		watching: map[string]watches{},
		created:  map[string]struct{}{},

		newChildren: map[string]map[string]struct{}{},
	}
	t.sessions[s.id] = s
	return s
}

// Expire ends a session, if it is live, as ZooKeeper would after a silence.
func (t *Tree) Expire(id int64) { t.endSession(id, coordinator.ErrSessionExpired) }

// Close implements znode.Session. It never waits for the disk.
func (s *Session) Close(context.Context) error {
	s.tree.endSession(s.id, rillog.ErrClosed)
	return nil
}

func (t *Tree) endSession(id int64, reason error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.sessions[id]; s != nil {
		t.end(s, reason)
	}
}

// end needs mu.
func (t *Tree) end(s *Session, reason error) {
	delete(t.sessions, s.id)
	s.reason, s.watching, s.events, s.newChildren = reason, nil, nil, nil
	close(s.done)
	s.wake()
	t.ended = append(t.ended, s)
	if !t.frozen {
		t.deleteEphemerals()
	}
}

// deleteEphemerals deletes the ephemeral nodes of ended sessions. It needs mu.
func (t *Tree) deleteEphemerals() {
	for _, s := range t.ended {
		var ops []znode.Op
		for _, path := range slices.Sorted(maps.Keys(s.created)) {
			if n := t.nodes.byPath[path]; n != nil && n.stat.EphemeralOwner == s.id {
				ops = append(ops, znode.Op{Kind: znode.Delete, Path: path})
			}
		}
		if len(ops) > 0 {
			t.nodes.apply(txn{zxid: t.nodes.zxid + 1, ops: ops}, t.fire)
		}
	}
	t.ended = nil
}

// fire queues an event for each session that watches for it, and removes that watch. It needs mu.
func (t *Tree) fire(event znode.Event) {
	triggered := dataWatch | childWatch
	switch event.Type {
	case znode.Created, znode.DataChanged:
		triggered = dataWatch
	case znode.ChildrenChanged:
		triggered = childWatch
	}
	for _, s := range t.sessions {
		s.trackChild(event)
		set := s.watching[event.Path]
		if set&triggered == 0 {
			continue
		}
		if s.watching[event.Path] = set &^ triggered; set&^triggered == 0 {
			delete(s.watching, event.Path)
		}
		s.events = append(s.events, event)
		s.wake()
	}
}

func (s *Session) wake() {
	chans.Nudge(s.ready)
}

// ID implements znode.Session.
func (s *Session) ID() int64 { return s.id }

// Ready implements znode.Session.
func (s *Session) Ready() <-chan struct{} { return s.ready }

// Events implements znode.Session.
func (s *Session) Events() ([]znode.Event, error) {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	events := s.events
	s.events = nil
	return events, s.reason
}

// Get implements znode.Session.
func (s *Session) Get(ctx context.Context, path string, watch bool) ([]byte, znode.Stat, error) {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	n, err := s.find(ctx, path)
	if err != nil {
		return nil, znode.Stat{}, err
	}
	if watch {
		s.watching[path] |= dataWatch
	}
	return n.data, n.fullStat(), nil
}

// Observation is a node at one instant.
type Observation struct {
	Data     []byte
	Stat     znode.Stat
	Children []string
}

// Observe reads and watches a node in one step, and its children if asked. It
// watches a missing node too, for its creation.
func (s *Session) Observe(ctx context.Context, path string, children bool) (Observation, error) {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	if s.reason == nil {
		s.watching[path] |= dataWatch
	}
	n, err := s.find(ctx, path)
	if err != nil {
		return Observation{}, err
	}
	o := Observation{Data: n.data, Stat: n.fullStat()}
	if children {
		s.watching[path] |= childWatch
		o.Children = slices.Sorted(maps.Keys(n.children))
	}
	return o, nil
}

// Children implements znode.Session.
func (s *Session) Children(ctx context.Context, path string, watch bool) ([]string, error) {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	n, err := s.find(ctx, path)
	if err != nil {
		return nil, err
	}
	if watch {
		s.watching[path] |= childWatch
	}
	return slices.Collect(maps.Keys(n.children)), nil
}

func (s *Session) find(ctx context.Context, path string) (*node, error) {
	if s.reason != nil {
		return nil, s.reason
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	n := s.tree.nodes.byPath[path]
	if n == nil {
		return nil, znode.ErrNoNode
	}
	return n, nil
}
