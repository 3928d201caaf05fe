package admin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

func each(t *testing.T, test func(t *testing.T, conn rillog.Conn, client *admin.Client)) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) { test(t, conn, admin.New(conn)) })
}

// send writes a record to partition 0 for each timestamp.
func send(t *testing.T, conn rillog.Conn, topic string, times ...time.Time) {
	p, err := producer.New(conn, producer.Config{})
	require.NoError(t, err)
	for _, at := range times {
		require.NoError(t, p.SendAsync(t.Context(), rillog.Record{Topic: topic, Value: []byte("v"), Timestamp: at, Route: rillog.ToPartition(0)}, nil))
	}
	require.NoError(t, p.Close(t.Context()))
}

// offsets makes an Offset of each number, for partitions 0 and up.
func offsets(topic string, numbers ...int64) []admin.Offset {
	list := make([]admin.Offset, len(numbers))
	for i, n := range numbers {
		list[i] = admin.Offset{Topic: topic, Partition: int32(i), Offset: n}
	}
	return list
}

func TestBehaviourAChangeToATopicShowsInTheNextCall(t *testing.T) {
	each(t, func(t *testing.T, _ rillog.Conn, client *admin.Client) {
		ctx, name := t.Context(), conntest.Name()
		brokers, err := client.ListBrokers(ctx)
		require.NoError(t, err)
		require.Len(t, brokers, 1)
		id := brokers[0].ID

		require.NoError(t, client.CreateTopic(ctx, admin.Topic{Name: name}))
		names, err := client.ListTopics(ctx)
		require.NoError(t, err)
		assert.Contains(t, names, name)
		first, err := client.DescribeTopic(ctx, name)
		require.NoError(t, err)
		assert.False(t, first.Internal)
		require.Len(t, first.Partitions, 1, "zero means the broker's default")
		p := first.Partitions[0]
		assert.Equal(t, admin.PartitionInfo{Leader: id, LeaderEpoch: p.LeaderEpoch, Replicas: []int32{id}, ISR: []int32{id}}, p)

		require.NoError(t, client.IncreasePartitions(ctx, name, 3))
		ends, err := client.EndOffsets(ctx, name)
		require.NoError(t, err)
		assert.Equal(t, offsets(name, 0, 0, 0), ends)

		require.NoError(t, client.DeleteTopic(ctx, name))
		_, err = client.DescribeTopic(ctx, name)
		require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)

		require.NoError(t, client.CreateTopic(ctx, admin.Topic{Name: name, Partitions: 2, ReplicationFactor: 1}))
		second, err := client.DescribeTopic(ctx, name)
		require.NoError(t, err)
		assert.Len(t, second.Partitions, 2)
		assert.NotEqual(t, first.ID, second.ID)
	})
}

func TestBehaviourABadTopicIsRefusedAndNotCreated(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, taken, name := t.Context(), conntest.Topic(t, conn, 2, nil), conntest.Name()
		for _, bad := range []struct {
			topic admin.Topic
			want  error
		}{
			{admin.Topic{Name: taken}, rillog.ErrTopicExists},
			{admin.Topic{}, rillog.ErrInvalidTopic},
			{admin.Topic{Name: "../x"}, rillog.ErrInvalidTopic},
			{admin.Topic{Name: strings.Repeat("x", 250)}, rillog.ErrInvalidTopic},
			{admin.Topic{Name: name, Partitions: -1}, rillog.ErrInvalidPartitions},
			{admin.Topic{Name: name, ReplicationFactor: 2}, rillog.ErrInvalidReplicationFactor},
			{admin.Topic{Name: name, ReplicationFactor: 1<<16 + 1}, rillog.ErrInvalidReplicationFactor},
			{admin.Topic{Name: name, Settings: map[string]string{"colour": "red"}}, rillog.ErrInvalidConfig},
			{admin.Topic{Name: name, Settings: map[string]string{"retention.ms": "soon"}}, rillog.ErrInvalidConfig},
		} {
			require.ErrorIs(t, client.CreateTopic(ctx, bad.topic), bad.want, "%+v", bad.topic)
		}
		for _, total := range []int{0, 1, 2} {
			require.ErrorIs(t, client.IncreasePartitions(ctx, taken, total), rillog.ErrInvalidPartitions)
		}
		names, err := client.ListTopics(ctx)
		require.NoError(t, err)
		assert.NotContains(t, names, name)
	})
}

func errorOf[T any](_ T, err error) error { return err }

