package tree

import (
	"context"
	"maps"
	"slices"

	"github.com/rillog/rillog/coordinator/internal/znode"
)

// largeParent is the number of children from which listing them again costs more than keeping track.
const largeParent = 64

// NewChildren implements znode.Incremental.
func (s *Session) NewChildren(ctx context.Context, path string) ([]string, error) {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	n, err := s.find(ctx, path)
	if err != nil {
		return nil, err
	}
	s.watching[path] |= childWatch
	names, tracked := s.newChildren[path]
	if !tracked {
		names = n.children
	}
	if delete(s.newChildren, path); len(n.children) >= largeParent {
		s.newChildren[path] = map[string]struct{}{}
	}
	return slices.Collect(maps.Keys(names)), nil
}

// trackChild keeps newChildren up to date with an event. It needs the tree's mu.
func (s *Session) trackChild(event znode.Event) {
	if len(s.newChildren) == 0 {
		return
	}
	switch event.Type {
	case znode.Created:
		if parent, name := znode.Split(event.Path); s.newChildren[parent] != nil {
			s.newChildren[parent][name] = struct{}{}
		}
	case znode.Deleted:
		parent, name := znode.Split(event.Path)
		delete(s.newChildren[parent], name)
		delete(s.newChildren, event.Path)
	default:
	}
}
