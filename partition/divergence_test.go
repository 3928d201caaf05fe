package partition

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/replication"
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
	refusal := n.CheckCut(s)
	require.Equal(n.t, &replication.Refusal{Offset: 1, HighWatermark: 2}, refusal)
	require.Equal(n.t, refusal, n.Apply(n.t.Context(), n.LeaderEpoch(), s))
	leader.Refused(n.feed, *refusal)
}

func (n *node) asksToResign() *metadata.Resignation {
	n.t.Helper()
	proposal, again := n.Review(replication.Review{Now: time.Now()})
	require.True(n.t, again)
	require.Equal(n.t, n.LeaderEpoch(), proposal.LeaderEpoch)
	return proposal.Resignation
}

func TestRefusedLeaderCommitsNothingWhateverBecomesOfItsISR(t *testing.T) {
	withStaleReplica(t, new(int32(0)), func(t *testing.T, r *trio) {
		r.elect(r.c, r.b)
		pending := r.c.write("other")
		r.b.refuse(r.c)
		want := &metadata.Resignation{Divergence: metadata.Divergence{Leader: 3, Follower: 2, Offset: 1, HighWatermark: 2}, LastEpoch: 1}

		shrink := func() {
			r.role.ISR, r.role.PartitionEpoch = []int32{3}, r.role.PartitionEpoch+1
			require.NoError(t, r.c.SetRole(t.Context(), r.role))
		}
		for _, change := range []func(){shrink, func() { r.elect(r.c) }} {
			change()
			require.ErrorIs(t, r.c.Await(t.Context(), pending), base.ErrNotLeader)
			_, err := r.c.append(r.c.encode(batch.NoProducer(), time.Now().UnixMilli(), "more"))
			require.ErrorIs(t, err, base.ErrNotLeader)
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
				restart := replication.Supply{Step: replication.Restart, Purged: c.purged, Data: new(producers).encode()}
				require.NoError(t, r.b.Apply(t.Context(), r.role.LeaderEpoch, restart))
				require.Zero(t, r.b.Offsets().End)
				require.Equal(t, c.kept, r.b.keptAside())
			})
		})
	}
}
