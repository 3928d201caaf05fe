package watcher

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/coordinator/internal/znode"
)

// The parent grows and shrinks past the size from which the tree lists only new children.
func TestEveryChildOfALargeParentIsReported(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		b, random, exists := c.join(member(1)), rand.New(rand.NewPCG(1, 1)), map[string]bool{}
		c.writeDirectly(znode.Op{Kind: znode.Create, Path: "/wide"})
		for range 60 {
			var ops []znode.Op
			for range 1 + random.IntN(60) {
				op := znode.Op{Kind: znode.Create, Path: fmt.Sprint("/wide/", random.IntN(140)), Data: []byte("v")}
				if exists[op.Path] {
					op = znode.Op{Kind: znode.Delete, Path: op.Path, Version: znode.AnyVersion}
				}
				ops, exists[op.Path] = append(ops, op), !exists[op.Path]
			}
			c.writeDirectly(ops...)
			b.catchUp()
			for path, want := range exists {
				require.Equal(t, want, b.keys[path].Version != 0, path)
			}
		}
	})
}
