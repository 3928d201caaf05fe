package controller_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/test/coordinators"
)

func TestLeadershipPassesToAReplicaInSyncAndThenToAnEligibleOne(t *testing.T) {
	withBrokers(t, 4, func(_ *testing.T, r *rig) {
		r.assign(2, 3, 4)
		r.want("leader 2 replicas [2 3 4] isr [2 3 4] min 2")
		r.down(2)
		r.want("leader 3 replicas [2 3 4] isr [3 4] min 2")
		r.down(4)
		r.want("leader 3 replicas [2 3 4] isr [3] min 2 elr [4]")
		r.down(3)
		r.up(2)
		r.want("leader -1 replicas [2 3 4] isr [] min 2 elr [3 4]")
		r.up(4)
		r.want("leader 4 replicas [2 3 4] isr [4] min 2 elr [3]")
		r.alter(4, 2)
		r.want("leader 4 replicas [2 3 4] isr [2 4] min 2")
	})
}

func TestEachNewControllerHasTheNextEpochAndFinishesTheElections(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.assign(1, 2, 3)
		assert.EqualValues(t, 1, r.stats().Epoch)
		r.down(1)
		r.want("leader 2 replicas [1 2 3] isr [2 3] min 2")
		s := r.stats()
		assert.Equal(t, [3]int{2, 2, 1}, [3]int{int(s.Epoch), s.Brokers, s.PreferredLeaderImbalance})
		assert.Equal(t, r.host.Self.ID, s.ActiveController)

		r.up(1)
		_, err := controller.OpCreateTopic.Call(t.Context(), r.nodes[1], spec("other", 1))
		require.ErrorIs(t, err, rillog.ErrNotController)
	})
}

func TestABounceBetweenTwoLooksIsADeathAndABirth(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.assign(2, 3)
		before, bounced := r.orders(), r.nodes[2]
		held, resume := r.holdCommits()
		go func() { _, _ = controller.OpReserveProducerIDs.Call(t.Context(), r.nodes[1], struct{}{}) }()
		r.until("the controller is busy", held.Load)
		bounced.halt()
		bounced.host.Self.Host, bounced.host.Self.Port = "moved", 9093
		r.launch(bounced)
		r.until("the broker is back", func() bool { return r.session(2).Epoch > 0 })
		close(resume)

		after := r.orders()
		assert.EqualValues(t, 3, after.Leader)
		assert.Greater(t, after.LeaderEpoch, before.LeaderEpoch)
		assert.Equal(t, r.session(2).Epoch, bounced.peer.lastStamp().BrokerEpoch)
		assert.Equal(t, r.host.View.Image(), bounced.host.View.Image())
		b, _ := r.nodes[3].host.View.Image().Broker(2)
		assert.Equal(t, "moved:9093", fmt.Sprint(b.Host, ":", b.Port))
	})
}

func TestABrokerWithAnEmptiedDiskLeavesEveryISRAndELR(t *testing.T) {
	withBrokers(t, 3, func(_ *testing.T, r *rig) {
		r.assign(2, 3)
		r.down(2, 3)
		r.nodes[2].host.Self.Directory = "new"
		r.up(2)
		r.want("leader -1 replicas [2 3] isr [] min 2 elr [3]")
		r.up(3)
		r.want("leader 3 replicas [2 3] isr [3] min 2")
	})
}

func TestAnEmptiedDiskIsNoticedByAControllerThatNeverSawTheBrokerGo(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, b coordinators.Backend, step int) bool {
		r := startRig(t, b, 2)
		r.assign(1, 2)
		r.stop()
		r.host.Self.Directory = "new"
		died := r.coord.dieAt(step)
		_ = r.start() // it fails if the cut comes first
		r.stop()
		r.coord.onCommit.Store(nil)
		r.up(1)
		assert.Equal(t, "leader -1 replicas [1 2] isr [] min 2 elr [2]", spell(r.orders()))
		return died()
	})
}

func TestADiskEmptiedWhileATopicIsUnreadableLeavesItsISROnceItIsMended(t *testing.T) {
	const key, repaired = "/config/topics/orders", `{"config":{}}`
	for _, mend := range []func(*rig){
		func(r *rig) {
			r.operate(key, repaired)
			r.until("the topic is back", func() bool { return r.topic("orders") != nil })
		},
		func(r *rig) { r.overwrite(key, repaired); r.up(1, 2, 3) },
	} {
		withBrokers(t, 4, func(_ *testing.T, r *rig) {
			r.assign(2, 3, 4)
			r.overwrite(key, `[]`)
			r.nodes[2].host.Self.Directory, r.nodes[3].host.Self.Directory = "new 2", "new 3"
			r.up(1, 2, 3)
			r.echoed()
			mend(r)
			r.want("leader -1 replicas [2 3 4] isr [] min 2 elr [4]")
			r.up(4)
			r.alter(4, 2, 3)
			r.down(1)
			r.want("leader 4 replicas [2 3 4] isr [2 3 4] min 2")
		})
	}
}

