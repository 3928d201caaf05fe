package watcher

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAKeyMayHaveThirtyTwoLevels(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		b := c.join(member(1))
		require.NoError(t, b.commit(change(strings.Repeat("/a", 32), "v", 0)))
		require.ErrorContains(t, b.commit(change(strings.Repeat("/a", 33), "v", 0)), "32 levels")
	})
}
