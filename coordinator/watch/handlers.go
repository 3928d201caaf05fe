package watch

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/tree"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// Handlers says what to watch. Any function in it may be nil.
type Handlers struct {
	// Nodes holds a handler for each path, which need not exist yet.
	Nodes map[string]NodeHandler
	// Children holds, for each path, a function that is given the sorted names
	// of its children, at first and after each change. A missing node has none.
	Children map[string]func(names []string)
	// Session is called as each session of the watch starts and expires.
	Session func(SessionState)
}

// NodeHandler follows one node. A node that exists when the watch starts is
// Created, and one that was replaced is Deleted and then Created.
type NodeHandler struct {
	Created, DataChanged func(data []byte, stat Stat)
	Deleted              func()
}

// SessionState is what [Handlers.Session] is called with.
type SessionState string

const (
	// Connected says that a session has started. The handlers then catch up.
	Connected SessionState = "connected"
	// Expired says that [Coordinator.Expire] has ended it. Another follows.
	Expired SessionState = "expired"
)

// Watch calls the handlers, one at a time on the calling goroutine, until ctx
// ends or the handle closes, and returns the context's error or
// rillog.ErrClosed. A slow handler delays no writer: it is given the latest
// state, and the steps between are skipped. Handlers may call c's methods.
func (c *Coordinator) Watch(ctx context.Context, h Handlers) error {
	h.Nodes, h.Children = maps.Clone(h.Nodes), maps.Clone(h.Children)
	paths := slices.AppendSeq(slices.Collect(maps.Keys(h.Nodes)), maps.Keys(h.Children))
	slices.Sort(paths)
	for _, path := range paths {
		if err := checkPath(path); err != nil {
			return err
		}
	}
	if h.Session == nil {
		h.Session = func(SessionState) {}
	}
	r := router{Handlers: h, seen: map[string]Stat{}}
	return c.inSessions(ctx, func(s *tree.Session) error {
		h.Session(Connected)
		err := r.follow(ctx, s, paths)
		if errors.Is(err, coordinator.ErrSessionExpired) {
			h.Session(Expired)
		}
		return err
	})
}

// router reads a node again at each event, and calls the handlers of that path with how it differs from
// the last read.
type router struct {
	Handlers
	// seen holds the last stat of each path, with a Czxid of missing for no node.
	seen map[string]Stat
}

// missing is not 0, which is the Czxid of the root.
const missing = -1

func (r router) follow(ctx context.Context, s *tree.Session, paths []string) error {
	for {
		for _, path := range paths {
			if err := r.refresh(ctx, s, path); err != nil {
				return err
			}
		}
		select {
		case <-s.Ready():
		case <-ctx.Done():
			return ctx.Err()
		}
		events, err := s.Events()
		if err != nil {
			return err
		}
		paths = nil
		for _, event := range events {
			paths = append(paths, event.Path)
		}
	}
}

func (r router) refresh(ctx context.Context, s *tree.Session, path string) error {
	listed := r.Children[path]
	n, err := s.Observe(ctx, path, listed != nil)
	now := Stat(n.Stat)
	if errors.Is(err, znode.ErrNoNode) {
		now.Czxid = missing
	} else if err != nil {
		return err
	}
	before, known := r.seen[path]
	if !known {
		before.Czxid = missing
	}
	r.seen[path] = now
	r.Nodes[path].notify(before, now, n.Data)
	if listed != nil && (!known || before.Czxid != now.Czxid || before.Pzxid != now.Pzxid) {
		listed(n.Children)
	}
	return nil
}

func (h NodeHandler) notify(before, now Stat, data []byte) {
	if before.Czxid == now.Czxid {
		if before.Mzxid != now.Mzxid && h.DataChanged != nil {
			h.DataChanged(bytes.Clone(data), now)
		}
		return
	}
	if before.Czxid != missing && h.Deleted != nil {
		h.Deleted()
	}
	if now.Czxid != missing && h.Created != nil {
		h.Created(bytes.Clone(data), now)
	}
}
