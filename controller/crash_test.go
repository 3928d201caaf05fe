package controller_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/test/coordinators"
)

// dieAt makes a controller's commits stop working, just before the first at step
// 1, just after it at step 2, and so on. Its result says whether they did.
func (c *interceptedCoordinator) dieAt(step int) (died func() bool) {
	var steps atomic.Int64
	c.intercept(func(commit func() error) error {
		if steps.Add(1) >= int64(step) {
			return rillog.ErrStorage
		}
		err := commit()
		if steps.Add(1) >= int64(step) {
			return rillog.ErrOutcomeUnknown
		}
		return err
	})
	return func() bool { return steps.Load() >= int64(step) }
}

// crashAtCommit ends the broker during act, restarts, and reports whether act had been acknowledged.
func (r *rig) crashAtCommit(step int, act func() error) (acknowledged, cut bool) {
	died := r.coord.dieAt(step)
	acknowledged = act() == nil
	r.Disk, cut = r.Disk.PowerOff(), died()
	r.stop()
	r.coord.onCommit.Store(nil)
	require.NoError(r.t, r.start())
	return acknowledged, cut
}

// crashDuring is crashAtCommit with finer steps, the calls to the disk, where the backend uses it.
func (r *rig) crashDuring(step int, act func() error) (acknowledged, cut bool) {
	if r.Backend.External {
		return r.crashAtCommit(step, act)
	}
	reboot := coordinators.PowerCut(r.Disk, step)
	acknowledged = act() == nil
	r.Disk, cut = reboot()
	require.True(r.t, acknowledged || cut)
	r.restart()
	return acknowledged, cut
}

// wide needs two commits for its partition states.
const wide = 1001

// assertWholeOrAbsent reports whether the topic exists.
func assertWholeOrAbsent(t *testing.T, r *rig, sizes ...int) bool {
	topic, roles := r.topic("orders"), r.peer.roles()
	if topic == nil {
		assert.Empty(t, roles)
		assert.Len(t, r.storedKeys(), 2, "the cluster id and the broker's record")
		return false
	}
	assert.Contains(t, sizes, len(topic.Partitions))
	assert.EqualValues(t, -1, topic.Config.RetentionMs)
	assert.Len(t, roles, len(topic.Partitions))
	for _, role := range roles {
		require.EqualValues(t, 1, role.Leader)
	}
	return true
}

func keptForEver(partitions int32) controller.NewTopic {
	s := spec("orders", partitions)
	s.Settings = map[string]string{"retention.ms": "-1"}
	return s
}

func TestPowerLossDuringCreationLeavesTheTopicWholeOrAbsent(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, b coordinators.Backend, step int) bool {
		r := newRig(t, b, uint64(step))
		require.NoError(t, r.start())
		acknowledged, cut := r.crashDuring(step, func() error {
			_, err := controller.OpCreateTopic.Call(t.Context(), r, keptForEver(wide))
			return err
		})
		assert.True(t, assertWholeOrAbsent(t, r, wide) || !acknowledged, "step %d", step)
		return cut
	})
}

func TestPowerLossDuringGrowthAddsAllPartitionsOrNone(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, b coordinators.Backend, step int) bool {
		r := newRig(t, b, uint64(step))
		require.NoError(t, r.start())
		_, err := controller.OpCreateTopic.Call(t.Context(), r, keptForEver(1))
		require.NoError(t, err)
		acknowledged, cut := r.crashDuring(step, func() error {
			return errOf(controller.OpAddPartitions.Call(t.Context(), r, controller.NewPartitions{Topic: "orders", Total: 3}))
		})
		require.True(t, assertWholeOrAbsent(t, r, 1, 3))
		assert.True(t, len(r.peer.roles()) == 3 || !acknowledged, "step %d", step)
		return cut
	})
}

func TestPowerLossDuringDeletionLeavesTheTopicWholeOrAbsent(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, b coordinators.Backend, step int) bool {
		r := newRig(t, b, uint64(step))
		require.NoError(t, r.start())
		_, err := controller.OpCreateTopic.Call(t.Context(), r, keptForEver(3))
		require.NoError(t, err)
		var untouched bool
		acknowledged, cut := r.crashDuring(step, func() error {
			defer func() { untouched = len(r.peer.roles()) == 3 }()
			return r.delete("orders")
		})
		if assertWholeOrAbsent(t, r, 3) {
			assert.True(t, untouched && !acknowledged, "step %d", step)
		}
		return cut
	})
}

func TestDeletionOfAWideTopicIsFinishedAfterPowerLossBetweenAnyTwoCommits(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, b coordinators.Backend, step int) bool {
		r := newRig(t, b, uint64(step))
		require.NoError(t, r.start())
		r.create("orders", wide)
		_, cut := r.crashAtCommit(2*step, func() error { return r.delete("orders") })
		assert.False(t, assertWholeOrAbsent(t, r))
		return cut
	})
}

func TestPowerLossNeverRepeatsAProducerID(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, b coordinators.Backend, step int) bool {
		r := newRig(t, b, uint64(step))
		require.NoError(t, r.start())
		highest := int64(-1)
		reserve := func() error {
			for range 3 {
				block, err := controller.OpReserveProducerIDs.Call(t.Context(), r, struct{}{})
				if err != nil {
					return err
				}
				require.Greater(t, block.First, highest)
				highest = block.Last
			}
			return nil
		}
		_, cut := r.crashDuring(step, reserve)
		require.NoError(t, reserve())
		return cut
	})
}
