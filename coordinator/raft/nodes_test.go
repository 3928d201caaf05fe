package raft

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	hraft "github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

func (c *cluster) wantNoQuorum(id int32) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, 8*time.Second)
	defer cancel()
	require.ErrorIs(c, c.nodes[id].Ready(ctx), context.DeadlineExceeded)
}

func TestNodesStartInAnyOrder(t *testing.T) {
	for _, order := range [][]int32{{1, 2, 3}, {1, 3, 2}, {2, 1, 3}, {2, 3, 1}, {3, 1, 2}, {3, 2, 1}} {
		simulate(t, 3, func(c *cluster) {
			for _, id := range order {
				c.start(id)
				time.Sleep(2 * time.Second)
			}
			c.wantNodes(order[0], voter(1), voter(2), voter(3))

			// Once formed, any two will do.
			c.converge()
			for _, id := range order {
				c.crash(id)
			}
			c.start(order[:2]...)
			c.fill(c.join(order[0]).elected(), "/k", 1)
		})
	}
}

func TestPeersThatDisagreeFormNoCluster(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 3)
		delete(c.peers, 1)
		c.start(2)
		c.wantNoQuorum(1)
		c.wantNoQuorum(2)
	})
}

func TestAVoterWithAnEmptiedDiskRejoinsAsANewOne(t *testing.T) {
	for id := range int32(3) {
		simulate(t, 3, func(c *cluster) {
			id++
			c.start(1, 2, 3)
			c.fill(c.join(id).elected(), "/k", 3)
			c.converge()
			old := c.nodes[id].self.Name
			c.wipe(id)
			c.start(id)

			session, err := c.nodes[id].Join(c.ctx, coordinator.Member{ID: id, Directory: "new"})
			require.NoError(c, err)
			require.NoError(c, session.Close(c.ctx))
			c.until("the old node is gone", func() bool { return !c.converge().hasNode(old) })
			c.wantNodes(id, voter(1), voter(2), voter(3))

			c.crash(c.others(id)[0])
			m := c.join(id)
			c.fill(m.elected(), "/after", 1)
			m.knows("/k/2")
		})
	}
}

// The emptied node and the one that missed a commit are a majority, and must not act as one.
func TestAnEmptiedVoterNeitherBootstrapsNorVotes(t *testing.T) {
	for _, neverReached := range []bool{false, true} {
		simulate(t, 3, func(c *cluster) {
			cutOff := func(_, to string, req *request) loss {
				if to == address(3) && req.Probe == nil {
					return loseRequest
				}
				return loseNothing
			}
			if neverReached {
				c.setTap(cutOff)
			}
			c.start(1, 2, 3)
			if !neverReached {
				c.converge()
				c.setTap(cutOff)
			}
			c.fill(c.join(2).elected(), "/k", 1)
			c.crash(2)
			c.wipe(1)
			c.setTap(nil)
			c.start(1)
			c.wantNoQuorum(1)
			c.wantNoQuorum(3)
			require.Empty(c, c.nodes[1].disk.stable.cluster())
			require.Empty(c, c.nodes[1].disk.stable.current.Load().VoteFor)

			c.start(2)
			require.Contains(c, c.converge().Keys, "/k/0")
		})
	}
}

func TestAVoteSurvivesPowerLoss(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(3)
		ask := func(candidate string) bool {
			node := c.nodes[3]
			got, err := node.pool.exchangeOrRetry(c.ctx, address(3), &request{Cluster: "1/a", To: node.self.Name, Vote: &hraft.RequestVoteRequest{
				RPCHeader: hraft.RPCHeader{ProtocolVersion: hraft.ProtocolVersionMax, ID: []byte(candidate), Addr: []byte(candidate)}, Term: 7,
			}})
			require.NoError(c, err)
			return got.Vote.Granted
		}
		require.True(c, ask("1/a"))
		c.crash(3)
		c.start(3)
		require.False(c, ask("2/b"))
		require.True(c, ask("1/a"))
	})
}

func TestALoneVoterGrowsAndShrinksWhileRunning(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		first, err := c.openWith(c.ctx, 1, Config{ID: 1})
		require.NoError(c, err)
		c.fill(c.join(1).elected(), "/alone", 2)
		require.ErrorIs(c, first.AddNode(c.ctx, voter(2)), rillog.ErrInvalidConfig)
		require.ErrorIs(c, first.RemoveNode(c.ctx, 1), rillog.ErrNotEnoughReplicas)
		require.NoError(c, first.Close(c.ctx))

		c.start(1)
		first = c.nodes[1]
		controller := c.join(1)
		term := controller.elected()
		require.ErrorIs(c, first.AddNode(c.ctx, voter(2)), rillog.ErrBrokerNotAvailable)
		c.start(2, 3, 4)
		require.ErrorIs(c, first.AddNode(c.ctx, Node{ID: 2, Addr: address(3)}), rillog.ErrInvalidConfig)
		observer := Node{ID: 4, Addr: address(4)}
		for i, n := range []Node{voter(2), voter(3), observer, observer} {
			require.NoError(c, first.AddNode(c.ctx, n))
			c.fill(term, fmt.Sprint("/grown", i), 1)
		}
		c.wantNodes(4, voter(1), voter(2), voter(3), observer)
		m := c.join(4)
		m.knows("/alone/1")

		// The leader removes itself, and a member on a non-voter takes over.
		require.NoError(c, first.RemoveNode(c.ctx, 1))
		require.ErrorIs(c, controller.ended(), coordinator.ErrSessionExpired)
		require.ErrorIs(c, term.Commit(c.ctx, create("/stale", "v")), coordinator.ErrFenced)
		c.fill(m.elected(), "/shrunk", 1)
		c.crash(1)

		require.NoError(c, c.nodes[3].AddNode(c.ctx, voter(4)))
		require.NoError(c, c.nodes[3].AddNode(c.ctx, Node{ID: 2, Addr: address(2)}))
		require.NoError(c, c.nodes[3].RemoveNode(c.ctx, 9))
		c.wantNodes(3, Node{ID: 2, Addr: address(2)}, voter(3), voter(4))

		c.crash(3)
		_, err = c.openWith(c.ctx, 3, Config{ID: 3})
		require.ErrorIs(c, err, rillog.ErrInvalidConfig)
		c.wantNoQuorum(4)
	})
}

