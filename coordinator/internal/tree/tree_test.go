package tree

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

const (
	dir          = "/meta"
	snapshotPath = dir + "/" + snapshotName
	// frequentSnapshots makes a snapshot due every few writes.
	frequentSnapshots = 300
)

func tryOpen(t *testing.T, disk *simdisk.Disk) (*Tree, error) {
	ctx := t.Context()
	tree, err := Open(ctx, Config{Dir: dir, SnapshotBytes: frequentSnapshots, FS: disk, Clock: func() time.Time { return time.UnixMilli(1234) }})
	if err == nil {
		t.Cleanup(func() { _ = tree.Close(context.WithoutCancel(ctx)) }) // the disk may be dead
	}
	return tree, err
}

func open(t *testing.T, disk *simdisk.Disk) (*Tree, znode.Session) {
	t.Helper()
	tree, err := tryOpen(t, disk)
	require.NoError(t, err)
	return tree, connect(t, tree)
}

func connect(t *testing.T, tree *Tree) znode.Session {
	t.Helper()
	s, err := tree.Connect(t.Context())
	require.NoError(t, err)
	return s
}

func create(path, data string) znode.Op {
	return znode.Op{Kind: znode.Create, Path: path, Data: []byte(data)}
}

func ephemeral(path string) znode.Op { return znode.Op{Kind: znode.CreateEphemeral, Path: path} }

func set(path, data string) znode.Op {
	return znode.Op{Kind: znode.Set, Path: path, Data: []byte(data), Version: znode.AnyVersion}
}

func remove(path string) znode.Op {
	return znode.Op{Kind: znode.Delete, Path: path, Version: znode.AnyVersion}
}

func do(t *testing.T, s znode.Session, ops ...znode.Op) {
	t.Helper()
	require.NoError(t, s.Multi(t.Context(), ops))
}

func get(t *testing.T, s znode.Session, path string) (string, znode.Stat) {
	t.Helper()
	data, stat, err := s.Get(t.Context(), path, true)
	require.NoError(t, err)
	return string(data), stat
}

func children(t *testing.T, s znode.Session, path string) []string {
	t.Helper()
	names, err := s.Children(t.Context(), path, true)
	require.NoError(t, err)
	return names
}

func events(t *testing.T, s znode.Session) []znode.Event {
	t.Helper()
	got, err := s.Events()
	require.NoError(t, err)
	return got
}

// stallSyncs holds every sync until the returned function is called.
func stallSyncs(disk *simdisk.Disk) (release func()) {
	released := make(chan struct{})
	disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Sync {
			<-released
		}
		return nil
	})
	return func() { close(released) }
}

func TestStatFollowsWritesAndSurvivesRestart(t *testing.T) {
	disk := simdisk.New(1)
	tree, s := open(t, disk)
	do(t, s, create("/a", "1"))
	do(t, s, set("/a", "22"))
	do(t, s, create("/a/b", ""), create("/a/c", ""), remove("/a/b"))
	want := znode.Stat{Czxid: 1, Mzxid: 2, Pzxid: 3, Ctime: 1234, Mtime: 1234, Version: 1, Cversion: 3, DataLength: 2, NumChildren: 1}
	// The first restart replays the log, and the second loads a snapshot.
	for _, filler := range []string{"/small", "/" + strings.Repeat("x", frequentSnapshots), "/last"} {
		data, stat := get(t, s, "/a")
		assert.Equal(t, "22", data)
		assert.Equal(t, want, stat)
		do(t, s, create(filler, ""))
		require.NoError(t, tree.Close(t.Context()))
		tree, s = open(t, disk)
	}
	assert.Contains(t, disk.Files(), snapshotPath)
}