func TestADirectoryThatRefusesTheClusterChangesNothing(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.assign(2, 3)
		r.down(3, 2)
		own := r.nodes[2].host.Self.Directory
		for _, id := range []int32{2, 7} {
			n := r.broker(id)
			n.host.Self.Directory = "foreign"
			n.peer.foreign.Store(true)
			r.launch(n)
			r.until("the broker is a member", func() bool { _, alive := r.host.View.Image().Broker(id); return alive })
			r.down(id)
			n.peer.foreign.Store(false)
		}
		r.echoed()
		assert.Empty(t, r.stored(metadata.RegistrationKey(7)))
		r.nodes[2].host.Self.Directory = own
		r.up(2)
		r.want("leader 2 replicas [2 3] isr [2] min 2 elr [3]")
	})
}

func TestASlowBrokerDelaysNoOtherAndThenCatchesUp(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		slow, resume := r.nodes[2], make(chan struct{})
		slow.peer.failWith(func(context.Context, rillog.TopicPartition) error { <-resume; return nil })
		for _, name := range []string{"a", "b", "c"} {
			r.create(name, 2)
		}
		assert.Len(t, r.peer.roles(), 6)
		assert.Empty(t, slow.peer.roles())
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, errOf(controller.OpAwaitApplied.Call(ctx, r, 2)), context.DeadlineExceeded)
		require.ErrorIs(t, errOf(controller.OpAwaitApplied.Call(t.Context(), r, 7)), rillog.ErrBrokerNotAvailable)

		close(resume)
		require.NoError(t, errOf(controller.OpAwaitApplied.Call(t.Context(), r, 2)))
		assert.Len(t, slow.peer.roles(), 6)
		assert.Equal(t, r.host.View.Image(), slow.host.View.Image())
	})
}

func TestADeathCostsOnlyThePartitionsOfTheDeadBroker(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		s := spec("orders", controller.Default)
		s.Assignment = append(slices.Repeat([][]int32{{1, 2}}, 50), []int32{3, 2})
		_, err := controller.OpCreateTopic.Call(t.Context(), r, s)
		require.NoError(t, err)
		r.settle()
		r.peer.takeDeltas()
		var commits atomic.Int32
		r.coord.intercept(func(commit func() error) error { commits.Add(1); return commit() })
		r.down(3)

		deltas := r.peer.takeDeltas()
		require.Len(t, deltas, 1)
		assert.Empty(t, deltas[0].Topics)
		assert.Len(t, deltas[0].Partitions["orders"], 1)
		assert.EqualValues(t, 2, r.topic("orders").Partitions[50].Leader)

		commits.Store(0)
		r.down(2)
		assert.EqualValues(t, 1, commits.Load(), "the states of 51 partitions fit one commit")
	})
}

func TestDeletionWaitsForAnAbsentBrokerButItsCallerDoesNot(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.assign(2, 3)
		old := r.topic("orders").ID
		r.down(3)
		require.NoError(t, r.delete("orders"))
		assert.Nil(t, r.topic("orders"))
		assert.Empty(t, r.nodes[2].peer.roles())
		r.down(1)
		_, err := controller.OpCreateTopic.Call(t.Context(), r, spec("orders", 1))
		require.ErrorContains(t, err, "still being deleted")
		s := r.stats()
		assert.Equal(t, []int{0, 1, 1, 1, 1}, []int{s.Topics, s.TopicsToDelete, s.ReplicasToDelete, s.TopicsIneligibleToDelete, s.ReplicasIneligibleToDelete})

		r.up(3)
		assert.Empty(t, r.nodes[3].peer.roles())
		assert.Zero(t, r.stats().TopicsToDelete)
		assert.NotEqual(t, old, r.create("orders", 1).ID)
	})
}

