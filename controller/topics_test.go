package controller_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition/topicconfig"
	"github.com/rillog/rillog/test/coordinators"
)

func TestStoredKeysAndValuesAreKafkas(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		orders := spec("orders", 2)
		orders.Settings = map[string]string{"retention.ms": " 5 "}
		topic, err := controller.OpCreateTopic.Call(t.Context(), r, orders)
		require.NoError(t, err)
		_, err = controller.OpReserveProducerIDs.Call(t.Context(), r, struct{}{})
		require.NoError(t, err)

		state := fmt.Sprintf(`{"version":1,"controller_epoch":1,"leader":1,"leader_epoch":0,"isr":[1],"leader_broker_epoch":%d,`+
			`"partition_epoch":0,"replicas":[1],"min_isr":1,"grows":true}`, r.host.View.BrokerEpoch())
		assert.Equal(t, map[string]string{
			"/cluster/id":                               `{"version":"2","id":"` + r.host.View.Image().ClusterID + `","level":2}`,
			"/brokers/known/1":                          fmt.Sprintf(`{"version":1,"directory":"disk-1","broker_epoch":%d,"max_level":2}`, r.host.View.BrokerEpoch()),
			"/latest_producer_id_block":                 `{"version":1,"broker":1,"block_start":"0","block_end":"999"}`,
			"/config/topics/orders":                     `{"version":1,"config":{"retention.ms":"5"}}`,
			"/brokers/topics/orders":                    `{"version":3,"topic_id":"` + topic.ID.String() + `","partitions":{"0":[1],"1":[1]},"adding_replicas":{},"removing_replicas":{},"grows":true}`,
			"/brokers/topics/orders/partitions/0/state": state,
			"/brokers/topics/orders/partitions/1/state": state,
		}, r.storedKeys())
	})
}

func TestEveryChangeIsInForceWhenItsCallReturnsAndAfterARestart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		created := r.create("orders", 2)
		assert.Equal(t, created, r.topic("orders"))
		assert.Len(t, r.peer.roles(), 2)

		require.NoError(t, errOf(controller.OpAddPartitions.Call(t.Context(), r, controller.NewPartitions{Topic: "orders", Total: 3})))
		assert.Len(t, r.topic("orders").Partitions, 3)
		assert.Equal(t, 3, r.peer.assigned, "a broker is sent only the roles that it lacks")

		require.NoError(t, errOf(controller.OpAlterSettings.Call(t.Context(), r, controller.SettingsChange{Topic: "orders", Edits: []topicconfig.Edit{{Name: "retention.ms", Value: "7"}}})))
		assert.EqualValues(t, 7, r.topic("orders").Config.RetentionMs)

		clusterID := r.host.View.Image().ClusterID
		r.restart()
		assert.Equal(t, clusterID, r.host.View.Image().ClusterID)
		assert.Equal(t, created.ID, r.topic("orders").ID)
		assert.Len(t, r.topic("orders").Partitions, 3)
		for _, role := range r.peer.roles() {
			assert.EqualValues(t, 7, role.Config.RetentionMs)
		}
	})
}

func TestBadTopicsAreRefusedWithTheCauseAndLeaveNothing(t *testing.T) {
	assigned := func(assignment ...[]int32) controller.NewTopic {
		s := spec("new", controller.Default)
		s.Assignment = assignment
		return s
	}
	set := func(name, value string) controller.NewTopic {
		s := spec("new", 1)
		s.Settings = map[string]string{name: value}
		return s
	}
	withRig(t, func(t *testing.T, r *rig) {
		r.create("my.orders", 1)
		for _, c := range []struct {
			spec controller.NewTopic
			kind error
			text string
		}{
			{spec("", 1), rillog.ErrInvalidTopic, "empty"},
			{spec("../x", 1), rillog.ErrInvalidTopic, "'/'"},
			{spec(strings.Repeat("x", 250), 1), rillog.ErrInvalidTopic, "249"},
			{spec("my.orders", 1), rillog.ErrTopicExists, `"my.orders"`},
			{spec("My.Orders", 1), rillog.ErrInvalidTopic, `only by case from the topic "my.orders"`},
			{spec("my_orders", 1), rillog.ErrInvalidTopic, `collides with the topic "my.orders"`},
			{spec("__consumer_offsets", 1), rillog.ErrInvalidTopic, "reserved"},
			{spec("__Consumer.Offsets", 1), rillog.ErrInvalidTopic, "reserved"},
			{spec("new", 0), rillog.ErrInvalidPartitions, "from 1 to 10000"},
			{spec("new", 10_001), rillog.ErrInvalidPartitions, "10001"},
			{controller.NewTopic{Name: "new", Partitions: 1, ReplicationFactor: 3}, rillog.ErrInvalidReplicationFactor, "number of brokers, 1"},
			{controller.NewTopic{Name: "new", Partitions: 1}, rillog.ErrInvalidReplicationFactor, "at least 1"},
			{controller.NewTopic{Name: "new", Partitions: 1, Assignment: [][]int32{{1}}}, rillog.ErrInvalidRequest, "either"},
			{assigned([]int32{1}, []int32{7}), rillog.ErrInvalidReplicaAssignment, "partition 1 names broker 7"},
			{assigned([]int32{}), rillog.ErrInvalidReplicaAssignment, "no replicas"},
			{assigned([]int32{1, 1}), rillog.ErrInvalidReplicaAssignment, "broker 1 twice"},
			{set("retention.mss", "1"), rillog.ErrInvalidConfig, `did you mean "retention.ms"`},
			{set("retention.ms", "soon"), rillog.ErrInvalidConfig, "whole number"},
		} {
			_, err := controller.OpCreateTopic.Call(t.Context(), r, c.spec)
			require.ErrorIs(t, err, c.kind)
			require.ErrorContains(t, err, c.text)
		}
		assert.Len(t, r.peer.roles(), 1)
		assert.Len(t, r.storedKeys(), 5)
	})
}

