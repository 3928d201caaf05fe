package raft

import (
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/coordinator"
)

// atOnce is well below every timeout. These tests run on the bubble's clock.
const atOnce = 400 * time.Millisecond

func (c *cluster) wantMembers(through int32, ids ...int32) {
	c.Helper()
	members, err := c.nodes[through].Members(c.ctx)
	require.NoError(c, err)
	var got []int32
	for _, m := range members {
		got = append(got, m.ID)
	}
	require.Equal(c, ids, got)
}

func TestAKilledNodeLosesItsSessionsWithoutATimeout(t *testing.T) {
	for _, killLeader := range []bool{false, true} {
		simulate(t, 3, func(c *cluster) {
			victim, _, members := c.controlledFromLeader()
			if !killLeader {
				victim = c.others(victim)[0]
			}
			c.converge()
			killed := time.Now()
			c.crash(victim)
			leader := c.leader()
			c.fill(members[leader].elected(), "/k", 1)
			c.until("its session has ended", func() bool { return len(c.converge().Sessions) == 2 })
			require.Less(c, time.Since(killed), atOnce)
			c.wantMembers(leader, c.others(victim)...)
		})
	}
}

func TestAKilledNodeRejoinsAtOnceHoweverLongItWasDown(t *testing.T) {
	for _, down := range []time.Duration{0, 23 * time.Second} {
		for _, killLeader := range []bool{false, true} {
			simulate(t, 3, func(c *cluster) {
				victim, _, members := c.controlledFromLeader()
				if !killLeader {
					victim = c.others(victim)[0]
				}
				c.converge()
				c.crash(victim)
				time.Sleep(down)
				started := time.Now()
				c.start(victim)
				require.Greater(c, c.join(victim).Epoch(), members[victim].Epoch())
				require.Less(c, time.Since(started), atOnce, "down for %v, leader: %v", down, killLeader)
			})
		}
	}
}

func TestTheSessionsOfAnEarlierRunEndEvenIfNobodyRejoins(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.controlledFromLeader()
		c.converge()
		for id := range c.peers {
			c.isolate(address(id), true)
			c.crash(id)
		}
		for id := range c.peers {
			c.isolate(address(id), false) // all first, or an early leader's probe is lost and waits for its timeout
		}
		for id := range c.peers {
			c.start(id)
		}
		leader := c.leader()
		time.Sleep(atOnce)
		c.wantMembers(leader)
	})
}

func TestBrokenConnectionsAreNoEvidenceOfDeath(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader, term, _ := c.controlledFromLeader()
		before := c.nodes[leader].currentView()
		for range 20 {
			c.reset()
			time.Sleep(70 * time.Millisecond)
		}
		c.fill(term, "/k", 1)
		c.wantMembers(leader, 1, 2, 3)
		require.Same(c, before, c.nodes[leader].currentView())
	})
}

func TestOneNodeThatIsRefusedCannotDeposeTheLeader(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader, term, _ := c.controlledFromLeader()
		before, witness := c.nodes[leader].currentView(), c.others(leader)[0]
		var refusals atomic.Int32
		c.setFirewall(func(from, to string) error {
			if from == address(witness) && to == address(leader) {
				refusals.Add(1)
				return syscall.ECONNREFUSED
			}
			return nil
		})
		c.reset()
		time.Sleep(3 * time.Second)
		require.NotZero(c, refusals.Load())
		c.fill(term, "/k", 1)
		require.Same(c, before, c.nodes[leader].currentView())

		// What it saw long ago must not count when another is refused later.
		c.setFirewall(nil)
		time.Sleep(2 * time.Second)
		require.Zero(c, c.nodes[witness].leaderExitTerm.Load())
	})
}

func TestAControllerThatIsWronglyTakenForDeadIsFenced(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		leader := c.leader()
		victim := c.join(c.others(leader)[0])
		term, successor := victim.elected(), c.join(leader)
		c.setFirewall(func(_, to string) error {
			if to == address(victim.id) {
				return syscall.ECONNREFUSED
			}
			return nil
		})
		c.reset()
		successor.elected()
		require.ErrorIs(c, term.Commit(c.ctx, create("/stale", "v")), coordinator.ErrFenced)
		require.ErrorIs(c, victim.ended(), coordinator.ErrSessionExpired)
	})
}
