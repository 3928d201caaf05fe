package tree

import (
	"context"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// Handle is a counted reference to a tree, and a znode.Backend. The tree closes with its last handle.
type Handle struct {
	tree *Tree
	// closed and last are guarded by the tree's mu.
	closed, last bool
}

// Handle returns the first handle of a tree that has just been opened.
func (t *Tree) Handle() *Handle {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handles++
	return &Handle{tree: t}
}

// Share returns another handle.
func (h *Handle) Share() (*Handle, error) {
	h.tree.mu.Lock()
	defer h.tree.mu.Unlock()
	if h.closed {
		return nil, rillog.ErrClosed
	}
	h.tree.handles++
	return &Handle{tree: h.tree}, nil
}

// Session starts a session.
func (h *Handle) Session() (*Session, error) {
	h.tree.mu.Lock()
	defer h.tree.mu.Unlock()
	if h.closed {
		return nil, rillog.ErrClosed
	}
	return h.tree.connect(h), nil
}

// Connect implements znode.Backend.
func (h *Handle) Connect(context.Context) (znode.Session, error) {
	s, err := h.Session()
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Expire ends the handle's sessions, and leaves it open.
func (h *Handle) Expire() {
	h.tree.mu.Lock()
	defer h.tree.mu.Unlock()
	h.endSessions(coordinator.ErrSessionExpired)
}

// Close implements znode.Backend.
func (h *Handle) Close(ctx context.Context) error {
	t := h.tree
	t.mu.Lock()
	if !h.closed {
		t.handles--
		h.closed, h.last = true, t.handles == 0
		h.endSessions(rillog.ErrClosed)
	}
	if !h.last {
		t.mu.Unlock()
		return nil
	}
	t.beginClose()
	t.mu.Unlock()
	return t.awaitClosed(ctx)
}

// endSessions needs the tree's mu.
func (h *Handle) endSessions(reason error) {
	for _, s := range h.tree.sessions {
		if s.handle == h {
			h.tree.end(s, reason)
		}
	}
}
