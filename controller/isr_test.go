package controller_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/test/coordinators"
)

func (r *rig) revokeEligibility(ids ...int32) {
	r.t.Helper()
	for _, id := range ids {
		before := r.orders()
		answers, err := controller.OpReportLoss.Call(r.t.Context(), r, controller.Report[[]partition.Ref]{From: r.session(id), Body: []partition.Ref{{TopicPartition: orders, TopicID: r.topic(orders.Topic).ID}}})
		require.NoError(r.t, err)
		require.Equal(r.t, []partition.LossResult{{PartitionEpoch: before.PartitionEpoch + 1}}, answers)
	}
}

func (r *rig) elect(unclean bool) error {
	r.t.Helper()
	outcomes, err := controller.OpElectLeaders.Call(r.t.Context(), r, controller.Election{Unclean: unclean, Partitions: []rillog.TopicPartition{orders}})
	require.NoError(r.t, err)
	return errcode.Decode(outcomes[0].Code, &outcomes[0].Message)
}

func (r *rig) setCluster(name, value string) {
	r.t.Helper()
	require.NoError(r.t, errOf(controller.OpWriteShared.Call(r.t.Context(), r, []controller.SharedWrite{{Key: metadata.ClusterSettingsKey,
		Old: r.host.View.Image().Shared.Values[metadata.ClusterSettingsKey], New: metadata.Encode(metadata.NewSettings(map[string]string{name: value}))}})))
}

func TestAProposalHoldsOnlyForTheStateAndTheSessionsThatItNames(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.assign(1, 2, 3)
		leader, shrink := r.proposal(orders, 1, 2)
		for want, spoil := range map[error]func(*partition.Proposal){
			rillog.ErrUnknownTopicID:          func(p *partition.Proposal) { p.TopicID[0]++ },
			rillog.ErrUnknownTopicOrPartition: func(p *partition.Proposal) { p.Partition = -1 },
			rillog.ErrFencedLeaderEpoch:       func(p *partition.Proposal) { p.LeaderEpoch-- },
			rillog.ErrInvalidUpdateVersion:    func(p *partition.Proposal) { p.PartitionEpoch++ },
			rillog.ErrInvalidRequest:          func(p *partition.Proposal) { p.ISR = p.ISR[1:] },
		} {
			p := shrink
			spoil(&p)
			require.ErrorIs(t, r.send(leader, p), want)
		}
		require.ErrorIs(t, r.send(r.session(2), shrink), rillog.ErrNotLeader)
		require.ErrorIs(t, r.send(partition.BrokerSession{ID: 1, Epoch: leader.Epoch - 1}, shrink), rillog.ErrStaleBrokerEpoch)
		r.want("leader 1 replicas [1 2 3] isr [1 2 3] min 2")

		require.NoError(t, r.send(leader, shrink))
		verdicts, err := controller.OpAlterISR.Call(t.Context(), r, controller.Report[[]partition.Proposal]{From: leader, Body: []partition.Proposal{shrink}})
		require.NoError(t, err)
		assert.Equal(t, partition.ProposalResult{Code: errcode.Of(rillog.ErrInvalidUpdateVersion), Partition: r.orders()}, verdicts[0],
			"a leader that lost the reply learns what is committed")
		r.want("leader 1 replicas [1 2 3] isr [1 2] min 2")
	})
}

func TestADelayedProposalCannotAdmitAReplicaThatHasLostItsLogSince(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.assign(1, 2, 3)
		r.alter(1, 2)
		r.settle()
		leader, delayed := r.proposal(orders, 1, 2, 3)
		r.down(3)
		r.nodes[3].host.Self.Directory = "new"
		r.up(3)
		require.ErrorIs(t, r.send(leader, delayed), rillog.ErrIneligibleReplica)

		leader, delayed = r.proposal(orders, 1, 2, 3)
		r.revokeEligibility(3)
		require.ErrorIs(t, r.send(leader, delayed), rillog.ErrFencedLeaderEpoch)
		r.want("leader 1 replicas [1 2 3] isr [1 2] min 2")
	})
}

