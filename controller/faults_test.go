package controller_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition/topicconfig"
)

func TestARestartedLeaderGetsANewEpoch(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 1)
		for session := range int32(3) {
			role := r.peer.roles()[0]
			assert.Equal(t, [2]int32{1, session}, [2]int32{role.Leader, role.LeaderEpoch})
			assert.Equal(t, controller.Stamp{ClusterID: r.host.View.Image().ClusterID, ControllerID: 1, ControllerEpoch: session + 1, BrokerEpoch: r.host.View.BrokerEpoch(), Level: metadata.LatestLevel}, r.peer.lastStamp())
			r.Disk = r.Disk.PowerOff()
			r.restart()
		}
	})
}

func TestAnExpiredSessionIsReplaced(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 1)
		before := r.peer.lastStamp()
		r.coord.expire(t)
		r.until("the broker has joined again", func() bool { return r.session(1).Epoch > before.BrokerEpoch }) // the old term is settled too
		r.settle()
		after := r.peer.lastStamp()
		assert.Greater(t, after.BrokerEpoch, before.BrokerEpoch)
		assert.Equal(t, before.ControllerEpoch+1, after.ControllerEpoch)
		assert.EqualValues(t, 1, r.topic("orders").Partitions[0].LeaderEpoch)
		r.create("more", 1)
	})
}

func TestADeposedControllerNeitherWritesNorAnnounces(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		held, resume := r.holdCommits()
		results := make(chan error)
		for i, name := range []string{"deciding", "queued"} {
			go func() {
				_, err := controller.OpCreateTopic.Call(t.Context(), r, spec(name, 1))
				results <- err
			}()
			r.until("the request waits", func() bool { return held.Load() && controller.Queued(r.Engine) >= i })
		}
		r.coord.expire(t)
		close(resume)
		require.ErrorIs(t, <-results, rillog.ErrNotController)
		require.ErrorIs(t, <-results, rillog.ErrNotController)
		r.settle()
		assert.Empty(t, r.peer.roles())
		assert.Empty(t, r.host.View.Image().Topics())
		r.create("deciding", 1)
	})
}

func TestALostCommitReplyIsSettledByTheNextTerm(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("old", 1)
		r.coord.intercept(func(commit func() error) error {
			r.coord.onCommit.Store(nil)
			assert.NoError(t, commit())
			return rillog.ErrOutcomeUnknown
		})
		_, err := controller.OpCreateTopic.Call(t.Context(), r, spec("orders", 2))
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
		r.settle()
		assert.Len(t, r.peer.roles(), 3)
		assert.EqualValues(t, 2, r.peer.lastStamp().ControllerEpoch)
		assert.Zero(t, r.topic("old").Partitions[0].LeaderEpoch, "the leader did not restart")
	})
}

func TestACallerThatGivesUpLearnsWhetherItsRequestCanStillHappen(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		_, resume := r.holdCommits()
		createWithin := func(name string) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := controller.OpCreateTopic.Call(ctx, r, spec(name, 1))
			require.ErrorIs(t, err, context.DeadlineExceeded)
			return err
		}
		require.ErrorIs(t, createWithin("begun"), rillog.ErrOutcomeUnknown)
		require.NotErrorIs(t, createWithin("queued"), rillog.ErrOutcomeUnknown)
		close(resume)
		r.settle()
		assert.NotNil(t, r.topic("begun"))
		assert.Nil(t, r.topic("queued"))
	})
}

func TestCloseMeetsItsDeadlineAndReleasesCallers(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		held, resume := r.holdCommits()
		result := make(chan error)
		go func() {
			_, err := controller.OpCreateTopic.Call(t.Context(), r, spec("orders", 1))
			result <- err
		}()
		r.until("the commit begins", held.Load)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, r.Close(ctx), context.DeadlineExceeded)
		require.ErrorIs(t, <-result, rillog.ErrClosed)

		close(resume)
		require.NoError(t, r.Close(t.Context()))
		require.NoError(t, r.Close(t.Context()))
		require.ErrorIs(t, r.delete("orders"), rillog.ErrClosed)
	})
}

func TestCreationCutShortByAFullDiskFinishesWhenThereIsRoom(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var room atomic.Int32
		r.coord.intercept(func(commit func() error) error {
			if room.Add(-1) < 0 {
				return rillog.ErrDiskFull
			}
			return commit()
		})
		_, err := controller.OpCreateTopic.Call(t.Context(), r, spec("orders", 1500))
		require.ErrorIs(t, err, rillog.ErrDiskFull)
		require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)

		room.Store(2)
		_, err = controller.OpCreateTopic.Call(t.Context(), r, spec("orders", 1500))
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.ErrorContains(t, err, "disk is full")
		r.untilRoles(1000)

		r.coord.onCommit.Store(nil)
		r.untilRoles(1500)
	})
}

func TestALeaderWhoseNewEpochCannotBeStoredDoesNotLeadInItsOldOne(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 1)
		r.coord.intercept(func(func() error) error { return rillog.ErrDiskFull })
		r.restart()
		assert.EqualValues(t, metadata.NoBroker, r.peer.roles()[0].Leader)
		assert.EqualValues(t, metadata.NoBroker, r.topic("orders").Partitions[0].Leader)

		r.coord.onCommit.Store(nil)
		r.until("there is a leader", func() bool { return r.topic("orders").Partitions[0].Leader == 1 })
		role := r.peer.roles()[0]
		assert.Equal(t, [2]int32{1, 1}, [2]int32{role.Leader, role.LeaderEpoch})
	})
}

