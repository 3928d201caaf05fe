package raft

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// startAt starts a node at its address among the peers.
func (c *cluster) startAt(peers map[int32]string, ids ...int32) {
	c.Helper()
	for _, id := range ids {
		dial := func(ctx context.Context, to string) (net.Conn, error) { return c.dial(ctx, peers[id], to) }
		_, err := c.openWith(c.ctx, id, Config{ID: id, Peers: peers, Listener: c.listen(peers[id]), Dial: dial})
		require.NoError(c, err)
	}
}

func (c *cluster) untilListed(want ...Node) {
	c.Helper()
	c.until(fmt.Sprint("the nodes are ", want), func() bool {
		got, err := c.nodes[want[0].ID].Nodes(c.ctx)
		require.NoError(c, err)
		return slices.Equal(got, want)
	})
}

func TestNodesFindEachOtherWhenAllHaveNewAddresses(t *testing.T) {
	fresh := map[int32]string{1: "a:1", 2: "b:1", 3: "c:1"}
	for name, test := range map[string]struct {
		peers  map[int32]string
		silent bool
	}{
		"the old ones refuse":     {peers: fresh},
		"the old ones are silent": {peers: fresh, silent: true},
		"each has another's":      {peers: map[int32]string{1: address(2), 2: address(3), 3: address(1)}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c *cluster) {
				c.start(1, 2, 3)
				c.fill(c.join(1).elected(), "/k", 1)
				before := c.converge().Nodes
				for id := range c.peers {
					c.crash(id)
				}
				if test.silent {
					for id := range c.peers {
						c.isolate(address(id), true)
					}
				}
				began := time.Now()
				c.startAt(test.peers, 1, 2)
				members := []*member{c.join(1), c.join(2)}
				require.Less(c, time.Since(began), 5*time.Second)
				c.startAt(test.peers, 3)
				members = append(members, c.join(3))
				c.untilListed(Node{1, test.peers[1], true}, Node{2, test.peers[2], true}, Node{3, test.peers[3], true})

				time.Sleep(20 * time.Second)
				after := c.converge()
				require.Len(c, after.Sessions, 3, "an old address is no evidence that a process has ended")
				for i, m := range members {
					m.knows("/k/0")
					require.Equal(c, before[i].Name, after.Nodes[i].Name)
				}
			})
		})
	}
}

func TestANodeIsFoundByNodesWhosePeersAreOutOfDate(t *testing.T) {
	for _, votes := range []bool{true, false} {
		simulate(t, 3, func(c *cluster) {
			c.start(1, 2, 3)
			c.converge()
			require.NoError(c, c.nodes[1].AddNode(c.ctx, Node{3, address(3), votes}))
			c.converge()
			if c.crash(3); votes {
				c.crash(2) // so the quorum needs the node that moves
			}
			moved := c.moveAlone(3)
			c.fill(c.join(3).elected(), "/k", 1)
			c.untilListed(voter(1), voter(2), Node{3, moved.Addr, votes})
		})
	}
}

// moveAlone starts a node at an address that is in no other node's Peers.
func (c *cluster) moveAlone(id int32) Node {
	c.Helper()
	peers := maps.Clone(c.peers)
	peers[id] = "elsewhere:1"
	c.startAt(peers, id)
	return Node{id, peers[id], true}
}

// The log names a node before that node is sent an entry, and so before it knows its cluster.
func TestANodeThatMovesBeforeItsFirstEntryIsFound(t *testing.T) {
	for name, neededForQuorum := range map[string]bool{"by the leader": false, "by a candidate": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c *cluster) {
				c.setTap(func(_, to string, req *request) loss {
					if to == address(3) && req.Probe == nil {
						return loseRequest
					}
					return loseNothing
				})
				c.start(1, 2, 3)
				c.fill(c.join(1).elected(), "/k", 1)
				require.Empty(c, c.nodes[3].disk.stable.cluster())
				if c.crash(3); neededForQuorum {
					c.crash(1)
					c.crash(2)
					c.start(1)
				}
				moved := c.moveAlone(3)
				c.join(3).knows("/k/0")
				c.untilListed(voter(1), voter(2), moved)
			})
		})
	}
}