func TestAStoppingBrokerHandsOverAndStaysOutUnderAnyController(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, b coordinators.Backend, step int) bool {
		r := startRig(t, b, 3)
		r.assign(2, 3)
		died := r.coord.dieAt(step)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan error, 1)
		go func() {
			ended <- errOf(controller.OpSetBrokerStatus.Call(ctx, r.nodes[1], controller.Report[metadata.BrokerStatus]{From: r.session(2), Body: metadata.BrokerStopping}))
		}()
		r.until("the call ends or the controller dies", func() bool { return len(ended) > 0 || died() })
		cancel()
		<-ended
		cut := died()
		r.down(1)
		if step == 1 {
			require.NoError(t, errOf(controller.OpSetBrokerStatus.Call(t.Context(), r, controller.Report[metadata.BrokerStatus]{From: r.session(2), Body: metadata.BrokerStopping})))
		}
		r.want("leader 3 replicas [2 3] isr [3] min 2 elr [2]")
		require.NoError(t, errOf(controller.OpSetBrokerStatus.Call(t.Context(), r, controller.Report[metadata.BrokerStatus]{From: r.session(2), Body: metadata.BrokerActive})))
		require.ErrorIs(t, r.send(r.proposal(orders, 3, 2)), rillog.ErrIneligibleReplica)

		require.NoError(t, errOf(controller.OpSetBrokerStatus.Call(t.Context(), r, controller.Report[metadata.BrokerStatus]{From: r.session(3), Body: metadata.BrokerStopping})))
		r.want("leader 3 replicas [2 3] isr [3] min 2 elr [2]")
		r.nodes[1].coord.onCommit.Store(nil)
		r.up(1)
		r.down(2, 3)
		r.up(2)
		r.want("leader 2 replicas [2 3] isr [2] min 2 elr [3]")
		return cut
	})
}

func TestAnImpairedBrokerGivesUpItsPartitionsUntilItRecovers(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		stand := func(id int32, s metadata.BrokerStatus) {
			require.NoError(t, errOf(controller.OpSetBrokerStatus.Call(t.Context(), r, controller.Report[metadata.BrokerStatus]{From: r.session(id), Body: s})))
		}
		r.assign(2, 1)
		stand(2, metadata.BrokerImpaired)
		r.want("leader 1 replicas [2 1] isr [1] min 2 elr [2]")

		from, delayed := r.proposal(orders, 1, 2)
		require.ErrorIs(t, r.send(from, delayed), rillog.ErrIneligibleReplica)
		stand(2, metadata.BrokerActive)
		require.ErrorIs(t, r.send(from, delayed), rillog.ErrInvalidUpdateVersion, "the leader has given this proposal up")

		stand(2, metadata.BrokerImpaired)
		stand(1, metadata.BrokerImpaired)
		r.want("leader -1 replicas [2 1] isr [] min 2 elr [1 2]")
		stand(2, metadata.BrokerActive)
		r.want("leader 2 replicas [2 1] isr [2] min 2 elr [1]")
		require.ErrorIs(t, errOf(controller.OpSetBrokerStatus.Call(t.Context(), r, controller.Report[metadata.BrokerStatus]{From: r.session(1), Body: 9})), rillog.ErrInvalidRequest)
	})
}

func TestAControllerWhoseSessionExpiresHandlesNoQueuedRequest(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		held, resume := r.holdCommits()
		results := make(chan error)
		go func() { _, err := controller.OpReserveProducerIDs.Call(t.Context(), r, struct{}{}); results <- err }()
		r.until("the controller is busy", held.Load)
		const waiting = 50
		for range waiting {
			go func() { _, err := controller.OpStats.Call(t.Context(), r, struct{}{}); results <- err }()
		}
		r.until("the requests wait", func() bool { return controller.Queued(r.Engine) >= waiting })
		r.coord.expire(t)
		r.until("the end is queued", func() bool { return controller.Queued(r.Engine) > waiting })
		close(resume)
		for range waiting + 1 {
			require.ErrorIs(t, <-results, rillog.ErrNotController)
		}
		assert.False(t, slices.ContainsFunc(r.stats().Events, func(e controller.EventStats) bool { return e.Name == "countStats" }), "none was handled")
	})
}

func TestEventsAreTimedInTheQueueAndInHandling(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const delay = 20 * time.Millisecond
		held, resume := r.holdCommits()
		done := make(chan error)
		go func() { _, err := controller.OpReserveProducerIDs.Call(t.Context(), r, struct{}{}); done <- err }()
		r.until("the controller is busy", held.Load)
		go func() { _, err := controller.OpReadConsumerKeys.Call(t.Context(), r, ""); done <- err }()
		r.until("a request waits", func() bool { return controller.Queued(r.Engine) > 0 })
		time.Sleep(2 * delay)
		close(resume)
		require.NoError(t, <-done)
		require.NoError(t, <-done)

		events := map[string]controller.EventStats{}
		for _, e := range r.stats().Events {
			events[e.Name] = e
		}
		assert.EqualValues(t, 1, events["elected"].Count)
		assert.GreaterOrEqual(t, events["reserveProducerIDs"].MaxHandlingTime, delay)
		assert.GreaterOrEqual(t, events["readConsumerKeys"].QueueTime, delay)
	})
}

func TestClosedMetadataIsRefusedAndLeftAsItIs(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 1)
		r.overwrite(metadata.ClusterIDKey, `{"version":"1","id":"x","closed":"the metadata has moved"}`)
		before := r.storedKeys()
		err := r.start()
		require.ErrorIs(t, err, rillog.ErrInconsistentClusterID)
		require.ErrorContains(t, err, "has moved")
		assert.Equal(t, before, r.storedKeys())
	})
}
