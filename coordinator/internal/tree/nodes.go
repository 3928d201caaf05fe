package tree

import (
	"encoding/binary"
	"fmt"

	"github.com/rillog/rillog/coordinator/internal/znode"
)

// raiseCversion is logged with each sequential node, and holds the Cversion that
// it left on its parent. Ephemeral children count but are not stored, so without
// it a number could be given out again after a restart.
const raiseCversion znode.Kind = 64

type node struct {
	data []byte
	// stat leaves DataLength and NumChildren to be derived.
	stat     znode.Stat
	children map[string]struct{}
}

func (n *node) fullStat() znode.Stat {
	stat := n.stat
	stat.DataLength, stat.NumChildren = int32(len(n.data)), int32(len(n.children))
	return stat
}

// nodes is the tree as a plain state machine, the same for live writes and replay.
type nodes struct {
	byPath map[string]*node
	// zxid is that of the last transaction.
	zxid int64
}

// txn is a transaction that has been given its place in the order.
type txn struct {
	zxid, time int64
	// owner is the session that asked. It is not stored.
	owner int64
	ops   []znode.Op
}

func newNodes() *nodes {
	return &nodes{byPath: map[string]*node{znode.Root: {}}}
}

// nodeSummary is as much of a node as decides whether an operation is legal.
type nodeSummary struct {
	exists, ephemeral bool
	version, cversion int32
	children          int
}

// check changes no node. If ops can be applied it returns those that must be
// stored, which are the writes to nodes that are not ephemeral. It turns each
// sequential operation into the plain one that it stands for.
func (ns *nodes) check(ops []znode.Op) ([]znode.Op, error) {
	draft := map[string]*nodeSummary{}
	summary := func(path string) *nodeSummary {
		if draft[path] == nil {
			draft[path] = &nodeSummary{}
			if n := ns.byPath[path]; n != nil {
				*draft[path] = nodeSummary{true, n.stat.EphemeralOwner != 0, n.stat.Version, n.stat.Cversion, len(n.children)}
			}
		}
		return draft[path]
	}
	var stored []znode.Op
	for i, op := range ops {
		if op.Kind == raiseCversion && summary(op.Path).exists && len(op.Data) == 4 {
			continue
		}
		sequential := op.Kind == znode.CreateSequential || op.Kind == znode.CreateEphemeralSequential
		if sequential {
			if err := znode.CheckPath(op.Path + "0"); err != nil {
				return nil, err
			}
			parent, _ := znode.Split(op.Path)
			op = numbered(op, summary(parent).cversion)
			ops[i] = op
		}
		if err := znode.CheckPath(op.Path); err != nil {
			return nil, err
		}
		parent, _ := znode.Split(op.Path)
		target := summary(op.Path)
		if err := target.apply(op, summary(parent)); err != nil {
			return nil, &znode.OpError{Index: i, Path: op.Path, Err: err}
		}
		if op.Kind != znode.Check && !target.ephemeral {
			stored = append(stored, op)
		}
		if sequential {
			stored = append(stored, znode.Op{Kind: raiseCversion, Path: parent, Data: binary.BigEndian.AppendUint32(nil, uint32(summary(parent).cversion))})
		}
	}
	return stored, nil
}

func numbered(op znode.Op, number int32) znode.Op {
	kind := znode.Create
	if op.Kind == znode.CreateEphemeralSequential {
		kind = znode.CreateEphemeral
	}
	return znode.Op{Kind: kind, Path: fmt.Sprintf("%s%010d", op.Path, number), Data: op.Data}
}

// apply checks op against the node and its parent, and updates both summaries.
func (o *nodeSummary) apply(op znode.Op, parent *nodeSummary) error {
	if op.Kind == znode.Create || op.Kind == znode.CreateEphemeral {
		switch {
		case o.exists:
			return znode.ErrNodeExists
		case !parent.exists:
			return znode.ErrNoNode
		case parent.ephemeral:
			return znode.ErrEphemeralParent
		}
		*o = nodeSummary{exists: true, ephemeral: op.Kind == znode.CreateEphemeral}
		parent.children++
		parent.cversion++
		return nil
	}
	if !o.exists {
		return znode.ErrNoNode
	}
	if op.Version != znode.AnyVersion && op.Version != o.version {
		return znode.ErrBadVersion
	}
	switch op.Kind {
	case znode.Set:
		o.version++
	case znode.Delete:
		if o.children > 0 {
			return znode.ErrNotEmpty
		}
		o.exists = false
		parent.children--
		parent.cversion++
	case znode.Check:
	default:
		return fmt.Errorf("unknown operation %d", op.Kind)
	}
	return nil
}

// apply carries out a transaction that has passed check, and reports each change.
func (ns *nodes) apply(t txn, report func(znode.Event)) {
	ns.zxid = t.zxid
	for _, op := range t.ops {
		parentPath, name := znode.Split(op.Path)
		parent := ns.byPath[parentPath]
		switch op.Kind {
		case znode.Check:
			continue
		case raiseCversion:
			ns.byPath[op.Path].stat.Cversion = int32(binary.BigEndian.Uint32(op.Data))
			continue
		case znode.Set:
			n := ns.byPath[op.Path]
			n.data, n.stat.Mzxid, n.stat.Mtime = op.Data, t.zxid, t.time
			n.stat.Version++
			report(znode.Event{Type: znode.DataChanged, Path: op.Path})
			continue
		case znode.Delete:
			delete(ns.byPath, op.Path)
			delete(parent.children, name)
			report(znode.Event{Type: znode.Deleted, Path: op.Path})
		case znode.Create, znode.CreateEphemeral:
			n := &node{data: op.Data, stat: znode.Stat{Czxid: t.zxid, Mzxid: t.zxid, Pzxid: t.zxid, Ctime: t.time, Mtime: t.time}}
			if op.Kind == znode.CreateEphemeral {
				n.stat.EphemeralOwner = t.owner
			}
			ns.link(op.Path, n)
			report(znode.Event{Type: znode.Created, Path: op.Path})
		}
		parent.stat.Pzxid = t.zxid
		parent.stat.Cversion++
		report(znode.Event{Type: znode.ChildrenChanged, Path: parentPath})
	}
}

// link puts n below its parent, which must exist.
func (ns *nodes) link(path string, n *node) {
	parentPath, name := znode.Split(path)
	parent := ns.byPath[parentPath]
	if parent.children == nil {
		parent.children = map[string]struct{}{}
	}
	parent.children[name] = struct{}{}
	ns.byPath[path] = n
}
