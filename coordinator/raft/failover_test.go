package raft

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

// controlledFromLeader starts three nodes, and joins the leader's member first.
func (c *cluster) controlledFromLeader() (leader int32, term coordinator.Term, members map[int32]*member) {
	c.Helper()
	c.start(1, 2, 3)
	leader = c.leader()
	members = map[int32]*member{leader: c.join(leader)}
	for _, id := range c.others(leader) {
		members[id] = c.join(id)
	}
	return leader, members[leader].elected(), members
}

func (c *cluster) commitAsync(term coordinator.Term, changes []coordinator.Change) <-chan error {
	result := make(chan error, 1)
	go func() { result <- term.Commit(c.ctx, changes) }()
	return result
}

func TestAWarmMemberIsToldOnlyThatItIsElected(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		old, term, members := c.controlledFromLeader()
		c.fill(term, "/k", 20)
		c.converge()
		for _, m := range members {
			m.knows("/k/19")
			m.takeUpdates()
		}
		c.isolate(address(old), true)
		c.crash(old)
		successor := members[c.leader()]
		next := successor.elected()
		require.Equal(c, []coordinator.Update{{Elected: next}}, successor.takeUpdates())
		require.Equal(c, term.Epoch()+1, next.Epoch())
		require.NoError(c, next.Commit(c.ctx, create("/after", "v")))

		// The dead member's expiry is logged, and the others outlast the election.
		time.Sleep(15 * time.Second)
		require.Len(c, c.converge().Sessions, 2)
	})
}

func TestAControllerOnAFollowerOutlastsTheLeader(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		leader := c.leader()
		followers := c.others(leader)
		term := c.join(followers[0]).elected()
		c.join(followers[1])
		c.isolate(address(leader), true)
		c.fill(term, "/k", 2)
		time.Sleep(15 * time.Second)
		c.fill(term, "/later", 1)
	})
}

func TestALeaderThatIsCutOffNeitherCommitsNorAnswersFromMemory(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		old, term, members := c.controlledFromLeader()
		c.isolate(address(old), true)
		stale := c.commitAsync(term, create("/stale", "v"))
		ctx, cancel := context.WithTimeout(c.ctx, 5*time.Second)
		defer cancel()
		_, err := c.nodes[old].Nodes(ctx)
		require.ErrorIs(c, err, context.DeadlineExceeded)

		require.ErrorIs(c, <-stale, rillog.ErrOutcomeUnknown)
		require.ErrorIs(c, members[old].ended(), coordinator.ErrSessionExpired)
		c.fill(members[c.leader(old)].elected(), "/k", 1)
		c.isolate(address(old), false)
		require.ErrorIs(c, term.Commit(c.ctx, create("/stale", "v")), coordinator.ErrFenced)
		require.NotContains(c, c.converge().Keys, "/stale")
	})
}

func TestACommitThatOutlivesItsLeaderAndTermIsSettledByItsToken(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		old, term, members := c.controlledFromLeader()
		c.converge()
		// The entry reaches the followers, and then nothing passes.
		var delivered atomic.Int32
		c.setTap(func(from, _ string, req *request) loss {
			if from == address(old) && req.Append != nil && len(req.Append.Entries) > 0 {
				delivered.Add(1)
				return loseReply
			}
			return loseNothing
		})
		result := c.commitAsync(term, create("/k", "v"))
		c.until("the followers have the entry", func() bool { return delivered.Load() >= 2 })
		c.isolate(address(old), true)
		successor := members[c.leader(old)]
		successor.elected()
		updates := successor.takeUpdates()
		told := slices.IndexFunc(updates, func(u coordinator.Update) bool { return len(u.Entries) > 0 })
		require.GreaterOrEqual(c, told, 0)
		require.LessOrEqual(c, told, slices.IndexFunc(updates, func(u coordinator.Update) bool { return u.Elected != nil }))

		c.setTap(nil)
		c.isolate(address(old), false)
		require.NoError(c, <-result)
		require.EqualValues(c, 1, c.converge().Keys["/k"].Version)
	})
}

func TestCallsWhoseRepliesAreLostTakeEffectOnce(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		follower := c.others(c.leader())[0]
		var commands atomic.Int32
		c.setTap(func(_, _ string, req *request) loss {
			if req.Command != nil && commands.Add(1)%2 == 1 {
				return loseReply
			}
			return loseNothing
		})
		term := c.join(follower).elected()
		require.EqualValues(c, 1, term.Epoch())
		require.NoError(c, term.Commit(c.ctx, create("/k", "v")))
		require.NoError(c, term.Commit(c.ctx, []coordinator.Change{{Key: "/k", Value: []byte("w"), Version: coordinator.AnyVersion}}))
		require.ErrorIs(c, term.Commit(c.ctx, create("/k", "v")), coordinator.ErrConflict)
		require.NoError(c, term.Resign(c.ctx))
		require.EqualValues(c, 10, commands.Load())
		c.setTap(nil)
		s := c.converge()
		require.EqualValues(c, 2, s.Keys["/k"].Version)
		require.EqualValues(c, 2, s.Epoch)
	})
}

func TestAHeartbeatCannotRaiseTheTermOfALeaderThatIsWriting(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		old, term, members := c.controlledFromLeader()
		c.converge()
		before := c.nodes[old].currentView().leadership.raft
		raftTerm := before.CurrentTerm()
		resume := c.stall(old)
		result := c.commitAsync(term, create("/stale", "v"))

		// Nothing is cut: a stalled disk is enough to lose the lead.
		c.fill(members[c.leader(old)].elected(), "/k", 2)
		time.Sleep(2 * time.Second)
		require.Equal(c, raftTerm, before.CurrentTerm())
		resume()
		require.Error(c, <-result)
		require.NotContains(c, c.converge().Keys, "/stale")
	})
}

func TestANodeThatLeadsAgainTakesWrites(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		// Among four leaders, one must lead twice.
		for leader, n := c.leader(), 0; n < 4; n++ {
			c.isolate(address(leader), true)
			next := c.leader(leader)
			c.isolate(address(leader), false)
			c.converge()
			leader = next
			m := c.join(leader)
			require.NoError(c, m.elected().Commit(c.ctx, []coordinator.Change{{Key: "/k", Value: []byte("v"), Version: int64(n)}}))
			require.NoError(c, m.Close(c.ctx))
		}
	})
}

func TestAControllerThatIsToldNothingLosesItsLease(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		leader := c.leader()
		deaf := c.join(c.others(leader)[0])
		deaf.elected()
		c.setTap(func(_, to string, req *request) loss {
			if to == address(deaf.id) && req.Append != nil && len(req.Append.Entries) > 0 {
				return loseRequest
			}
			return loseNothing
		})
		c.join(leader).elected()
		require.ErrorIs(c, deaf.ended(), coordinator.ErrSessionExpired)
	})
}

func TestCloseMeetsItsDeadlineWithoutAQuorumOrADisk(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader, term, members := c.controlledFromLeader()
		resume := c.stall(leader)
		c.isolate(address(leader), true)
		result := c.commitAsync(term, create("/k", "v"))
		time.Sleep(time.Millisecond)
		ctx, cancel := context.WithTimeout(c.ctx, time.Second)
		defer cancel()
		require.ErrorIs(c, c.nodes[leader].Close(ctx), context.DeadlineExceeded)
		require.ErrorIs(c, <-result, rillog.ErrOutcomeUnknown)
		require.ErrorIs(c, members[leader].ended(), rillog.ErrClosed)
		resume()
		require.NoError(c, c.nodes[leader].Close(c.ctx))
		require.Zero(c, c.disk(leader).OpenFiles())
	})
}