func TestBadGrowthIsRefused(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 2)
		for kind, growths := range map[error][]controller.NewPartitions{
			rillog.ErrUnknownTopicOrPartition:  {{Topic: "other", Total: 3}},
			rillog.ErrInvalidPartitions:        {{Topic: "orders", Total: 2}, {Topic: "orders", Total: -1}, {Topic: "orders", Total: 10_001}},
			rillog.ErrInvalidReplicaAssignment: {{Topic: "orders", Total: 4, Assignment: [][]int32{{1}}}, {Topic: "orders", Total: 3, Assignment: [][]int32{{2}}}},
		} {
			for _, g := range growths {
				require.ErrorIs(t, errOf(controller.OpAddPartitions.Call(t.Context(), r, g)), kind)
			}
		}
		assert.Len(t, r.topic("orders").Partitions, 2)
	})
}

func TestValidateOnlyCommitsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 1)
		r.coord.intercept(func(func() error) error { return rillog.ErrStorage })
		trial := spec("trial", 3)
		trial.ValidateOnly = true
		topic, err := controller.OpCreateTopic.Call(t.Context(), r, trial)
		require.NoError(t, err)
		assert.Len(t, topic.Partitions, 3)
		assert.Nil(t, r.topic("trial"))
		require.NoError(t, errOf(controller.OpAddPartitions.Call(t.Context(), r, controller.NewPartitions{Topic: "orders", Total: 2, ValidateOnly: true})))
		require.NoError(t, errOf(controller.OpAlterSettings.Call(t.Context(), r, controller.SettingsChange{Topic: "orders", Replace: true, ValidateOnly: true})))
	})
}

func TestADeletedNameIsFreeAtOnceAndTheNewTopicInheritsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first := spec("orders", 3)
		first.Settings = map[string]string{"retention.ms": "5"}
		old, err := controller.OpCreateTopic.Call(t.Context(), r, first)
		require.NoError(t, err)
		r.create("kept", 1)
		require.NoError(t, r.writeGroupKeys(map[string][]byte{
			"/consumers/g/offsets/orders/0": []byte("9"), "/consumers/orders/offsets/kept/0": []byte("8")}))

		ref, err := controller.OpDeleteTopic.Call(t.Context(), r, controller.TopicRef{ID: old.ID})
		require.NoError(t, err)
		assert.Equal(t, "orders", ref.Name)
		assert.Nil(t, r.topic("orders"))
		assert.Len(t, r.peer.roles(), 1+controller.DefaultOffsetsPartitions)
		require.ErrorIs(t, r.delete("orders"), rillog.ErrUnknownTopicOrPartition)
		require.ErrorIs(t, r.writeGroupKeys(map[string][]byte{"/consumers/g/offsets/orders/0": []byte("9")}), rillog.ErrUnknownTopicOrPartition)

		r.create("ORDERS", 1)
		require.NoError(t, r.delete("ORDERS"))
		again := r.create("orders", 1)
		assert.NotEqual(t, old.ID, again.ID)
		assert.Empty(t, again.Settings)
		assert.Nil(t, r.host.View.Image().TopicByID(old.ID))
		_, err = controller.OpDeleteTopic.Call(t.Context(), r, controller.TopicRef{ID: old.ID})
		require.ErrorIs(t, err, rillog.ErrUnknownTopicID)
		offsets, err := controller.OpReadConsumerKeys.Call(t.Context(), r, metadata.ConsumersPrefix)
		require.NoError(t, err)
		assert.Equal(t, map[string][]byte{"/consumers/orders/offsets/kept/0": []byte("8")}, offsets)
	})
}

func TestTheLargestTopicFitsTheBoundsOfCommits(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		name := strings.Repeat("x", 249)
		r.create(name, controller.MaxPartitions)
		assert.Len(t, r.peer.roles(), controller.MaxPartitions)
		require.NoError(t, r.delete(name))
		assert.Empty(t, r.peer.roles())
		assert.Equal(t, []string{metadata.RegistrationKey(1), metadata.ClusterIDKey}, slices.Sorted(maps.Keys(r.storedKeys())))
	})
}

