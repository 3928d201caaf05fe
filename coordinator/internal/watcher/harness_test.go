package watcher

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/tree"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// cluster is one tree, with a session of its own for direct reads and writes.
type cluster struct {
	*Coordinator
	t        *testing.T
	disk     *simdisk.Disk
	tree     *tree.Tree
	operator znode.Session
}

func inCluster(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, disk: simdisk.New(1)}
		var err error
		c.tree, err = tree.Open(t.Context(), tree.Config{Dir: "/meta", FS: c.disk})
		require.NoError(t, err)
		defer func() { _ = c.tree.Close(t.Context()) }() // some tests break the disk
		c.Coordinator = New(c.tree, func() int64 { return 1234 })
		c.operator, err = c.tree.Connect(t.Context())
		require.NoError(t, err)
		test(t, c)
	})
}

func (c *cluster) read(path string) string {
	c.t.Helper()
	data, _, err := c.operator.Get(c.t.Context(), path, false)
	require.NoError(c.t, err)
	return string(data)
}

func (c *cluster) writeDirectly(ops ...znode.Op) {
	c.t.Helper()
	require.NoError(c.t, c.operator.Multi(c.t.Context(), ops))
}

// broker is a member, and what its updates have told it.
type broker struct {
	*session
	t       *testing.T
	leading coordinator.Term
	keys    map[string]coordinator.Entry
	members []coordinator.Member
}

func member(id int32) coordinator.Member {
	return coordinator.Member{ID: id, Directory: fmt.Sprint("dir-", id)}
}

func (c *cluster) join(m coordinator.Member) *broker {
	c.t.Helper()
	s, err := c.Join(c.t.Context(), m)
	require.NoError(c.t, err)
	b := &broker{session: s.(*session), t: c.t}
	b.catchUp()
	return b
}

// drain applies updates until there are no more, or the session ends.
func (b *broker) drain() (updates []coordinator.Update, end error) {
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Second)
	defer cancel()
	for u, err := range b.Updates(ctx) {
		if end = err; err == nil {
			b.apply(u)
			updates = append(updates, u)
		}
	}
	return updates, end
}

func (b *broker) catchUp() []coordinator.Update {
	b.t.Helper()
	updates, end := b.drain()
	require.ErrorIs(b.t, end, context.DeadlineExceeded)
	return updates
}

func (b *broker) apply(u coordinator.Update) {
	if u.Deposed {
		b.leading = nil
	}
	if u.Reset {
		b.keys, b.members = map[string]coordinator.Entry{}, nil
	}
	for _, e := range u.Entries {
		if b.keys[e.Key] = e; e.Version == 0 {
			delete(b.keys, e.Key)
		}
	}
	if u.Members != nil {
		b.members = u.Members
	}
	if u.Elected != nil {
		b.leading = u.Elected
	}
}

func (b *broker) commit(changes ...coordinator.Change) error {
	return b.leading.Commit(b.t.Context(), changes)
}

func change(key, value string, version int64) coordinator.Change {
	return coordinator.Change{Key: key, Value: []byte(value), Version: version}
}

func entry(key, value string, version int64) coordinator.Entry {
	return coordinator.Entry{Key: key, Value: []byte(value), Version: version}
}
