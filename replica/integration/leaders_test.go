package integration_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
)

func TestOneReplicaOfThreeHasEveryRecordThoughItNeverHeardThatTheyWereCommitted(t *testing.T) {
	withBystanders(t, nil, func(t *testing.T, o *orders) {
		o.send(3)
		require.Less(t, o.on(o.c).Offsets().HighWatermark, int64(3))
		o.PowerOff(o.a, o.b)
		require.Equal(t, o.c, o.leader())
		o.PowerOff(o.c)
		o.Restart(o.c)
		require.Equal(t, o.c, o.leader())
		o.set("min.insync.replicas", "1")
		o.Await("the leader to hear of it", func() bool { return o.on(o.c).MinISR() == 1 })
		o.verify()
	})
}

func TestReplicasAgreeAfterEachHasLedWithoutHearingFromTheOthers(t *testing.T) {
	withBystanders(t, nil, func(t *testing.T, o *orders) {
		o.send(1)
		o.cutReplicasApart()
		o.sendToLeader("kept")
		o.acked = append(o.acked, "kept")
		o.elect(o.b)
		o.sendToLeader("lost")
		o.sendToLeader("lost")
		o.elect(o.c)
		o.sendToLeader("lost")
		o.elect(o.b)
		o.elect(o.a)
		o.Heal()
		o.send(1)
		o.verifyEach()
	})
}

func TestAFollowerThatSleptThroughTwoLeadersCutsWhatTheyNeverHad(t *testing.T) {
	withBystanders(t, nil, func(t *testing.T, o *orders) {
		o.send(1)
		o.Cut(o.a, o.b)
		o.sendToLeader("lost")
		o.Await("one follower to have it", func() bool { return o.on(o.c).Offsets().End == 2 })
		o.Pause(o.c)
		o.elect(o.b)
		o.Heal()
		o.send(2)
		o.elect(o.a)
		o.Resume(o.c)
		o.verifyEach()
	})
}

func TestANewLeaderNeitherGivesOutItsOldWatermarkNorAdmitsAFollowerAtIt(t *testing.T) {
	withBystanders(t, nil, func(t *testing.T, o *orders) {
		lift := o.throttle()
		o.Stop(o.c)
		synctest.Wait()
		o.send(1)
		// The follower's report commits the second record, and no reply tells it so.
		release := o.holdDisk(o.b)
		committed := o.sendAsync()
		synctest.Wait()
		o.CutOneWay(o.a, o.b)
		release()
		committed()
		o.Cut(o.a, o.b)
		o.elect(o.b)
		require.EqualValues(t, 1, o.on(o.b).Offsets().HighWatermark)

		o.Restart(o.c)
		o.Await("the follower's report", func() bool { return o.on(o.b).ReplicaEnds()[o.c] == 1 })
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := o.admin.EndOffsets(brief, "orders")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotContains(t, o.describe().ISR, o.c)

		o.Heal()
		lift()
		ends, err := o.admin.EndOffsets(t.Context(), "orders")
		require.NoError(t, err)
		require.EqualValues(t, 2, ends[0].Offset)
		o.verifyEach()
	})
}

// dropC has c leave the ISR. Once released it catches up, and the leader asks for it back.
func (o *orders) dropC() (release func()) {
	o.send(1)
	release = o.holdDisk(o.c)
	o.send(1)
	o.awaitISR(o.a, o.a, o.b)
	o.awaitISR(o.b, o.a, o.b)
	return release
}

func TestALeaderThatHasNotHeardOfAnExpansionWaitsForTheNewMember(t *testing.T) {
	withBystanders(t, nil, func(t *testing.T, o *orders) {
		release := o.dropC()
		o.CutOneWay(o.Controller(), o.a)
		release()
		o.awaitISR(o.b, o.a, o.b, o.c)
		require.NotContains(t, o.on(o.a).ISR(), o.c)

		o.Cut(o.a, o.c)
		wait := o.sendAsync()
		time.Sleep(2 * time.Second)
		require.EqualValues(t, 3, o.on(o.a).ReplicaEnds()[o.b])
		require.EqualValues(t, 2, o.on(o.a).Offsets().HighWatermark)
		o.Heal()
		wait()
		o.verifyEach()
	})
}