func TestBehaviourAMissingTopicIsReportedAtOnceAndNotCreated(t *testing.T) {
	each(t, func(t *testing.T, _ rillog.Conn, client *admin.Client) {
		ctx, name := t.Context(), conntest.Name()
		for _, err := range []error{
			errorOf(client.DescribeTopic(ctx, name)),
			errorOf(client.TopicSettings(ctx, name)),
			errorOf(client.EndOffsets(ctx, name)),
			errorOf(client.DeleteRecords(ctx, name, 0, 0)),
			client.IncreasePartitions(ctx, name, 2),
			client.ReconfigureTopic(ctx, name, map[string]string{"retention.ms": "1"}),
			client.ResetOffsets(ctx, "g", offsets(name, 0)),
			client.DeleteTopic(ctx, name),
		} {
			require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
			require.NotErrorIs(t, err, rillog.ErrTimeout)
			require.ErrorContains(t, err, name)
		}
	})
}

func TestBehaviourSettingsChangeTogetherAndLeaveTheRest(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx := t.Context()
		topic := conntest.Topic(t, conn, 1, map[string]string{"retention.bytes": "5000000", "segment.ms": "60000"})
		require.NoError(t, client.ReconfigureTopic(ctx, topic, map[string]string{"cleanup.policy": "compact"}, "retention.bytes"))
		require.ErrorIs(t, client.ReconfigureTopic(ctx, topic, map[string]string{"retention.ms": "soon", "segment.ms": "1"}), rillog.ErrInvalidConfig)
		require.ErrorIs(t, client.ReconfigureTopic(ctx, topic, map[string]string{"segment.ms": "1"}, "segment.ms"), rillog.ErrInvalidConfig)

		settings, err := client.TopicSettings(ctx, topic)
		require.NoError(t, err)
		assert.Subset(t, settings, []admin.Setting{
			{Name: "cleanup.policy", Value: "compact", Source: admin.SourceTopic},
			{Name: "retention.bytes", Value: "-1", Source: admin.SourceDefault},
			{Name: "segment.ms", Value: "60000", Source: admin.SourceTopic},
		})
	})
}

func TestBehaviourABrokerShowsItsSettingsAndDirectories(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, topic := t.Context(), conntest.Topic(t, conn, 2, nil)
		send(t, conn, topic, time.Now())
		dirs, err := client.ListLogDirs(ctx)
		require.NoError(t, err)
		require.Len(t, dirs, 1)
		require.NoError(t, dirs[0].Err)
		assert.NotEmpty(t, dirs[0].Path)
		const oneSmallBatch = 69
		assert.Subset(t, dirs[0].Replicas, []admin.ReplicaSize{{Topic: topic, Bytes: oneSmallBatch}, {Topic: topic, Partition: 1}})

		settings, err := client.BrokerSettings(ctx, dirs[0].Broker)
		require.NoError(t, err)
		assert.Contains(t, settings, admin.Setting{Name: "message.max.bytes", Value: "1048588", Source: admin.SourceDefault})
		require.ErrorContains(t, errorOf(client.BrokerSettings(ctx, 99)), "no live broker")
	})
}

func TestBehaviourOffsetsAreFoundByTimeAndRecordsDeletedBelowOne(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, topic, now := t.Context(), conntest.Topic(t, conn, 2, nil), time.Now()
		send(t, conn, topic, now.Add(-3*time.Minute), now.Add(-2*time.Minute), now.Add(-time.Minute))
		for at, want := range map[time.Time]int64{{}: 0, now.Add(-2 * time.Minute): 1, now.Add(-90 * time.Second): 2, now: 3} {
			got, err := client.OffsetsAt(ctx, topic, at)
			require.NoError(t, err)
			assert.Equal(t, offsets(topic, want, 0), got, at)
		}

		require.ErrorIs(t, errorOf(client.DeleteRecords(ctx, topic, 0, -1)), rillog.ErrOffsetOutOfRange)
		require.ErrorIs(t, errorOf(client.DeleteRecords(ctx, topic, 0, 4)), rillog.ErrOffsetOutOfRange)
		require.ErrorIs(t, errorOf(client.DeleteRecords(ctx, topic, 2, 0)), rillog.ErrUnknownTopicOrPartition)
		start, err := client.DeleteRecords(ctx, topic, 0, 2)
		require.NoError(t, err)
		assert.EqualValues(t, 2, start)
		starts, err := client.StartOffsets(ctx, topic)
		require.NoError(t, err)
		assert.Equal(t, offsets(topic, 2, 0), starts)
	})
}
