package tree

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// A history takes milliseconds, so fewer run unless RAPID_CHECKS asks for more.
func init() { _ = flag.Set("rapid.checks", cmp.Or(os.Getenv("RAPID_CHECKS"), "30")) }

// client is a session of the tree or of a real ZooKeeper. Both are checked against one model.
type client interface {
	ID() int64
	Transact(ctx context.Context, ops []znode.Op) ([]znode.Op, error)
	Get(ctx context.Context, path string, watch bool) ([]byte, znode.Stat, error)
	Children(ctx context.Context, path string, watch bool) ([]string, error)
	// Observe sets a data watch, even on a missing node.
	Observe(ctx context.Context, path string, children bool) (Observation, error)
	Events() ([]znode.Event, error)
	Close(ctx context.Context) error
}

// modelNode has the model's own numbers for zxids, where 0 is unknown.
type modelNode struct {
	data string
	stat znode.Stat
	// numbered is above the number of every sequential child so far.
	numbered int
	// hadEphemeral says that Cversion and Pzxid count changes that a restart may forget.
	hadEphemeral bool
}

type modelSession struct {
	client
	// watches holds a DataChanged or a ChildrenChanged for each watch.
	watches map[znode.Event]bool
	due     []znode.Event
}

// model is a map from path to node, which covers what lies below root.
type model struct {
	root     string
	connect  func(*rapid.T) client
	nodes    map[string]modelNode
	sessions [3]*modelSession
	zxid     int64
	// real maps the model's zxids to those seen. creations must stay there across a restart.
	real      map[int64]int64
	creations map[int64]bool
}

func newModel(t *rapid.T, root string, connect func(*rapid.T) client) *model {
	m := &model{root: root, connect: connect, zxid: 1, real: map[int64]int64{}, creations: map[int64]bool{}}
	m.nodes = map[string]modelNode{root: {stat: znode.Stat{Czxid: 1, Mzxid: 1, Pzxid: 1}}}
	for i := range m.sessions {
		m.join(t, i)
	}
	_, err := m.sessions[0].Transact(t.Context(), []znode.Op{create(root, "")})
	require.NoError(t, err)
	return m
}

func (m *model) join(t *rapid.T, i int) {
	m.sessions[i] = &modelSession{client: m.connect(t), watches: map[znode.Event]bool{}}
}

func childrenIn(nodes map[string]modelNode, parent string) (names []string) {
	for p := range nodes {
		if path.Dir(p) == parent {
			names = append(names, path.Base(p))
		}
	}
	return names
}

func isSequential(op znode.Op) bool {
	return op.Kind == znode.CreateSequential || op.Kind == znode.CreateEphemeralSequential
}

// step applies one operation, whose path is final, to nodes.
func step(nodes map[string]modelNode, op znode.Op, owner, zxid int64) ([]znode.Event, error) {
	n, exists := nodes[op.Path]
	parent, hasParent := nodes[path.Dir(op.Path)]
	creates := op.Kind != znode.Set && op.Kind != znode.Delete && op.Kind != znode.Check
	event := znode.Event{Path: op.Path}
	switch {
	case creates && exists:
		return nil, znode.ErrNodeExists
	case creates && !hasParent, !creates && !exists:
		return nil, znode.ErrNoNode
	case creates && parent.stat.EphemeralOwner != 0:
		return nil, znode.ErrEphemeralParent
	case creates:
		n = modelNode{data: string(op.Data), stat: znode.Stat{Czxid: zxid, Mzxid: zxid, Pzxid: zxid}}
		if op.Kind == znode.CreateEphemeral || op.Kind == znode.CreateEphemeralSequential {
			n.stat.EphemeralOwner, parent.hadEphemeral = owner, true
		}
		nodes[op.Path], event.Type = n, znode.Created
	case op.Version != znode.AnyVersion && op.Version != n.stat.Version:
		return nil, znode.ErrBadVersion
	case op.Kind == znode.Check:
		return nil, nil
	case op.Kind == znode.Set:
		n.data, n.stat.Mzxid, n.stat.Version = string(op.Data), zxid, n.stat.Version+1
		nodes[op.Path] = n
		return []znode.Event{{Type: znode.DataChanged, Path: op.Path}}, nil
	case len(childrenIn(nodes, op.Path)) > 0:
		return nil, znode.ErrNotEmpty
	default:
		delete(nodes, op.Path)
		event.Type = znode.Deleted
	}
	parent.stat.Pzxid, parent.stat.Cversion = zxid, parent.stat.Cversion+1
	nodes[path.Dir(op.Path)] = parent
	return []znode.Event{event, {Type: znode.ChildrenChanged, Path: path.Dir(op.Path)}}, nil
}