func TestProposalsAreCommittedTogether(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		var proposals []partition.Proposal
		for i, p := range r.create("orders", 40).Partitions {
			if p.Leader == 1 {
				_, proposal := r.proposal(rillog.TopicPartition{Topic: "orders", Partition: int32(i)}, 1)
				proposals = append(proposals, proposal)
			}
		}
		var commits atomic.Int32
		r.coord.intercept(func(commit func() error) error { commits.Add(1); return commit() })
		verdicts, err := controller.OpAlterISR.Call(t.Context(), r, controller.Report[[]partition.Proposal]{From: r.session(1), Body: append(proposals, proposals[0])})
		require.NoError(t, err)
		assert.Equal(t, errcode.Of(rillog.ErrInvalidUpdateVersion), verdicts[20].Code)
		s := r.stats()
		assert.Equal(t, []int{1, 20, 20, 20}, []int{int(commits.Load()), s.UnderReplicatedPartitions, s.UnderMinISRPartitions, int(s.ISRShrinks)})
	})
}

func TestALowerMinimumEmptiesTheELRInTheSameState(t *testing.T) {
	withBrokers(t, 3, func(_ *testing.T, r *rig) {
		r.assign(1, 2, 3)
		r.alter(1)
		r.want("leader 1 replicas [1 2 3] isr [1] min 2 elr [2 3]")
		r.setCluster("min.insync.replicas", "1")
		r.want("leader 1 replicas [1 2 3] isr [1] min 1")
		r.set("min.insync.replicas", "5")
		r.want("leader 1 replicas [1 2 3] isr [1] min 3")
		r.down(1)
		r.want("leader -1 replicas [1 2 3] isr [] min 3 elr [1]")
	})
}

func TestALastReplicaThatLostItsTailDoesNotLeadAgain(t *testing.T) {
	withBrokers(t, 3, func(_ *testing.T, r *rig) {
		r.assign(1, 2, 3)
		r.down(3, 2)
		r.revokeEligibility(1)
		r.up(3)
		r.want("leader -1 replicas [1 2 3] isr [] min 2 elr [2]")
		r.up(2)
		r.want("leader 2 replicas [1 2 3] isr [2] min 2")
	})
}

func TestWithNoReplicaEligibleTheBestOfAllLogsLeads(t *testing.T) {
	type (
		end   = log.End
		start = log.EpochStart
	)
	for _, c := range []struct {
		ends   [3]end
		leader int32
	}{
		{[3]end{{LastEpoch: 1, End: 90}, {LastEpoch: 2, End: 10}, {LastEpoch: 2, End: 11}}, 3},
		// Broker 3 was out of sync. Its later epoch counts only if it follows all that 2 has.
		{[3]end{{LastEpoch: -1}, {LastEpoch: 0, End: 6}, {LastEpoch: 1, End: 7, Epochs: []start{{Epoch: 0}, {Epoch: 1, Offset: 5}}}}, 2},
		{[3]end{{LastEpoch: -1}, {LastEpoch: 0, End: 5}, {LastEpoch: 1, End: 7, Epochs: []start{{Epoch: 0}, {Epoch: 1, Offset: 5}}}}, 3},
		{[3]end{{LastEpoch: 2, End: 11, Damaged: true}, {LastEpoch: 2, End: 11}, {LastEpoch: -1}}, 2},
		{[3]end{{LastEpoch: 2, End: 11, Damaged: true, Closed: true}, {LastEpoch: 2, End: 11}, {LastEpoch: -1}}, 2},
		{[3]end{{LastEpoch: 2, End: 11, Damaged: true}, {LastEpoch: 2, End: 5}, {LastEpoch: -1}}, metadata.NoBroker},
		{[3]end{{LastEpoch: -1, Closed: true}, {LastEpoch: 2, End: 5}, {LastEpoch: -1}}, metadata.NoBroker},
		{[3]end{{Damaged: true}, {Damaged: true}, {Damaged: true}}, metadata.NoBroker},
	} {
		withBrokers(t, 3, func(t *testing.T, r *rig) {
			r.assign(1, 2, 3)
			for i, e := range c.ends {
				r.nodes[int32(i+1)].peer.logEnds(orders, e)
			}
			r.revokeEligibility(3)
			r.down(3)
			r.revokeEligibility(1, 2)
			r.want("leader -1 replicas [1 2 3] isr [] min 2")
			assert.Equal(t, 1, r.stats().OfflinePartitions)
			r.up(3)
			require.Equal(t, c.leader, r.orders().Leader)
			if c.leader == metadata.NoBroker {
				r.nodes[1].peer.logEnds(orders, end{LastEpoch: 2, End: 11})
				r.until("the mended log leads", func() bool { return r.orders().Leader == 1 })
			}
		})
	}
}

