package tree

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func sequential(prefix string) znode.Op { return znode.Op{Kind: znode.CreateSequential, Path: prefix} }

func ephemeralSequential(prefix string) znode.Op {
	return znode.Op{Kind: znode.CreateEphemeralSequential, Path: prefix}
}

func named(t *testing.T, s znode.Session, ops ...znode.Op) (paths []string) {
	t.Helper()
	applied, err := s.(*Session).Transact(t.Context(), ops)
	require.NoError(t, err)
	for _, op := range applied {
		paths = append(paths, op.Path)
	}
	return paths
}

func TestSequentialNodesAreNumberedByTheirParent(t *testing.T) {
	tree, s := open(t, simdisk.New(1))
	assert.Equal(t,
		[]string{"/q", "/q/a-0000000000", "/q/b-0000000001", "/q/0000000002", "/r0000000001"},
		named(t, s, create("/q", ""), sequential("/q/a-"), ephemeralSequential("/q/b-"), sequential("/q/"), sequential("/r")))
	require.ErrorIs(t, s.Multi(t.Context(), []znode.Op{sequential("/q/a-"), sequential("/missing/a-")}), znode.ErrNoNode)
	require.ErrorIs(t, s.Multi(t.Context(), []znode.Op{sequential("a-")}), rillog.ErrInvalidRequest)
	assert.Equal(t, []string{"/q/a-0000000003"}, named(t, s, sequential("/q/a-")))

	require.NoError(t, s.Close(t.Context()))
	assert.ElementsMatch(t, []string{"a-0000000000", "0000000002", "a-0000000003"}, children(t, connect(t, tree), "/q"))
}

func TestSequenceNumbersRiseAcrossPowerLosses(t *testing.T) {
	for _, parent := range []string{"/", "/q/"} {
		disk, last := simdisk.New(1), ""
		for run := range 12 {
			_, s := open(t, disk)
			if run == 0 {
				do(t, s, create("/q", ""))
			}
			// Some runs end with a snapshot, and the others with the log alone.
			do(t, s, set("/q", strings.Repeat("x", run%4*frequentSnapshots/3)), ephemeral(fmt.Sprint(parent, "e")))
			op := ephemeralSequential(parent + "n-")
			if run%3 == 0 {
				op = sequential(parent + "n-")
			}
			path := named(t, s, op)[0]
			require.Greater(t, path, last)
			last, disk = path, disk.PowerOff()
		}
	}
}

func TestMissingNodeCanBeWatchedForItsCreation(t *testing.T) {
	_, s := open(t, simdisk.New(1))
	_, err := s.(*Session).Observe(t.Context(), "/a", true)
	require.ErrorIs(t, err, znode.ErrNoNode)
	do(t, s, create("/a", ""), set("/a", "1"), create("/a/b", ""))
	assert.Equal(t, []znode.Event{{Type: znode.Created, Path: "/a"}}, events(t, s))
}
