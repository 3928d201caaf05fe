package controller_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/test/coordinators"
)

// move cancels if it is given no replicas.
func (r *rig) move(replicas ...int32) error {
	outcomes, err := controller.OpReassign.Call(r.t.Context(), r, []controller.Reassignment{{TopicPartition: orders, Replicas: replicas}})
	if err != nil {
		return err
	}
	return errcode.Decode(outcomes[0].Code, &outcomes[0].Message)
}

func TestAMoveDropsOldReplicasOnlyOnceAllItsTargetsAreInSync(t *testing.T) {
	withBrokers(t, 4, func(t *testing.T, r *rig) {
		r.assign(1, 2)
		require.NoError(t, r.move(4, 3, 2))
		r.want("leader 1 replicas [1 2 4 3] isr [1 2] min 2 adding [3 4] removing [1]")
		assert.Equal(t, 1, r.stats().ReassigningPartitions)
		r.alter(1, 3, 4)
		r.want("leader 1 replicas [1 2 4 3] isr [1 3 4] min 2 adding [3 4] removing [1]")
		r.alter(1, 2, 3, 4)
		r.want("leader 4 replicas [4 3 2] isr [2 3 4] min 2")

		require.NoError(t, r.move(3, 4, 2))
		r.want("leader 4 replicas [3 4 2] isr [2 3 4] min 2")
		require.NoError(t, r.move(2))
		r.want("leader 2 replicas [2] isr [2] min 1")
		assert.Contains(t, r.storedKeys()[metadata.AssignmentKey("orders")], `"partitions":{"0":[2]},"adding_replicas":{},"removing_replicas":{}`)
	})
}

func TestAMoveCanBeReplacedOrCancelledUnlessThatLosesRecords(t *testing.T) {
	withBrokers(t, 4, func(t *testing.T, r *rig) {
		r.assign(2, 1)
		require.ErrorIs(t, r.move(), rillog.ErrNoReassignmentInProgress)
		for _, bad := range [][]int32{{}, {1, 1}, {-1}, {9}} {
			require.ErrorIs(t, r.move(bad...), rillog.ErrInvalidReplicaAssignment)
		}
		require.NoError(t, r.move(3, 1))
		require.NoError(t, r.move(4, 1))
		r.want("leader 2 replicas [2 1 4] isr [1 2] min 2 adding [4] removing [2]")
		require.NoError(t, r.move())
		r.want("leader 2 replicas [2 1] isr [1 2] min 2")

		require.NoError(t, r.move(3, 4))
		r.alter(1, 2, 3)
		r.revokeEligibility(1, 2)
		require.ErrorIs(t, r.move(), rillog.ErrInvalidReplicaAssignment)
		r.alter(3, 1)
		require.NoError(t, r.move())
		r.want("leader 1 replicas [2 1] isr [1] min 2")
	})
}

func TestAMoveEndsWhicheverStepItsControllerDiesAt(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, b coordinators.Backend, step int) bool {
		r := startRig(t, b, 4)
		r.assign(2, 3)
		died := r.coord.dieAt(step)
		if r.move(3, 4) == nil && !died() {
			_ = r.send(r.proposal(orders, 2, 3, 4)) // the controller may die of it
		}
		if !died() {
			r.settle()
		}
		cut := died()
		r.down(1)
		if p := r.orders(); len(p.Adding) > 0 || step == 1 {
			assert.Len(t, r.nodes[2].peer.roles(), 1, "the old replica stays until the new one is in sync")
			require.NoError(t, r.move(3, 4))
			r.alter(2, 3, 4)
		}
		r.want("leader 3 replicas [3 4] isr [3 4] min 2")
		assert.Zero(t, r.stats().ReplicasToDelete)
		assert.Contains(t, r.storedKeys()[metadata.AssignmentKey("orders")], `{"0":[3,4]},"adding_replicas":{}`)
		return cut
	})
}

func TestAReplicaRemovedWhileItsBrokerWasAwayIsDeletedOnItsReturnUnlessItIsWantedAgain(t *testing.T) {
	withBrokers(t, 4, func(t *testing.T, r *rig) {
		r.assign(2, 3, 4)
		r.down(3, 4)
		require.NoError(t, r.move(2))
		r.down(1)
		s := r.stats()
		assert.Equal(t, [2]int{2, 2}, [2]int{s.ReplicasToDelete, s.ReplicasIneligibleToDelete})
		require.NoError(t, r.move(2, 4))

		var orders atomic.Int32
		r.nodes[4].peer.failWith(func(context.Context, rillog.TopicPartition) error { orders.Add(1); return nil })
		r.up(4)
		assert.EqualValues(t, 1, orders.Load(), "a role, and no order to delete")
		r.up(3)
		r.want("leader 2 replicas [2 4] isr [2] min 1 adding [4]")
		assert.Zero(t, r.stats().ReplicasToDelete)
	})
}