func TestALateProposalDoesNotAdmitAReplicaWhoseDiskWasEmptiedMeanwhile(t *testing.T) {
	withBystanders(t, nil, func(t *testing.T, o *orders) {
		const delay = 4 * time.Second
		release := o.dropC()
		o.Delay(o.a, o.Controller(), delay)
		release()
		o.Await("the follower to catch up", func() bool { return o.on(o.a).ReplicaEnds()[o.c] == 2 })
		time.Sleep(300 * time.Millisecond)
		o.Cut(o.a, o.c)
		o.Stop(o.c)
		o.EmptyDisk(o.c)
		o.Restart(o.c)
		for range 2 * delay / (100 * time.Millisecond) {
			time.Sleep(100 * time.Millisecond)
			require.NotContains(t, o.on(o.b).ISR(), o.c)
		}
		require.Zero(t, o.on(o.c).Offsets().End)
		o.Heal()
		o.verifyEach()
	})
}

func TestALeaderThatCannotReachTheControllerCommitsNothingAloneAndIsReplaced(t *testing.T) {
	withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
		o.elect(o.b)
		o.send(1)
		o.Cut(o.a, o.b)
		o.send(2)
		require.NotEqual(t, o.b, o.on(o.a).Leader())
		require.EqualValues(t, 1, o.on(o.b).Offsets().HighWatermark)
		o.Heal()
		o.verifyEach()
	})
}

func TestALeaderThatCannotReachTheControllerStaysIfTheOthersCouldNotCommit(t *testing.T) {
	withBystanders(t, map[string]string{"min.insync.replicas": "3"}, func(t *testing.T, o *orders) {
		o.send(1)
		o.Cut(o.a, o.Controller())
		time.Sleep(20 * time.Second)
		o.send(1)
		require.Equal(t, o.a, o.on(o.b).Leader())
		o.Heal()
	})
}

func TestAControllerThatReachesNoBrokerGivesWay(t *testing.T) {
	withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
		o.send(1)
		o.Cut(o.a, o.b)
		o.Cut(o.a, o.c)
		o.Await("the others to go on", func() bool { return o.on(o.b).Leader() != o.a && len(o.on(o.b).ISR()) == 2 })
		o.send(1)
		o.Heal()
		o.verifyEach()
	})
}

func TestASendWhoseReplyIsLostIsWrittenOnceThoughEveryReplicaRestarts(t *testing.T) {
	withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
		o.send(1)
		o.LoseReplies(brokertest.Clients, o.a)
		wait := o.sendAsync()
		o.Await("the commit", func() bool { return o.on(o.a).Offsets().HighWatermark == 2 })
		o.PowerOff(o.IDs()...)
		o.Heal()
		o.Restart(o.b, o.c)
		wait()
		o.Restart(o.a)
		o.verifyEach()
	})
}

func TestAMoveOutlastsItsControllerAndKeepsTheOldReplicasUntilItsEnd(t *testing.T) {
	withBystanders(t, nil, func(t *testing.T, o *orders) {
		o.send(2)
		first := o.Controller()
		added := o.Others(first, o.a, o.b, o.c)[0]
		lift := o.throttle()
		require.NoError(t, o.admin.Reassign(t.Context(), []admin.Assignment{{Topic: "orders", Replicas: []int32{added, o.c}}}))
		o.Kill(first)
		o.Controller()
		o.send(1)
		require.Subset(t, o.describe().ISR, []int32{o.a, o.b})
		lift()
		o.Await("the move to end", func() bool { return slices.Equal(o.describe().Replicas, []int32{added, o.c}) })
		o.verifyEach()
	})
}