func (m *model) fire(events []znode.Event) {
	for _, e := range events {
		data, children := znode.Event{Type: znode.DataChanged, Path: e.Path}, znode.Event{Type: znode.ChildrenChanged, Path: e.Path}
		spent := map[znode.EventType][]znode.Event{
			znode.Created: {data}, znode.DataChanged: {data}, znode.ChildrenChanged: {children}, znode.Deleted: {data, children},
		}[e.Type]
		for _, s := range m.sessions {
			before := len(s.watches)
			for _, watch := range spent {
				delete(s.watches, watch)
			}
			if len(s.watches) < before {
				s.due = append(s.due, e)
			}
		}
	}
}

// drawPath gives a node below the root that exists, or with fresh most likely one that could.
func (m *model) drawPath(t *rapid.T, nodes map[string]modelNode, fresh bool) string {
	p := rapid.SampledFrom(slices.Sorted(maps.Keys(nodes))).Draw(t, "node")
	if fresh || p == m.root || rapid.IntRange(0, 9).Draw(t, "missing") == 9 {
		p += rapid.SampledFrom([]string{"/a", "/b", "/c", "/a/b"}).Draw(t, "child")
	}
	return p
}

func (m *model) drawOps(t *rapid.T) []znode.Op {
	ops, draft := make([]znode.Op, rapid.IntRange(1, 4).Draw(t, "ops")), maps.Clone(m.nodes)
	for i := range ops {
		op := &ops[i]
		op.Kind = rapid.SampledFrom([]znode.Kind{
			znode.Create, znode.Set, znode.CreateEphemeral, znode.Delete, znode.Check, znode.CreateSequential, znode.CreateEphemeralSequential,
		}).Draw(t, "kind")
		op.Path = m.drawPath(t, draft, op.Kind == znode.Create || op.Kind >= znode.CreateEphemeral)
		op.Data = []byte(strings.Repeat("x", rapid.IntRange(0, 99).Draw(t, "size")))
		version := draft[op.Path].stat.Version
		op.Version = rapid.SampledFrom([]int32{version, znode.AnyVersion, version, version + 1}).Draw(t, "version")
		if !isSequential(*op) {
			_, _ = step(draft, *op, 1, 1) // so that later ones build on it
		}
	}
	return ops
}

func (m *model) transact(t *rapid.T) {
	s, ops := m.sessions[rapid.IntRange(0, 2).Draw(t, "session")], m.drawOps(t)
	applied, err := s.Transact(t.Context(), ops)
	m.zxid++
	draft := maps.Clone(m.nodes)
	var events []znode.Event
	for i, op := range ops {
		// A sequential node's number has only to rise. ZooKeeper counts creations, and the tree deletions too.
		parent, number := path.Dir(op.Path), 0
		if isSequential(op) && err != nil {
			op.Path += fmt.Sprint("unnamed", i)
		} else if isSequential(op) {
			require.Regexp(t, "^"+op.Path+`\d{10}$`, applied[i].Path)
			number, _ = strconv.Atoi(applied[i].Path[len(op.Path):])
			require.GreaterOrEqual(t, number, draft[parent].numbered)
			op.Path, number = applied[i].Path, number+1
		}
		caused, refusal := step(draft, op, s.ID(), m.zxid)
		if refusal != nil {
			require.ErrorIs(t, err, refusal)
			refused, _ := errors.AsType[*znode.OpError](err)
			require.Equal(t, i, refused.Index)
			return
		}
		n := draft[parent]
		n.numbered = max(n.numbered, number)
		draft[parent], events = n, append(events, caused...)
	}
	require.NoError(t, err)
	m.nodes = draft
	m.fire(events)
}

func (m *model) watch(t *rapid.T) {
	s := m.sessions[rapid.IntRange(0, 2).Draw(t, "session")]
	watch := znode.Event{Type: znode.DataChanged, Path: m.root}
	if rapid.IntRange(0, 4).Draw(t, "root") < 4 {
		watch.Path = m.drawPath(t, m.nodes, false)
	}
	_, exists := m.nodes[watch.Path]
	set := exists
	var err error
	switch rapid.SampledFrom([]string{"children", "data", "existence"}).Draw(t, "of") {
	case "children":
		watch.Type = znode.ChildrenChanged
		_, err = s.Children(t.Context(), watch.Path, true)
	case "data":
		_, _, err = s.Get(t.Context(), watch.Path, true)
	default:
		set = true
		_, err = s.Observe(t.Context(), watch.Path, false)
	}
	if exists {
		require.NoError(t, err)
	} else {
		require.ErrorIs(t, err, znode.ErrNoNode)
	}
	if set {
		s.watches[watch] = true
	}
}