func TestRefusedTransactionChangesNothing(t *testing.T) {
	_, s := open(t, simdisk.New(1))
	do(t, s, create("/a", ""), create("/a/b", ""), ephemeral("/e"))
	for _, c := range []struct {
		op   znode.Op
		want error
	}{
		{create("/a", ""), znode.ErrNodeExists},
		{create("/first", ""), znode.ErrNodeExists},
		{create("/x/y", ""), znode.ErrNoNode},
		{create("/e/y", ""), znode.ErrEphemeralParent},
		{set("/x", ""), znode.ErrNoNode},
		{remove("/a"), znode.ErrNotEmpty},
		{znode.Op{Kind: znode.Check, Path: "/a", Version: 1}, znode.ErrBadVersion},
		{znode.Op{Kind: znode.Delete, Path: "/a/b", Version: 1}, znode.ErrBadVersion},
	} {
		err := s.Multi(t.Context(), []znode.Op{create("/first", ""), c.op})
		assert.Equal(t, &znode.OpError{Index: 1, Path: c.op.Path, Err: c.want}, err)
		assert.ElementsMatch(t, []string{"a", "e"}, children(t, s, "/"))
	}
}

func TestWatchesFireOnce(t *testing.T) {
	_, s := open(t, simdisk.New(1))
	do(t, s, create("/a", ""))
	get(t, s, "/a")
	children(t, s, "/a")

	do(t, s, set("/a", "1"), set("/a", "2"))
	<-s.Ready()
	assert.Equal(t, []znode.Event{{Type: znode.DataChanged, Path: "/a"}}, events(t, s))
	do(t, s, create("/a/b", ""), remove("/a/b"), set("/a", "3"))
	assert.Equal(t, []znode.Event{{Type: znode.ChildrenChanged, Path: "/a"}}, events(t, s))

	get(t, s, "/a")
	children(t, s, "/a")
	do(t, s, remove("/a"), create("/a", ""), create("/a/b", ""))
	assert.Equal(t, []znode.Event{{Type: znode.Deleted, Path: "/a"}}, events(t, s))
}

func TestEphemeralNodesEndWithTheirSession(t *testing.T) {
	tree, owner := open(t, simdisk.New(1))
	other := connect(t, tree)
	do(t, owner, ephemeral("/mine"), ephemeral("/taken"))
	do(t, other, remove("/taken"), ephemeral("/taken"))
	_, stat := get(t, other, "/mine")
	assert.Equal(t, owner.ID(), stat.EphemeralOwner)

	tree.Expire(owner.ID())
	assert.Equal(t, []znode.Event{{Type: znode.Deleted, Path: "/mine"}}, events(t, other))
	assert.Equal(t, []string{"taken"}, children(t, other, "/"))
	assert.ErrorIs(t, owner.Multi(t.Context(), []znode.Op{create("/late", "")}), coordinator.ErrSessionExpired)
}

func TestEphemeralNodesAreNeverStored(t *testing.T) {
	disk := simdisk.New(1)
	tree, s := open(t, disk)
	do(t, s, znode.Op{Kind: znode.CreateEphemeral, Path: "/fleeting", Data: []byte("fleeting")})
	do(t, s, set("/fleeting", "fleeting"), create("/kept", strings.Repeat("x", frequentSnapshots)))
	require.NoError(t, tree.Close(t.Context()))

	require.Contains(t, disk.Files(), snapshotPath)
	for _, path := range disk.Files() {
		data, err := vfs.ReadFile(disk, path)
		require.NoError(t, err)
		assert.NotContains(t, string(data), "fleeting", path)
	}
}

func TestStalledDiskBlocksNeitherReadersNorDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		tree, s := open(t, disk)
		reader := connect(t, tree)
		release := stallSyncs(disk)
		ctx, cancel := context.WithTimeout(t.Context(), 1e9)
		defer cancel()
		err := s.Multi(ctx, []znode.Op{create("/slow", ""), ephemeral("/orphan")})
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Empty(t, children(t, reader, "/"))
		require.NoError(t, s.Close(t.Context()))

		release()
		synctest.Wait()
		assert.Equal(t, []string{"slow"}, children(t, reader, "/"))
	})
}

func TestCloseMeetsItsDeadlineAndFinishesLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		tree, s := open(t, disk)
		release := stallSyncs(disk)
		written := make(chan error)
		go func() { written <- s.Multi(t.Context(), []znode.Op{create("/slow", "")}) }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 1e9)
		defer cancel()
		require.ErrorIs(t, tree.Close(ctx), context.DeadlineExceeded)

		release()
		require.NoError(t, <-written)
		require.NoError(t, tree.Close(t.Context()))
		assert.Zero(t, disk.OpenFiles())
	})
}