func TestARemovalMustLeaveAQuorum(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		c.converge()
		c.crash(3)
		require.ErrorIs(c, c.nodes[1].RemoveNode(c.ctx, 2), rillog.ErrNotEnoughReplicas)
		require.NoError(c, c.nodes[1].RemoveNode(c.ctx, 3))
		c.wantNodes(2, voter(1), voter(2))
	})
}

func TestANodeMovesToAnotherAddress(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		c.converge()
		c.crash(3)
		moved := Node{ID: 3, Addr: "elsewhere:1", Voter: true}
		_, err := c.openWith(c.ctx, 3, Config{ID: 3, Listener: c.listen(moved.Addr)})
		require.NoError(c, err)
		require.NoError(c, c.nodes[1].AddNode(c.ctx, moved))
		c.wantNodes(3, voter(1), voter(2), moved)
	})
}

func TestClustersDoNotMix(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		c.converge()
		c.wipe(3)
		loner, err := c.openWith(c.ctx, 3, Config{ID: 3, Listener: c.listen(address(3))})
		require.NoError(c, err)
		require.ErrorIs(c, c.nodes[1].AddNode(c.ctx, voter(3)), rillog.ErrInconsistentClusterID)
		time.Sleep(3 * time.Second)
		c.wantNodes(3, voter(3))
		require.False(c, slices.ContainsFunc(c.nodes[1].machine.nodes(), func(p peer) bool { return p.Name == loner.self.Name }))
	})
}

func TestALoneVoterAdmitsItsNewPeersButNotOneThatWasRemoved(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		alone, err := c.openWith(c.ctx, 2, Config{ID: 2})
		require.NoError(c, err)
		c.fill(c.join(2).elected(), "/alone", 1)
		require.NoError(c, alone.Close(c.ctx))

		c.start(3, 1)
		time.Sleep(3 * time.Second)
		c.start(2)
		c.join(1).knows("/alone/0")
		time.Sleep(3 * time.Second)
		c.wantNodes(3, voter(1), voter(2), voter(3))

		require.NoError(c, c.nodes[1].RemoveNode(c.ctx, 3))
		time.Sleep(3 * time.Second)
		c.wantNodes(1, voter(1), voter(2))
	})
}

func TestAnOperatorChangesTheNodesThroughAnyOfThem(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		ctx := c.ctx
		dial := func(ctx context.Context, to string) (net.Conn, error) { return c.dial(ctx, "operator", to) }
		c.start(1, 2, 3, 4)
		follower := c.others(c.leader())[0]
		// Nobody is at the first address, and the second node is in no cluster yet.
		remote := Remote{Addrs: []string{address(9), address(4), address(follower)}, Dial: dial}
		require.NoError(c, c.nodes[follower].Ready(ctx))
		require.NoError(c, remote.AddNode(ctx, voter(4)))
		require.ErrorIs(c, remote.AddNode(ctx, Node{ID: 5, Addr: "nowhere"}), rillog.ErrInvalidConfig)
		require.NoError(c, remote.RemoveNode(ctx, 3))
		nodes, err := remote.Nodes(ctx)
		require.NoError(c, err)
		require.Equal(c, []Node{voter(1), voter(2), voter(4)}, nodes)

		c.crash(1)
		c.crash(2)
		_, err = remote.Nodes(ctx)
		require.ErrorContains(c, err, "no quorum")
		_, err = Remote{}.Nodes(ctx)
		require.ErrorIs(c, err, rillog.ErrInvalidConfig)
	})
}

func TestASecondNodeWithAnIDInUseIsRefused(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		term := c.join(2).elected()
		twin, err := c.openWith(c.ctx, 9, Config{ID: 2, Peers: c.peers, Listener: c.listen(address(9))})
		require.NoError(c, err)
		_, err = twin.Join(c.ctx, coordinator.Member{ID: 2, Directory: "another"})
		require.ErrorIs(c, err, coordinator.ErrDuplicateMember)
		c.fill(term, "/k", 1)
	})
}
