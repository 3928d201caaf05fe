package watcher

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// view follows every key and member for the controller. Each node that it has
// seen carries a data watch and a child watch, or has an event waiting.
type view struct {
	conn znode.Session
	seen map[string]seenNode
	// entries and members are the changes that takeChanges has yet to return.
	entries map[string]coordinator.Entry
	members []coordinator.Member
}

// seenNode is a node as it was last read: the zxids of its creation and last write.
type seenNode struct {
	created, written int64
	isKey            bool
}

func loadView(ctx context.Context, conn znode.Session) (*view, error) {
	v := &view{conn: conn, seen: map[string]seenNode{}, entries: map[string]coordinator.Entry{}}
	if err := v.readMembers(ctx); err != nil {
		return nil, err
	}
	return v, v.follow(ctx, nil, []string{znode.Root})
}

func (v *view) takeChanges() (entries []coordinator.Entry, members []coordinator.Member) {
	entries = slices.SortedFunc(maps.Values(v.entries), func(a, b coordinator.Entry) int { return cmp.Compare(a.Key, b.Key) })
	members = v.members
	v.entries, v.members = map[string]coordinator.Entry{}, nil
	return entries, members
}

// handle reads again what the events name. Their order does not matter.
func (v *view) handle(ctx context.Context, events []znode.Event) error {
	var nodes, parents []string
	for _, event := range events {
		switch {
		case event.Path == znode.MembersPath:
			if err := v.readMembers(ctx); err != nil {
				return err
			}
		case znode.Reserved(event.Path):
		case event.Type == znode.ChildrenChanged:
			parents = append(parents, event.Path)
		default:
			nodes = append(nodes, event.Path)
		}
	}
	unseen, err := v.readChildren(ctx, parents, v.newChildren)
	if err != nil {
		return err
	}
	return v.follow(ctx, append(nodes, unseen...), nil)
}

func (v *view) allChildren(ctx context.Context, parent string) ([]string, error) {
	return v.conn.Children(ctx, parent, true)
}

// newChildren is for a parent that was listed before. It keeps the cost of a new
// topic from growing with their number, except on ZooKeeper, which has no such call.
func (v *view) newChildren(ctx context.Context, parent string) ([]string, error) {
	if conn, ok := v.conn.(znode.Incremental); ok {
		return conn.NewChildren(ctx, parent)
	}
	return v.allChildren(ctx, parent)
}

// follow reads nodes and the children of parents, and then all that is new below them.
func (v *view) follow(ctx context.Context, nodes, parents []string) error {
	for len(nodes)+len(parents) > 0 {
		created, err := v.readNodes(ctx, nodes)
		if err != nil {
			return err
		}
		if nodes, err = v.readChildren(ctx, append(parents, created...), v.allChildren); err != nil {
			return err
		}
		parents = nil
	}
	return nil
}

// readChildren finds new nodes. One that has gone says so through its own watch.
func (v *view) readChildren(ctx context.Context, parents []string, list func(context.Context, string) ([]string, error)) (unseen []string, err error) {
	slices.Sort(parents)
	parents = slices.Compact(parents)
	lists, err := readAll(v.conn, parents, func(parent string) ([]string, error) {
		names, err := list(ctx, parent)
		return names, unlessMissing(err)
	})
	for i, names := range lists {
		for _, name := range names {
			path := znode.Join(parents[i], name)
			if _, ok := v.seen[path]; !ok && !znode.Reserved(path) {
				unseen = append(unseen, path)
			}
		}
	}
	return unseen, err
}

// readNodes returns those that were created since they were last seen.
func (v *view) readNodes(ctx context.Context, paths []string) (created []string, err error) {
	// Of two reads of one node, the earlier might be taken for the later.
	slices.Sort(paths)
	paths = slices.Compact(paths)
	nodes, err := readAll(v.conn, paths, func(path string) (keyNode, error) { return readKey(ctx, v.conn, path, true) })
	for i, n := range nodes {
		path := paths[i]
		before, now := v.seen[path], seenNode{created: n.stat.Czxid, written: n.stat.Mzxid, isKey: len(n.data) > 0}
		if now != before && (now.isKey || before.isKey) {
			v.entries[path] = coordinator.Entry{Key: path, Value: n.data, Version: n.version()}
		}
		if !n.exists {
			delete(v.seen, path)
		} else if v.seen[path] = now; now.created != before.created {
			created = append(created, path)
		}
	}
	return created, err
}

// readMembers reads all registrations, since one may have been replaced under the same name.
func (v *view) readMembers(ctx context.Context) (err error) {
	v.members, err = ReadMembers(ctx, v.conn, true)
	return err
}

// ReadMembers lists the registrations by id. What no broker wrote there is passed over.
func ReadMembers(ctx context.Context, conn znode.Session, watch bool) ([]coordinator.Member, error) {
	names, err := conn.Children(ctx, znode.MembersPath, watch)
	if err != nil {
		return nil, err
	}
	members := make([]coordinator.Member, 0, len(names))
	for _, name := range names {
		data, stat, err := conn.Get(ctx, znode.Join(znode.MembersPath, name), false)
		if errors.Is(err, znode.ErrNoNode) {
			continue
		} else if err != nil {
			return nil, err
		}
		id, badName := strconv.ParseUint(name, 10, 31)
		if m, badData := decodeMember(data); badName == nil && badData == nil && stat.EphemeralOwner != 0 {
			m.ID, m.Epoch = int32(id), stat.Czxid
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b coordinator.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members, nil
}
