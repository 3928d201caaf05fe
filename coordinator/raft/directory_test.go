package raft

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSnapshotsStayInTheirDirectoryWhenTheHostChangesItsOwn(t *testing.T) {
	first := t.TempDir()
	t.Chdir(first)
	node, err := Open(t.Context(), Config{Dir: "raft"})
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	require.Equal(t, filepath.Join(first, "raft", snapshotName), node.disk.snapshots.path)
	require.NoError(t, node.Close(t.Context()))
}
