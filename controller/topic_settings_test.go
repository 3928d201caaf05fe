package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition/topicconfig"
)

func TestNewSettingsWaitForTheLastBrokerOfTheFirstRelease(t *testing.T) {
	withBrokers(t, 2, func(t *testing.T, r *rig) {
		r.assign(1)
		r.asFirstRelease()
		r.nodes[2].peer.firstRelease.Store(true)
		r.up(1, 2)
		r.wantLevel(metadata.Level1)

		mirrored := spec("mirrored", 1)
		mirrored.Settings = map[string]string{"segment.jitter.ms": "1"}
		_, err := controller.OpCreateTopic.Call(t.Context(), r, mirrored)
		require.ErrorIs(t, err, rillog.ErrUnsupportedVersion)
		require.ErrorContains(t, err, "segment.jitter.ms")
		alter := func(e topicconfig.Edit) error {
			return errOf(controller.OpAlterSettings.Call(t.Context(), r, controller.SettingsChange{Topic: orders.Topic, Edits: []topicconfig.Edit{e}}))
		}
		emptyPolicy := topicconfig.Edit{Op: topicconfig.OpSubtract, Name: "cleanup.policy", Value: "delete"}
		require.ErrorIs(t, alter(emptyPolicy), rillog.ErrUnsupportedVersion)
		require.NoError(t, alter(topicconfig.Edit{Op: topicconfig.OpDelete, Name: "segment.jitter.ms"}))

		r.down(2)
		r.nodes[2].peer.firstRelease.Store(false)
		r.up(2)
		r.wantLevel(metadata.Level2)
		_, err = controller.OpCreateTopic.Call(t.Context(), r, mirrored)
		require.NoError(t, err)
		require.NoError(t, alter(emptyPolicy))
	})
}

func TestFallbacksFollowTheDefaultsUntilTheTopicHasItsOwnValue(t *testing.T) {
	const lag = "min.compaction.lag.ms"
	withRig(t, func(t *testing.T, r *rig) {
		r.assign(1)
		r.set("cleanup.policy", "compact")
		lagAfterStart := func(defaults map[string]string) int64 {
			r.cfg.TopicDefaults = defaults
			r.restart()
			return r.topic(orders.Topic).Config.MinCompactionLagMs
		}
		assert.EqualValues(t, 9, lagAfterStart(map[string]string{lag: "9"}))
		assert.EqualValues(t, 9, lagAfterStart(nil))
		r.set("segment.ms", "5")
		assert.EqualValues(t, 9, lagAfterStart(nil), "another change keeps it")
		assert.EqualValues(t, 4, lagAfterStart(map[string]string{lag: "4"}))
		assert.EqualValues(t, 4, lagAfterStart(nil))
		r.set(lag, "1")
		assert.EqualValues(t, 1, lagAfterStart(nil))
		assert.Empty(t, r.topic(orders.Topic).Fallbacks)
	})
}
