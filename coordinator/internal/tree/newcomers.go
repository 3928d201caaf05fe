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
	names, tracked := s.newcomers[path]
	if !tracked {
		names = n.children
	}
	if delete(s.newcomers, path); len(n.children) >= largeParent {
		s.newcomers[path] = map[string]struct{}{}
	}
	return slices.Collect(maps.Keys(names)), nil
}

// noteNewcomer needs the tree's mu.
func (s *Session) noteNewcomer(event znode.Event) {
	if len(s.newcomers) == 0 {
		return
	}
	switch event.Type {
	case znode.Created:
		if parent, name := znode.Split(event.Path); s.newcomers[parent] != nil {
			s.newcomers[parent][name] = struct{}{}
		}
	case znode.Deleted:
		parent, name := znode.Split(event.Path)
		delete(s.newcomers[parent], name)
		delete(s.newcomers, event.Path)
	default:
	}
}