func (m *model) endSession(t *rapid.T) {
	i := rapid.IntRange(0, 2).Draw(t, "session")
	id := m.sessions[i].ID()
	require.NoError(t, m.sessions[i].Close(t.Context()))
	m.join(t, i)
	m.zxid++
	for p, n := range m.nodes {
		if n.stat.EphemeralOwner == id {
			events, err := step(m.nodes, remove(p), id, m.zxid)
			require.NoError(t, err)
			m.fire(events)
		}
	}
}

// translate requires that one transaction has one zxid, and a later one a higher.
func (m *model) translate(t *rapid.T, ours, seen int64) int64 {
	if _, known := m.real[ours]; !known && ours != 0 {
		for other, theirs := range m.real {
			require.True(t, seen != theirs && seen < theirs == (ours < other), "transactions %d and %d have zxids %d and %d", ours, other, seen, theirs)
		}
		m.real[ours] = seen
	}
	if ours == 0 {
		return seen
	}
	return m.real[ours]
}

func (m *model) check(t *rapid.T) {
	for _, s := range m.sessions {
		events, err := s.Events()
		require.NoError(t, err)
		require.ElementsMatch(t, s.due, events)
		s.due = nil
	}
	for _, p := range slices.Sorted(maps.Keys(m.nodes)) {
		data, got, err := m.sessions[0].Get(t.Context(), p, false)
		require.NoError(t, err)
		names, err := m.sessions[0].Children(t.Context(), p, false)
		require.NoError(t, err)
		n := m.nodes[p]
		require.Equal(t, n.data, string(data))
		require.ElementsMatch(t, childrenIn(m.nodes, p), names)
		want := n.stat
		m.creations[want.Czxid] = true
		want.Czxid, want.Mzxid, want.Pzxid = m.translate(t, want.Czxid, got.Czxid), m.translate(t, want.Mzxid, got.Mzxid), m.translate(t, want.Pzxid, got.Pzxid)
		want.Ctime, want.Mtime, want.DataLength, want.NumChildren = got.Ctime, got.Mtime, int32(len(data)), int32(len(names))
		require.Equal(t, want, got, p)
	}
}

// restarted forgets the sessions, and what their ephemeral nodes did to the parents' stat.
func (m *model) restarted(t *rapid.T) {
	for i := range m.sessions {
		m.join(t, i)
	}
	maps.DeleteFunc(m.nodes, func(_ string, n modelNode) bool { return n.stat.EphemeralOwner != 0 })
	lasting := maps.Clone(m.creations)
	for p, n := range m.nodes {
		if n.hadEphemeral {
			_, stat, err := m.sessions[0].Get(t.Context(), p, false)
			require.NoError(t, err)
			n.stat.Cversion, n.stat.Pzxid = stat.Cversion, 0
		}
		m.nodes[p], lasting[n.stat.Mzxid], lasting[n.stat.Pzxid] = n, true, true
	}
	maps.DeleteFunc(m.real, func(ours, _ int64) bool { return !lasting[ours] })
}

func (m *model) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"": m.check, "transact": m.transact, "change": m.transact, "change again": m.transact,
		"watch": m.watch, "add a watch": m.watch, "end a session": m.endSession,
	}
}

// snapshotAwaiter waits out a snapshot under way, which holds back the deletion of a closed session's nodes.
type snapshotAwaiter struct{ *Session }

func (s snapshotAwaiter) Close(ctx context.Context) error {
	err := s.Session.Close(ctx)
	s.tree.writer <- struct{}{}
	<-s.tree.writer
	return err
}

func TestTheTreeBehavesAsAMapOfPaths(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tree *Tree
		disk := simdisk.New(rapid.Uint64().Draw(t, "disk"))
		cfg := Config{Dir: dir, SnapshotBytes: rapid.SampledFrom([]int{frequentSnapshots, 1, 1 << 20}).Draw(t, "snapshot bytes")}
		start := func() {
			cfg.FS = disk
			opened, err := Open(t.Context(), cfg)
			require.NoError(t, err)
			tree = opened
		}
		stop := func() { _ = tree.Close(context.Background()) } // the disk may be dead
		start()
		defer stop()
		m := newModel(t, "/model", func(t *rapid.T) client {
			s, err := tree.Connect(t.Context())
			require.NoError(t, err)
			return snapshotAwaiter{s.(*Session)}
		})
		actions := m.actions()
		actions["power cut"] = func(t *rapid.T) {
			disk = disk.PowerOff()
			stop()
			start()
			m.restarted(t)
		}
		t.Repeat(actions)
	})
}