func TestOneOfManyConcurrentCreatorsWins(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		errs := make([]error, 400) // more than the queue holds
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() { _, errs[i] = controller.OpCreateTopic.Call(t.Context(), r, spec("orders", 1)) })
		}
		wg.Wait()
		lost := slices.DeleteFunc(errs, func(err error) bool { return err == nil })
		require.Len(t, lost, 399)
		for _, err := range lost {
			require.ErrorIs(t, err, rillog.ErrTopicExists)
		}
	})
}

func TestTheOffsetsTopicStaysCompactedAndSyncedAndKeepsItsPartitions(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		topic, err := controller.OpEnsureInternalTopic.Call(t.Context(), r, kafka.OffsetsTopic)
		require.NoError(t, err)
		assert.Len(t, r.peer.roles(), 16)
		assert.True(t, topic.Config.Compact && !topic.Config.Delete)

		require.ErrorIs(t, r.delete(topic.Name), rillog.ErrInvalidTopic)
		_, err = controller.OpDeleteTopic.Call(t.Context(), r, controller.TopicRef{ID: topic.ID})
		require.ErrorIs(t, err, rillog.ErrInvalidTopic)
		require.ErrorIs(t, errOf(controller.OpAddPartitions.Call(t.Context(), r, controller.NewPartitions{Topic: topic.Name, Total: 17})), rillog.ErrInvalidTopic)
		require.ErrorIs(t, errOf(controller.OpAlterSettings.Call(t.Context(), r, controller.SettingsChange{Topic: topic.Name, Replace: true})), rillog.ErrInvalidConfig)
		for _, unsynced := range []controller.SettingsChange{
			{Topic: topic.Name, Edits: []topicconfig.Edit{{Name: "flush.messages", Value: "2"}}},
			{Topic: topic.Name, Edits: []topicconfig.Edit{{Name: "cleanup.policy", Value: "compact"}}, Replace: true},
		} {
			err := errOf(controller.OpAlterSettings.Call(t.Context(), r, unsynced))
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
			require.ErrorContains(t, err, "flush.messages=1")
		}
		require.NoError(t, errOf(controller.OpAlterSettings.Call(t.Context(), r, controller.SettingsChange{Topic: topic.Name, Edits: []topicconfig.Edit{{Name: "segment.ms", Value: "1000"}}})))

		r.cfg.OffsetsPartitions = 3
		r.restart()
		topic, err = controller.OpEnsureInternalTopic.Call(t.Context(), r, kafka.OffsetsTopic)
		require.NoError(t, err)
		assert.Len(t, topic.Partitions, 16)
	})
}

func TestTheBrokersDefaultsApplyAndAreChecked(t *testing.T) {
	coordinators.OnEachBackend(t, func(t *testing.T, b coordinators.Backend) {
		for _, bad := range []controller.Config{{Partitions: -2}, {OffsetsPartitions: 10_001}, {ReplicationFactor: -1}, {TopicDefaults: map[string]string{"retention.ms": "x"}}} {
			_, err := controller.Start(t.Context(), new(interceptedCoordinator), bad)
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		}
		r := newRig(t, b, 1)
		r.cfg.Partitions, r.cfg.TopicDefaults = 4, map[string]string{"retention.ms": "9"}
		require.NoError(t, r.start())
		topic := r.create("orders", controller.Default)
		assert.Len(t, topic.Partitions, 4)
		assert.EqualValues(t, 9, topic.Config.RetentionMs)
		assert.Empty(t, topic.Settings)
	})
}

func TestConsumerKeysAreDurableAndStayUnderTheirPrefix(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("orders", 1)
		values := map[string][]byte{"/consumers/other/offsets/orders/0": []byte("1")}
		for i := range 1200 { // more than one commit holds
			values[fmt.Sprint("/consumers/g/offsets/orders/", i)] = []byte("5")
		}
		require.NoError(t, r.writeGroupKeys(values))
		require.NoError(t, r.writeGroupKeys(map[string][]byte{"/consumers/g/offsets/orders/0": nil, "/consumers/absent": nil}))
		require.ErrorIs(t, r.writeGroupKeys(map[string][]byte{metadata.AssignmentKey("orders"): nil}), rillog.ErrInvalidRequest)
		require.ErrorIs(t, r.writeGroupKeys(map[string][]byte{"/consumers/../x": []byte("1")}), rillog.ErrInvalidRequest)

		r.restart()
		got, err := controller.OpReadConsumerKeys.Call(t.Context(), r, "/consumers/g/")
		require.NoError(t, err)
		assert.Len(t, got, 1199)
		assert.Equal(t, []byte("5"), got["/consumers/g/offsets/orders/1"])
	})
}

func (r *rig) writeGroupKeys(values map[string][]byte) error {
	offsets, err := controller.OpEnsureInternalTopic.Call(r.t.Context(), r, kafka.OffsetsTopic)
	require.NoError(r.t, err)
	token, err := controller.OpClaimGroupKeys.Call(r.t.Context(), r, controller.GroupLeadership{LeaderEpoch: offsets.Partitions[0].LeaderEpoch})
	require.NoError(r.t, err)
	return errOf(controller.OpWriteGroupKeys.Call(r.t.Context(), r, controller.GroupKeys{By: token, Values: values}))
}
