package raft

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestANodeOutlastsAShortageOfDescriptors(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.compaction = compaction{every: 4, keep: 1}
		c.start(1)
		term := c.join(1).elected()
		runShort := func(d time.Duration) (until time.Time) {
			until = time.Now().Add(d)
			c.disk(1).Intercept(func(op simdisk.Op) error {
				if time.Now().Before(until) && slices.Contains([]simdisk.Kind{simdisk.Open, simdisk.Create, simdisk.List, simdisk.SyncDir}, op.Kind) {
					return syscall.EMFILE
				}
				return nil
			})
			return until
		}
		until := runShort(time.Second)
		for i := range 5 {
			require.NoError(c, term.Commit(c.ctx, create(fmt.Sprint("/big/", i), strings.Repeat("x", 40<<10))))
		}
		require.False(c, time.Now().Before(until), "the commits needed no descriptor")

		time.Sleep(time.Until(runShort(time.Minute))) // over a snapshot and a checkpoint
		c.awaitCompaction(1, 1)
		c.fill(term, "/small", 5)
		require.Len(c, c.converge().Keys, 10)
	})
}