func TestAReplicaThatIsMovedBackGetsItsRoleOnlyAfterItsDeletion(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		r.assign(1, 2)
		var deleting atomic.Bool
		resume := make(chan struct{})
		r.nodes[2].peer.failWith(func(context.Context, rillog.TopicPartition) error { deleting.Store(true); <-resume; return nil })
		require.NoError(t, r.move(1))
		r.until("the deletion begins", deleting.Load)
		require.NoError(t, r.move(1, 2))
		close(resume)
		r.want("leader 1 replicas [1 2] isr [1] min 1 adding [2]")
	})
}

func TestDefaultTopicsGrowWithoutFallingBelowTheirMinimum(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		shape := func() [3]int {
			p := r.orders()
			require.GreaterOrEqual(t, len(p.ISR), int(p.MinISR), "writes must go on")
			return [3]int{len(p.Replicas), len(p.Adding), int(p.MinISR)}
		}
		r.create("orders", 6)
		_, err := controller.OpEnsureInternalTopic.Call(t.Context(), r, kafka.TransactionTopic)
		require.NoError(t, err)
		_, err = controller.OpCreateTopic.Call(t.Context(), r, controller.NewTopic{Name: "single", Partitions: 1, ReplicationFactor: 1})
		require.NoError(t, err)

		r.up(2)
		assert.Equal(t, [3]int{2, 1, 1}, shape())
		r.down(2)
		r.up(3)
		assert.Equal(t, [3]int{3, 2, 1}, shape())
		r.alter(1, 3)
		assert.Equal(t, [3]int{3, 1, 2}, shape())
		r.up(2)
		r.alter(1, 2, 3)
		r.up(4)
		assert.Equal(t, [3]int{3, 0, 2}, shape())

		assert.Len(t, r.topic(kafka.TransactionTopic).Partitions[0].Replicas, 3)
		assert.Len(t, r.topic("single").Partitions[0].Replicas, 1)
		first := map[int32]int{}
		for _, p := range r.topic("orders").Partitions {
			first[p.Replicas[0]]++
		}
		assert.Equal(t, map[int32]int{1: 2, 2: 2, 3: 2}, first)

		require.NoError(t, r.move(1, 2))
		assert.Equal(t, [3]int{2, 0, 2}, shape(), "a chosen number stays")
	})
}

func TestGrowthTurnsFromADeadNewReplicaToALiveBroker(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 1)
		r.up(2)
		r.alter(1, 2)
		r.up(3)
		r.down(3)
		r.up(4)
		assert.ElementsMatch(t, []int32{1, 2, 4}, r.orders().Replicas)
		r.up(3, 5)
		assert.Empty(t, r.nodes[3].peer.roles())
		r.down(3, 4)
		assert.ElementsMatch(t, []int32{1, 2, 5}, r.orders().Replicas)

		r.alter(1, 2, 5)
		r.up(3)
		r.down(5)
		assert.ElementsMatch(t, []int32{1, 2, 5}, r.orders().Replicas, "one that has been in sync stays")
	})
}

func TestTheDefaultReplicationFactorCountsAbsentBrokers(t *testing.T) {
	withBrokers(t, 3, func(_ *testing.T, r *rig) {
		r.down(3, 2)
		r.restart()
		r.create("orders", 1)
		r.want("leader 1 replicas [1 2 3] isr [1] min 2 elr [2 3]")
	})
}

func TestReplicasAndLeadersAreSpreadOverBrokersAndRacks(t *testing.T) {
	coordinators.OnEachBackend(t, func(t *testing.T, b coordinators.Backend) {
		r := newRig(t, b, 1)
		for i, rack := range []string{"a", "a", "b", "b", "c", "c"} {
			r.broker(int32(i + 1)).host.Self.Rack = rack
			r.up(int32(i + 1))
		}
		partitions := r.create("wide", 24).Partitions
		for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
			partitions = append(partitions, r.create(name, 1).Partitions...)
		}
		leaders, replicas := map[int32]int{}, map[int32]int{}
		for _, p := range partitions {
			racks := map[string]bool{}
			for _, id := range p.Replicas {
				replicas[id]++
				racks[r.nodes[id].host.Self.Rack] = true
			}
			leaders[p.Leader]++
			assert.Len(t, racks, 3)
		}
		for id := range r.nodes {
			assert.Equal(t, 5, leaders[id])
			assert.InDelta(t, 15, replicas[id], 1)
		}
	})
}
