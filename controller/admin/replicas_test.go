package admin_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/test/conntest"
)

func onlyBroker(t *testing.T, client *admin.Client) int32 {
	brokers, err := client.ListBrokers(t.Context())
	require.NoError(t, err)
	require.Len(t, brokers, 1)
	return brokers[0].ID
}

// own picks the settings that come from one source.
func own(t *testing.T, source admin.Source) func([]admin.Setting, error) map[string]string {
	return func(settings []admin.Setting, err error) map[string]string {
		require.NoError(t, err)
		values := map[string]string{}
		for _, s := range settings {
			if s.Source == source {
				values[s.Name] = s.Value
			}
		}
		return values
	}
}

func TestBehaviourReplicasArePlacedByHandAndFollowed(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, name, id := t.Context(), conntest.Name(), onlyBroker(t, client)
		require.ErrorIs(t, client.CreateTopic(ctx, admin.Topic{Name: name, Assignment: [][]int32{{id, id}}}), rillog.ErrInvalidReplicaAssignment)
		require.ErrorIs(t, client.CreateTopic(ctx, admin.Topic{Name: name, Partitions: 1, Assignment: [][]int32{{id}}}), rillog.ErrInvalidReplicaAssignment)
		require.NoError(t, client.CreateTopic(ctx, admin.Topic{Name: name, Assignment: [][]int32{{id}}}))
		require.ErrorIs(t, client.IncreasePartitions(ctx, name, 2, []int32{id + 50}), rillog.ErrInvalidReplicaAssignment)
		require.NoError(t, client.IncreasePartitions(ctx, name, 2, []int32{id}))
		send(t, conn, name, time.Now(), time.Now())
		require.NoError(t, errorOf(client.EndOffsets(ctx, name))) // waits for both leaders

		progress, err := client.ReplicaProgress(ctx, conntest.Name(), name)
		require.NoError(t, err)
		assert.Equal(t, []admin.Progress{
			{Topic: name, HighWatermark: 2, Ends: map[int32]int64{id: 2}},
			{Topic: name, Partition: 1, Ends: map[int32]int64{id: 0}},
		}, progress)
	})
}

func TestBehaviourEachElectionAndMoveIsJudgedAlone(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, name, id := t.Context(), conntest.Topic(t, conn, 2, nil), onlyBroker(t, client)
		first, missing := admin.TopicPartition{Topic: name}, admin.TopicPartition{Topic: name, Partition: 9}
		for _, kind := range []admin.Election{admin.Preferred, admin.Unclean} {
			results, err := client.ElectLeaders(ctx, kind, missing, first, first)
			require.NoError(t, err)
			require.Len(t, results, 2)
			assert.Equal(t, admin.ElectionResult{Topic: name}, results[0])
			require.ErrorIs(t, results[1].Err, rillog.ErrUnknownTopicOrPartition)
			results, err = client.ElectAllLeaders(ctx, kind)
			require.NoError(t, err)
			assert.Empty(t, results)
		}

		err := client.Reassign(ctx, []admin.Assignment{{Topic: name, Replicas: []int32{id}}, {Topic: name, Partition: 1, Replicas: []int32{id + 50}}, {Topic: name, Partition: 9, Replicas: []int32{id}}})
		require.ErrorIs(t, err, rillog.ErrInvalidReplicaAssignment)
		require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
		assert.NotContains(t, err.Error(), first.String())
		require.ErrorContains(t, client.Reassign(ctx, []admin.Assignment{{Topic: name}}), "has no replicas")
		require.NoError(t, client.CancelReassignments(ctx, first))
		moving, err := client.ListReassignments(ctx)
		require.NoError(t, err)
		assert.Empty(t, moving)
	})
}

func TestBehaviourAThrottleIsSetAndRemoved(t *testing.T) {
	const leaderRate, followerRate = "leader.replication.throttled.rate", "follower.replication.throttled.rate"
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, name, id := t.Context(), conntest.Topic(t, conn, 2, nil), onlyBroker(t, client)
		require.EqualValues(t, 1, id)
		require.NoError(t, client.ReconfigureCluster(ctx, map[string]string{leaderRate: "9000000"}))
		require.NoError(t, client.Throttle(ctx, []admin.Assignment{{Topic: name, Partition: 1, Replicas: []int32{1, 2}}}, 500))
		assert.Equal(t, map[string]string{"leader.replication.throttled.replicas": "1:1", "follower.replication.throttled.replicas": "1:2"},
			own(t, admin.SourceTopic)(client.TopicSettings(ctx, name)))
		assert.Subset(t, own(t, admin.SourceBroker)(client.BrokerSettings(ctx, id)), []string{leaderRate, followerRate})

		require.NoError(t, client.Unthrottle(ctx, name, conntest.Name()))
		assert.Empty(t, own(t, admin.SourceTopic)(client.TopicSettings(ctx, name)))
		assert.Empty(t, own(t, admin.SourceBroker)(client.BrokerSettings(ctx, id)))
		assert.Contains(t, own(t, admin.SourceCluster)(client.ClusterSettings(ctx)), leaderRate)
		require.NoError(t, client.ReconfigureCluster(ctx, nil, leaderRate))
		assert.NotContains(t, own(t, admin.SourceCluster)(client.ClusterSettings(ctx)), leaderRate)
		require.ErrorContains(t, client.ReconfigureBroker(ctx, id+50, nil, leaderRate), "no live broker")
	})
}

func TestAHarmlessChangeIsRepeatedUntilItHasAnAnswer(t *testing.T) {
	losses := 0
	meddled(t, func(resp kmsg.Response) error {
		altered, ok := resp.(*kmsg.IncrementalAlterConfigsResponse)
		if !ok || losses == 0 {
			return nil
		}
		if losses--; losses%2 == 0 {
			return errors.New("connection reset")
		}
		altered.Resources[0].ErrorCode, altered.Resources[0].ErrorMessage = errcode.Encode(rillog.ErrOutcomeUnknown)
		return nil
	}, func(t *testing.T, _ *broker.Broker, client *admin.Client) {
		require.NoError(t, client.CreateTopic(t.Context(), admin.Topic{Name: "t"}))
		losses = 2
		require.NoError(t, client.ReconfigureTopic(t.Context(), "t", map[string]string{"retention.ms": "1"}))
		assert.Zero(t, losses)
		losses = 1000
		require.ErrorIs(t, client.ReconfigureTopic(t.Context(), "t", nil, "retention.ms"), rillog.ErrOutcomeUnknown)
	})
}

func TestATopicIsDescribedAcrossPages(t *testing.T) {
	meddled(t, func(resp kmsg.Response) error {
		if page, ok := resp.(*kmsg.DescribeTopicPartitionsResponse); ok && len(page.Topics[0].Partitions) > 2 {
			page.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: "t", Partition: page.Topics[0].Partitions[2].Partition}
			page.Topics[0].Partitions = page.Topics[0].Partitions[:2]
		}
		return nil
	}, func(t *testing.T, _ *broker.Broker, client *admin.Client) {
		require.NoError(t, client.CreateTopic(t.Context(), admin.Topic{Name: "t", Partitions: 5}))
		info, err := client.DescribeTopic(t.Context(), "t")
		require.NoError(t, err)
		require.Len(t, info.Partitions, 5)
		assert.EqualValues(t, 4, info.Partitions[4].ID)
	})
}