func TestANodeIsFoundOnACopyFromBeforeItWasAdmitted(t *testing.T) {
	for id := int32(1); id <= 3; id++ {
		simulate(t, 3, func(c *cluster) {
			c.start(1, 2, 3)
			c.converge()
			c.wipe(id)
			c.isolate(address(id), true)
			c.start(id)
			c.crash(id)
			unadmitted := c.disk(id).Copy()
			c.isolate(address(id), false)
			c.start(id)
			c.until("the old node is gone", func() bool { return len(c.converge().Nodes) == 3 })

			c.crash(id)
			c.disks[id] = unadmitted
			want := []Node{voter(1), voter(2), voter(3)}
			want[id-1] = c.moveAlone(id)
			c.join(id)
			c.untilListed(want...)
		})
	}
}

func TestTheStoredAddressServesWhenPeersIsWrong(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		c.converge()
		for id := range c.peers {
			c.crash(id)
		}
		c.isolate("silent:1", true)
		c.startAt(map[int32]string{1: address(1), 2: "silent:1", 3: address(3)}, 1)
		c.startAt(map[int32]string{1: "nobody:1", 2: address(2), 3: address(3)}, 2)
		c.fill(c.join(1).elected(), "/k", 1)
		c.join(2).knows("/k/0")
		time.Sleep(5 * time.Second)
		c.wantNodes(1, voter(1), voter(2), voter(3))
	})
}

func TestANodeWithAnEmptiedDiskAndANewAddressIsAdmitted(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		c.fill(c.join(1).elected(), "/k", 1)
		c.converge()
		c.crash(1)
		c.crash(2)
		c.wipe(3)
		peers := map[int32]string{1: "a:1", 2: "b:1", 3: "c:1"}
		c.startAt(peers, 1, 2, 3)
		c.join(3).knows("/k/0")
		c.untilListed(Node{1, "a:1", true}, Node{2, "b:1", true}, Node{3, "c:1", true})
	})
}

func TestANodeWithAnEmptiedDiskIsAdmittedAtAnAddressThatOnlyItKnows(t *testing.T) {
	for id := range int32(3) {
		for _, interrupted := range []bool{false, true} {
			simulate(t, 3, func(c *cluster) {
				id := id + 1
				c.start(1, 2, 3)
				c.converge()
				c.wipe(id)
				moved := c.moveAlone(id)
				if interrupted {
					// The leader that has begun the replacement is the only one that was told the address.
					leader := c.leader(id)
					require.NoError(c, c.nodes[leader].machine.await(c.ctx, func(s *state) bool { return len(s.Nodes) == 4 }))
					c.setTap(func(_, _ string, req *request) loss {
						if req.Probe != nil && req.Probe.From != nil {
							return loseRequest
						}
						return loseNothing
					})
					for _, other := range c.others(id) {
						c.crash(other)
						c.start(other)
					}
				}
				want := []Node{voter(1), voter(2), voter(3)}
				want[id-1] = moved
				c.untilListed(want...)
				c.until("the old node is gone", func() bool { return len(c.converge().Nodes) == 3 })
			})
		}
	}
}

func TestANodeThatAnswersIsNotReplacedByAnotherWithItsID(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		before := c.converge().Nodes
		peers := maps.Clone(c.peers)
		peers[3] = address(9)
		_, err := c.openWith(c.ctx, 9, Config{ID: 3, Peers: peers, Listener: c.listen(peers[3])})
		require.NoError(c, err)
		time.Sleep(time.Minute)
		require.Equal(c, before, c.nodes[1].machine.nodes())
	})
}