func TestLeaderEpochsRiseThroughRestartsWithRoomForOneWrite(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		epochs := map[rillog.TopicPartition]int32{}
		for session, full := range []bool{false, true, true, false, true, false} {
			r.create(fmt.Sprint("t", session), 2) // so that the epochs differ
			var commits atomic.Int32
			r.coord.intercept(func(commit func() error) error {
				if full && commits.Add(1) != 2 {
					return rillog.ErrDiskFull
				}
				return commit()
			})
			r.restart()
			for _, role := range r.peer.roles() {
				require.EqualValues(t, 1, role.Leader)
				require.Greater(t, role.LeaderEpoch, epochs[role.TopicPartition])
				epochs[role.TopicPartition] = role.LeaderEpoch
			}
			r.coord.onCommit.Store(nil)
		}
	})
}

func TestAFailedReplicaStopsNoOtherAndIsRetriedUnlessDamaged(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var triesOfDamaged atomic.Int32
		var hasRoom atomic.Bool
		r.peer.failWith(func(_ context.Context, tp rillog.TopicPartition) error {
			switch {
			case tp.Partition == 0:
				triesOfDamaged.Add(1)
				return rillog.ErrCorrupt
			case tp.Partition == 1 && !hasRoom.Load():
				return rillog.ErrDiskFull
			}
			return nil
		})
		r.create("orders", 3)
		r.letRetriesRun()
		assert.Len(t, r.peer.roles(), 1)
		hasRoom.Store(true)
		r.untilRoles(2)
		assert.EqualValues(t, 1, triesOfDamaged.Load())
		assert.EqualValues(t, 1, r.topic("orders").Partitions[0].Leader, "clients must reach the broker that knows the cause")
	})
}

func TestAFailedDeletionKeepsTheNameAndIsRetried(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 2)
		r.peer.failWith(func(context.Context, rillog.TopicPartition) error { return rillog.ErrStorage })
		err := r.delete("orders")
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.ErrorContains(t, err, "storage failed")
		r.restart()
		assert.Nil(t, r.topic("orders"))
		_, err = controller.OpCreateTopic.Call(t.Context(), r, spec("orders", 1))
		require.ErrorContains(t, err, "still being deleted")

		r.peer.fault.Store(nil)
		r.untilRoles(0)
		r.settle()
		r.create("orders", 1)
	})
}

func TestAnUnreadableTopicIsLeftAloneAndStopsNoOther(t *testing.T) {
	for key, value := range map[string]string{
		"/brokers/topics/bad":                    `{"partitions":`,
		"/brokers/topics/bad/partitions/0/state": `{"version":9,"isr":[1]}`,
		"/config/topics/bad":                     `[]`,
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.create("good", 1)
			r.create("bad", 1)
			r.overwrite(key, value)
			require.NoError(t, r.start())
			assert.NotNil(t, r.topic("good"))
			assert.Nil(t, r.topic("bad"))
			_, err := controller.OpCreateTopic.Call(t.Context(), r, spec("bad", 1))
			require.ErrorContains(t, err, key)
			assert.Len(t, r.peer.roles(), 2)
			assert.Equal(t, value, r.storedKeys()[key])
		})
	}
}

func TestATopicWithAnUnknownStoredSettingIsOfflineUntilItIsRemoved(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 1)
		r.overwrite("/config/topics/orders", `{"version":1,"config":{"from.the.future":"1","retention.ms":"-1"}}`)
		require.NoError(t, r.start())
		assert.EqualValues(t, metadata.NoBroker, r.topic("orders").Partitions[0].Leader)
		assert.Equal(t, 1, r.peer.assigned, "the default retention must not reach its records")

		require.NoError(t, errOf(controller.OpAlterSettings.Call(t.Context(), r, controller.SettingsChange{Topic: "orders", Edits: []topicconfig.Edit{{Op: topicconfig.OpDelete, Name: "from.the.future"}}})))
		assert.EqualValues(t, 1, r.topic("orders").Partitions[0].Leader)
		assert.EqualValues(t, -1, r.peer.roles()[0].Config.RetentionMs)
	})
}

func TestAnOrderToDeleteNoTopicSparesALaterOne(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.overwrite("/admin/delete_topics/orders", "{}")
		require.NoError(t, r.start())
		r.create("orders", 1)
		r.restart()
		assert.NotNil(t, r.topic("orders"))
	})
}

func TestUnreadableProducerIDsStopTheStart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.overwrite(metadata.ProducerIDsKey, "{}")
		err := r.start()
		require.ErrorIs(t, err, rillog.ErrCorrupt)
		require.ErrorContains(t, err, metadata.ProducerIDsKey)
	})
}

func TestProducerIDsNeverWrap(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.overwrite(metadata.ProducerIDsKey, `{"version":1,"block_start":"1","block_end":"9223372036854775807"}`)
		require.NoError(t, r.start())
		_, err := controller.OpReserveProducerIDs.Call(t.Context(), r, struct{}{})
		require.ErrorContains(t, err, "used up")
	})
}

func TestADirectoryOfAnotherClusterIsRefusedBeforeAnyOrder(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 1)
		own := r.host.View.Image().ClusterID
		r.stop()
		r.host.ClusterID = "another"
		err := r.start()
		require.ErrorIs(t, err, rillog.ErrInconsistentClusterID)
		require.ErrorContains(t, err, "cluster another, but the coordinator holds "+own)
		assert.Equal(t, 1, r.peer.assigned)

		r.stop()
		r.Store = r.Backend.NewStore(2)
		require.ErrorContains(t, r.start(), "no cluster")
		assert.Empty(t, r.storedKeys())
	})
}