func TestAnUncleanElectionHappensOnlyWhenAllowedAndThenAtOnce(t *testing.T) {
	for _, allow := range []func(*rig){
		func(r *rig) { r.set("unclean.leader.election.enable", "true") },
		func(r *rig) { r.setCluster("unclean.leader.election.enable", "true") },
		func(r *rig) { require.NoError(r.t, r.elect(true)) },
	} {
		withBrokers(t, 3, func(t *testing.T, r *rig) {
			r.assign(3, 1, 2)
			r.nodes[2].peer.logEnds(orders, log.End{End: 5})
			r.set("min.insync.replicas", "1")
			r.alter(3)
			require.ErrorIs(t, r.elect(true), rillog.ErrElectionNotNeeded)
			r.down(3)
			r.want("leader -1 replicas [3 1 2] isr [] min 1 elr [3]")
			allow(r)
			r.want("leader 2 replicas [3 1 2] isr [2] min 1")
			assert.EqualValues(t, 1, r.stats().UncleanElections)
		})
	}
}

func TestAnUncleanElectionThatFailedIsNotHeldLater(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.assign(2, 3)
		r.set("min.insync.replicas", "1")
		r.down(3, 2)
		require.ErrorIs(t, r.elect(true), rillog.ErrEligibleLeadersNotAvailable)
		r.up(3)
		r.want("leader -1 replicas [2 3] isr [] min 1 elr [2]")
	})
}

func TestThePreferredLeaderReturnsOnRequest(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		r.assign(2, 1)
		require.ErrorIs(t, r.elect(false), rillog.ErrElectionNotNeeded)
		r.down(2)
		r.up(2)
		require.ErrorIs(t, r.elect(false), rillog.ErrPreferredLeaderNotAvailable)
		r.alter(1, 2)
		r.want("leader 1 replicas [2 1] isr [1 2] min 2")
		r.create("balanced", 2)
		outcomes, err := controller.OpElectLeaders.Call(t.Context(), r, controller.Election{All: true})
		require.NoError(t, err)
		assert.Equal(t, []controller.PartitionResult{{TopicPartition: orders}}, outcomes)
		r.want("leader 2 replicas [2 1] isr [1 2] min 2")
	})
}

func TestThePreferredLeaderReturnsOnATimerUnlessThatIsOff(t *testing.T) {
	for _, off := range []bool{false, true} {
		coordinators.OnEachBackend(t, func(t *testing.T, b coordinators.Backend) {
			r := newRig(t, b, 1)
			r.cfg.LeaderRebalanceInterval, r.cfg.DisableLeaderRebalance = 50*time.Millisecond, off
			r.up(1, 2)
			r.assign(2, 1)
			r.down(2)
			r.up(2)
			r.alter(1, 2)
			if off {
				r.letRetriesRun()
				assert.EqualValues(t, 1, r.orders().Leader)
			} else {
				r.until("broker 2 leads", func() bool { return r.orders().Leader == 2 })
			}
		})
	}
}

func TestSharedKeysChangeAtomicallyAndReachEveryBroker(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		write := func(writes ...controller.SharedWrite) error {
			return errOf(controller.OpWriteShared.Call(t.Context(), r, writes))
		}
		alice := controller.SharedWrite{Key: metadata.UserPrefix + "alice", New: []byte("a")}
		bob := controller.SharedWrite{Key: metadata.UserPrefix + "bob", New: []byte("b")}
		require.NoError(t, write(alice))
		require.ErrorIs(t, write(bob, alice), rillog.ErrInvalidUpdateVersion)
		require.ErrorIs(t, write(controller.SharedWrite{Key: metadata.ClusterIDKey, New: []byte("x")}), rillog.ErrInvalidRequest)
		require.ErrorIs(t, write(controller.SharedWrite{Key: metadata.ClusterSettingsKey, New: []byte(`{"config":{"min.insync.replicas":"0"}}`)}), rillog.ErrInvalidConfig)
		require.NoError(t, errOf(controller.OpAwaitApplied.Call(t.Context(), r, 2)))
		assert.Equal(t, map[string][]byte{alice.Key: alice.New}, r.nodes[2].host.View.Image().Shared.Values)

		require.NoError(t, write(bob, controller.SharedWrite{Key: alice.Key, Old: alice.New}))
		r.down(1)
		r.up(3)
		assert.Equal(t, map[string][]byte{bob.Key: bob.New}, r.nodes[3].host.View.Image().Shared.Values)
	})
}
