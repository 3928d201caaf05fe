package partition

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// withStaleReplica leaves a and b with offsets 0 and 1 committed, and c with only 0.
func withStaleReplica(t *testing.T, lossyEpoch *int32, test func(*testing.T, *trio)) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.role.LossyEpoch = lossyEpoch
		r.elect(r.a, r.b)
		r.a.write("first")
		r.b.catchUp(r.a)
		r.c.catchUp(r.a)
		r.a.write("second")
		r.b.catchUp(r.a)
		test(t, r)
	})
}

// keptAside lists the base offsets of the batches in the directories that were set aside.
func (n *node) keptAside() (offsets []int64) {
	for _, name := range n.disk.Files() {
		if strings.Contains(name, ".aside/") {
			data, err := n.disk.Peek(name)
			require.NoError(n.t, err)
			for b := range batch.All(data) {
				offsets = append(offsets, b.BaseOffset())
			}
		}
	}
	return offsets
}

// refuse has a follower turn down the leader's Truncate.
func (n *node) refuse(leader *node) {
	n.t.Helper()
	s, _ := n.ask(leader, 1<<20)
	refusal := n.CheckTruncate(s)
	require.Equal(n.t, &TruncateRefusal{Offset: 1, HighWatermark: 2}, refusal)
	require.Equal(n.t, refusal, n.Apply(n.t.Context(), n.Role().LeaderEpoch, s))
	leader.TruncateRefused(n.session, *refusal)
}

func (n *node) asksToResign() *Resignation {
	n.t.Helper()
	proposal, again := n.ReviewISR(ISRReview{Now: time.Now()})
	require.True(n.t, again)
	require.Equal(n.t, n.Role().LeaderEpoch, proposal.LeaderEpoch)
	return proposal.Resignation
}

func TestRefusedLeaderCommitsNothingWhateverBecomesOfItsISR(t *testing.T) {
	withStaleReplica(t, new(int32(0)), func(t *testing.T, r *trio) {
		r.elect(r.c, r.b)
		pending := r.c.write("other")
		r.b.refuse(r.c)
		want := &Resignation{Divergence: Divergence{Leader: 3, Follower: 2, Offset: 1, HighWatermark: 2}, LastEpoch: 1}

		shrink := func() {
			r.role.ISR, r.role.PartitionEpoch = []int32{3}, r.role.PartitionEpoch+1
			require.NoError(t, r.c.SetRole(t.Context(), r.role))
		}
		for _, change := range []func(){shrink, func() { r.elect(r.c) }} {
			change()
			require.ErrorIs(t, r.c.Await(t.Context(), pending), rillog.ErrNotLeader)
			_, err := r.c.append(r.c.encode(batch.NoProducer(), time.Now().UnixMilli(), "more"))
			require.ErrorIs(t, err, rillog.ErrNotLeader)
			require.EqualValues(t, 1, r.c.Offsets().HighWatermark)
			require.Equal(t, want, r.c.asksToResign())
		}

		r.role.LossyEpoch = new(r.role.LeaderEpoch + 1)
		r.elect(r.c)
		r.b.catchUp(r.c)
		require.Equal(t, []string{"0:first", "1:other"}, r.b.keys())
		require.Equal(t, []int64{1}, r.b.keptAside())
	})
}

func TestResignationCountsWhatAnEarlierStaleLeaderMayHaveCommitted(t *testing.T) {
	withStaleReplica(t, new(int32(0)), func(t *testing.T, r *trio) {
		r.elect(r.c)
		require.NoError(t, r.c.Await(t.Context(), r.c.write("other")))
		r.c.powerCycle()
		r.elect(r.c, r.b)
		require.EqualValues(t, 1, r.c.Offsets().HighWatermark, "the crash has lowered it")
		r.b.refuse(r.c)
		require.True(t, r.c.asksToResign().Committed)
	})
}

func TestResignationNamesTheFollowersThatLackTheSameRecords(t *testing.T) {
	withStaleReplica(t, new(int32(0)), func(t *testing.T, r *trio) {
		require.NoError(t, r.a.log.Truncate(t.Context(), 1))
		r.a.powerCycle()
		r.elect(r.c, r.a)
		r.a.catchUp(r.c)
		r.b.refuse(r.c)
		require.Equal(t, []int32{1}, r.c.asksToResign().Agreeing)
	})
}

func TestFollowerAtLevel1SetsCommittedRecordsAsideAndFollows(t *testing.T) {
	t.Run("told to cut", func(t *testing.T) {
		withStaleReplica(t, nil, func(t *testing.T, r *trio) {
			r.elect(r.c)
			r.b.catchUp(r.c)
			require.Equal(t, []int64{1}, r.b.keptAside())
		})
	})
	for name, c := range map[string]struct {
		purged int64
		kept   []int64
	}{"told to begin again": {0, []int64{0, 1}}, "behind a compaction": {3, nil}} {
		t.Run(name, func(t *testing.T) {
			withStaleReplica(t, nil, func(t *testing.T, r *trio) {
				r.elect(r.c)
				restart := FollowerReply{Action: ActionRestart, Purged: c.purged, Data: new(producers).encode()}
				require.NoError(t, r.b.Apply(t.Context(), r.role.LeaderEpoch, restart))
				require.Zero(t, r.b.Offsets().End)
				require.Equal(t, c.kept, r.b.keptAside())
			})
		})
	}
}

