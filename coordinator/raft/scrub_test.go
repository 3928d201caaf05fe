package raft

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log"
)

func scrub(ctx context.Context, node *Coordinator) []log.Finding {
	return node.Describe().Files.Scrub(ctx, func(context.Context, int) error { return nil })
}

func TestAScrubNamesEachDamagedFileOfARunningNode(t *testing.T) {
	for _, c := range []struct {
		path, name string
		mended     bool
	}{
		{snapshotName, snapshotName, false}, {voteFileName, voteFileName, false}, {logName + "/00000000000000000001.log", logName, false},
		{"format", "format", true},
	} {
		for _, remove := range []bool{false, true} {
			simulate(t, 1, func(cl *cluster) {
				cl.compaction = compaction{every: 4, keep: 100}
				require.Equal(cl, 4, cl.live())
				require.Empty(cl, scrub(cl.ctx, cl.nodes[1]))
				if remove {
					require.NoError(cl, cl.disk(1).Remove("/raft/"+c.path))
				} else {
					require.NoError(cl, cl.disk(1).FlipBit("/raft/"+c.path, 40))
				}
				found := scrub(cl.ctx, cl.nodes[1])
				require.Len(cl, found, 1, c.path)
				require.ErrorIs(cl, found[0].Err, rillog.ErrCorrupt)
				require.Equal(cl, log.Finding{Name: c.name, Err: found[0].Err, Repaired: c.mended}, found[0])
			})
		}
	}
}

func TestAScrubTakesNoVoteOrSnapshotUnderWayForDamage(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(2)
		f, node := follower{c}, c.nodes[2]
		c.disk(2).Intercept(func(op simdisk.Op) error {
			time.Sleep(time.Duration(len(op.Path)) * time.Microsecond)
			return nil
		})
		ctx, stop := context.WithCancel(c.ctx)
		passes := make(chan int)
		go func() {
			n := 0
			for ; ctx.Err() == nil; n++ {
				assert.Empty(c, scrub(c.ctx, node))
			}
			passes <- n
		}()
		for term := uint64(2); term < 12; term += 2 {
			index := 10 * term
			assert.True(c, f.send(snapshotRequest(term, index)).Snapshot.Success)
			assert.True(c, f.append(term, index, term, index, term, term))
			assert.True(c, f.append(term+1, index, term, index, term+1))
		}
		stop()
		require.Greater(c, <-passes, 5)
	})
}

func TestAScrubReadsTheVoteInBolt(t *testing.T) {
	dir := t.TempDir()
	node, err := Open(t.Context(), Config{Dir: dir, ID: 1})
	require.NoError(t, err)
	defer func() { require.NoError(t, node.Close(t.Context())) }()
	require.NoError(t, node.Ready(t.Context()))
	require.Empty(t, scrub(t.Context(), node))

	path := filepath.Join(dir, voteFileName)
	good, err := os.ReadFile(path)
	require.NoError(t, err)
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, f.Close()) }()
	vote := encodeChecksummed(node.disk.stable.current.Load())
	for _, bad := range [][]byte{bytes.ReplaceAll(good, vote, make([]byte, len(vote))), bytes.Repeat([]byte{7}, len(good))} {
		_, err = f.WriteAt(bad, 0)
		require.NoError(t, err)
		found := scrub(t.Context(), node)
		_, err = f.WriteAt(good, 0)
		require.NoError(t, err)
		require.Len(t, found, 1)
		require.ErrorIs(t, found[0].Err, rillog.ErrCorrupt)
		require.ErrorContains(t, found[0].Err, path)
	}
	require.NoFileExists(t, path+".tmp")
}

func TestARepairChangesNothingWhileAnyDamageLacksARemedy(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		require.Equal(c, 4, c.live())
		require.NoError(c, c.nodes[1].Close(c.ctx))
		require.NoError(c, c.disk(1).FlipBit("/raft/checkpoint", 40))
		require.NoError(c, c.disk(1).FlipBit("/raft/"+voteFileName, 40))
		files := c.disk(1).Files()
		found, _, err := Dir{Path: "/raft", FS: c.disk(1)}.Repair(c.ctx)
		require.ErrorIs(c, err, rillog.ErrCorrupt)
		require.Len(c, found, 2)
		require.Equal(c, files, c.disk(1).Files())
	})
}
