package watcher

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// keyNode is a znode read as a key. A node without data is no key: it is only
// there to hold its children. The exception is a request under deletionsPath.
type keyNode struct {
	exists bool
	data   []byte
	stat   znode.Stat
	// origin is the content of the child znode.OriginName, or 0 without one.
	origin int32
}

func readKey(ctx context.Context, conn znode.Session, path string, watch bool) (keyNode, error) {
	data, stat, err := conn.Get(ctx, path, watch)
	if err != nil {
		return keyNode{}, unlessMissing(err)
	}
	n := keyNode{exists: true, data: data, stat: stat}
	// One that was written or has had children is left over from a key or a parent.
	if parent, _ := znode.Split(path); parent == deletionsPath && len(data) == 0 && stat.Version == 0 && stat.Cversion == 0 {
		n.data = []byte("{}")
	}
	if stat.Version == 0 || stat.NumChildren == 0 {
		return n, nil
	}
	path = znode.Join(path, znode.OriginName)
	if data, _, err = conn.Get(ctx, path, false); err != nil {
		return n, unlessMissing(err)
	}
	n.origin, err = decodeNumber(path, data)
	return n, err
}

func unlessMissing(err error) error {
	if errors.Is(err, znode.ErrNoNode) {
		return nil
	}
	return err
}

// version is that of coordinator.Entry.
func (n *keyNode) version() int64 {
	if len(n.data) == 0 {
		return 0
	}
	return int64(uint32(n.stat.Version-n.origin)) + 1 // a znode's version wraps around
}

// plan turns changes of keys into operations on znodes. Each operation names the
// version that was read, so the transaction fails if the tree has moved since.
type plan struct {
	conn znode.Session
	ops  []znode.Op
	// nodes holds what was read, as it will be after ops.
	nodes map[string]*keyNode
}

func newPlan(conn znode.Session) *plan {
	return &plan{conn: conn, nodes: map[string]*keyNode{}}
}

// node returns the planned state of a node, which it reads the first time.
func (p *plan) node(ctx context.Context, path string) (*keyNode, error) {
	if p.nodes[path] == nil {
		n, err := readKey(ctx, p.conn, path, false)
		if err != nil {
			return nil, err
		}
		p.nodes[path] = &n
	}
	return p.nodes[path], nil
}

// planFor reads the keys together, and then the parents of those that are
// missing or to be deleted.
func planFor(ctx context.Context, conn znode.Session, changes []coordinator.Change) (*plan, error) {
	p := newPlan(conn)
	var paths []string
	deleted := map[string]bool{}
	for _, c := range changes {
		paths, deleted[c.Key] = append(paths, c.Key), len(c.Value) == 0
	}
	for len(paths) > 0 {
		nodes, err := readAll(p.conn, paths, func(path string) (keyNode, error) { return readKey(ctx, p.conn, path, false) })
		if err != nil {
			return nil, err
		}
		var parents []string
		for i, path := range paths {
			if p.nodes[path] = &nodes[i]; !nodes[i].exists || deleted[path] {
				parent, _ := znode.Split(path)
				parents = append(parents, parent)
			}
		}
		slices.Sort(parents)
		paths = slices.DeleteFunc(slices.Compact(parents), func(path string) bool { return p.nodes[path] != nil })
	}
	return p, nil
}

// change plans changes that are sorted by key.
func (p *plan) change(ctx context.Context, changes []coordinator.Change) error {
	for _, c := range changes {
		n, err := p.node(ctx, c.Key)
		if err != nil {
			return err
		}
		if c.Version != coordinator.AnyVersion && c.Version != n.version() {
			return fmt.Errorf("%w: %s has version %d, not %d", coordinator.ErrConflict, c.Key, n.version(), c.Version)
		}
		switch {
		case len(c.Value) > 0 && !n.exists:
			err = p.create(ctx, c.Key, c.Value)
		case len(c.Value) > 0:
			p.write(c.Key, c.Value)
		case len(n.data) > 0:
			p.set(c.Key, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// createParents plans the missing parents of the keys that are written.
func (p *plan) createParents(ctx context.Context, changes []coordinator.Change) error {
	for _, c := range changes {
		if parent, _ := znode.Split(c.Key); len(c.Value) > 0 {
			if err := p.ensure(ctx, parent); err != nil {
				return err
			}
		}
	}
	return nil
}

// pruneEmpty plans the removal of the nodes that changes have left empty. It comes
// after all of them, since a later change may have needed the node.
func (p *plan) pruneEmpty(ctx context.Context, changes []coordinator.Change) error {
	for _, c := range changes {
		if err := p.prune(ctx, c.Key); err != nil {
			return err
		}
	}
	return nil
}

// ensure creates a node if it is missing.
func (p *plan) ensure(ctx context.Context, path string) error {
	if n, err := p.node(ctx, path); err != nil || n.exists {
		return err
	}
	return p.create(ctx, path, nil)
}

func (p *plan) create(ctx context.Context, path string, data []byte) error {
	parent, _ := znode.Split(path)
	if err := p.ensure(ctx, parent); err != nil {
		return err
	}
	p.ops = append(p.ops, znode.Op{Kind: znode.Create, Path: path, Data: data})
	p.nodes[path] = &keyNode{exists: true, data: data}
	p.nodes[parent].stat.NumChildren++
	return nil
}

// write gives a value to a node that exists.
func (p *plan) write(path string, value []byte) {
	n := p.nodes[path]
	wasKey := len(n.data) > 0
	p.set(path, value)
	if wasKey {
		return
	}
	mark := znode.Op{Kind: znode.Set, Path: znode.Join(path, znode.OriginName), Data: encodeNumber(n.stat.Version), Version: znode.AnyVersion}
	if n.origin == 0 {
		mark.Kind = znode.Create
		n.stat.NumChildren++
	}
	n.origin = n.stat.Version
	p.ops = append(p.ops, mark)
}

func (p *plan) set(path string, data []byte) {
	n := p.nodes[path]
	p.ops = append(p.ops, znode.Op{Kind: znode.Set, Path: path, Data: data, Version: n.stat.Version})
	n.data = data
	n.stat.Version++
}

// prune deletes the node at path, and then each parent, while it holds nothing.
func (p *plan) prune(ctx context.Context, path string) error {
	for path != znode.Root {
		n := p.nodes[path]
		children := n.stat.NumChildren
		if n.origin != 0 {
			children--
		}
		if !n.exists || len(n.data) > 0 || children > 0 {
			break
		}
		if n.origin != 0 {
			p.ops = append(p.ops, znode.Op{Kind: znode.Delete, Path: znode.Join(path, znode.OriginName), Version: znode.AnyVersion})
		}
		p.ops = append(p.ops, znode.Op{Kind: znode.Delete, Path: path, Version: n.stat.Version})
		*n = keyNode{}
		path, _ = znode.Split(path)
		parent, err := p.node(ctx, path)
		if err != nil {
			return err
		}
		parent.stat.NumChildren--
	}
	return nil
}
