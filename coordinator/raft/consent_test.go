package raft

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/backend"
)

func TestNoClusterFormsWhileABrokerIsOpening(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		slow := c.nodes[3]
		backend.Of(slow).Tell(backend.BrokerOpening)
		time.Sleep(time.Minute)
		require.Empty(c, c.nodes[1].disk.stable.cluster())
		require.EqualValues(c, -1, slow.status().Founder, "which is all that a founder of the first release heeds")

		backend.Of(slow).Tell(backend.NoData)
		c.leader()
	})
}

func TestANodeWhoseBrokerHasDataJoinsAClusterThatExists(t *testing.T) {
	for _, id := range []int32{1, 3} {
		simulate(t, 3, func(c *cluster) {
			c.start(1, 2, 3)
			c.converge()
			c.wipe(id)
			c.start(id)
			backend.Of(c.nodes[id]).Tell(backend.HasData)
			c.join(id)
		})
	}
}