// keptForGood counts the copies that no later one displaces.
func (n *node) keptForGood() (copies int) {
	for _, name := range n.disk.Files() {
		if strings.Contains(name, ".aside/") && !strings.Contains(name, ".unconfirmed.") {
			copies++
		}
	}
	return copies
}

func TestFollowerInSyncKeepsCommittedRecordsWhenLeadersAlternate(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.role.LossyEpoch = new(int32(0))
		r.elect(r.a, r.b)
		committed := r.a.write("committed")
		r.b.catchUp(r.a)
		require.NoError(t, r.a.Await(t.Context(), committed))
		r.a.write("x", "y", "z")
		r.elect(r.b, r.a)
		r.b.write("p") // so b's epoch ends inside a's batch
		r.elect(r.a, r.b)
		r.a.write("q")
		r.elect(r.b, r.a)
		for r.a.fetch(r.b, 1<<20) {
			require.Contains(t, r.a.keys(), "0:committed", "it could be elected at any moment")
		}
		require.Equal(t, []string{"0:committed", "1:p"}, r.a.keys())
		require.ElementsMatch(t, []int64{1, 4}, r.a.keptAside())
	})
}

func TestCompactedLogThatBeginsAgainKeepsAllThatTheLeaderMayLack(t *testing.T) {
	withTrio(t, compacting(), func(t *testing.T, r *trio) {
		unclean := func(n *node) {
			r.role.LossyEpoch = new(r.role.LeaderEpoch + 1)
			r.elect(n)
		}
		unclean(r.a)
		r.a.write("shared")
		r.b.catchUp(r.a)
		r.a.write("lost")
		unclean(r.b)
		r.b.write("p")
		unclean(r.a)
		for range 4 {
			r.a.write("same")
		}
		r.a.compactFully()
		require.Greater(t, r.a.log.Compacted().Below, int64(2))
		unclean(r.b)
		r.a.catchUp(r.b)
		require.Equal(t, []string{"0:shared", "1:p"}, r.a.keys())
		require.Contains(t, r.a.keptAside(), int64(1))
	})
}

func TestWhatAnUncleanElectionGivesUpIsKeptForGoodThoughACrashLoweredTheWatermark(t *testing.T) {
	withStaleReplica(t, new(int32(0)), func(t *testing.T, r *trio) {
		r.a.powerCycle()
		require.EqualValues(t, 1, r.a.Offsets().HighWatermark)
		r.role.LossyEpoch = new(r.role.LeaderEpoch + 1)
		r.elect(r.c)
		r.a.catchUp(r.c)
		require.Equal(t, []int64{1}, r.a.keptAside())
		require.Equal(t, 1, r.a.keptForGood())
	})
}

// Only metadata that was restored too lets a leader write an epoch twice.
func TestFollowerThatEndsInsideTheLeadersBatchHasDiverged(t *testing.T) {
	diverge := func(t *testing.T, r *trio) {
		require.NoError(t, r.a.log.Truncate(t.Context(), 1))
		r.a.powerCycle()
		require.NoError(t, r.a.SetRole(t.Context(), r.role))
		r.a.write("x", "y")
	}
	t.Run("at Level2", func(t *testing.T) {
		withStaleReplica(t, new(int32(0)), func(t *testing.T, r *trio) {
			diverge(t, r)
			s, _ := r.b.ask(r.a, 1<<20)
			require.Equal(t, &TruncateRefusal{Offset: 1, HighWatermark: 2}, r.b.Apply(t.Context(), r.role.LeaderEpoch, s))
			require.Equal(t, []string{"0:first", "1:second"}, r.b.keys())
		})
	})
	t.Run("at Level1", func(t *testing.T) {
		withStaleReplica(t, nil, func(t *testing.T, r *trio) {
			diverge(t, r)
			r.b.catchUp(r.a)
			require.Equal(t, []int64{0, 1}, r.b.keptAside())
		})
	})
}

func TestOnlyAFullDiskSkipsTheCopyOfAnUnconfirmedTail(t *testing.T) {
	for fault, end := range map[error]int64{syscall.EIO: 2, syscall.ENOSPC: 1} {
		withStaleReplica(t, new(int32(0)), func(t *testing.T, r *trio) {
			r.b.powerCycle() // it forgets that its last record is committed
			r.elect(r.c)
			r.b.disk.Intercept(func(op simdisk.Op) error {
				if strings.Contains(op.Path, ".aside") {
					return fault
				}
				return nil
			})
			s, _ := r.b.ask(r.c, 1<<20)
			err := r.b.Apply(t.Context(), r.role.LeaderEpoch, s)
			require.Equal(t, end, r.b.Offsets().End, fault)
			require.Equal(t, end == 2, err != nil, err)
		})
	}
}
