package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/test/conntest"
)

func TestBehaviourAGroupsOffsetsAreResetDescribedAndDeleted(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, group, topic, now := t.Context(), conntest.Name(), conntest.Topic(t, conn, 2, nil), time.Now()
		send(t, conn, topic, now, now, now)
		require.ErrorIs(t, client.ResetOffsets(ctx, group, offsets(topic, 1, 0, 0)), rillog.ErrUnknownTopicOrPartition)
		require.ErrorIs(t, client.ResetOffsets(ctx, group, offsets(topic, 1, -1)), rillog.ErrOffsetOutOfRange)
		require.ErrorIs(t, errorOf(client.DescribeGroup(ctx, group)), rillog.ErrGroupNotFound, "a refused reset commits nothing")

		require.NoError(t, client.ResetOffsets(ctx, group, offsets(topic, 1, 0)))
		groups, err := client.ListGroups(ctx)
		require.NoError(t, err)
		assert.Contains(t, groups, admin.GroupSummary{Name: group, State: "Empty", Type: "classic"})
		info, err := client.DescribeGroup(ctx, group)
		require.NoError(t, err)
		behind := admin.GroupPartition{Topic: topic, Committed: 1, End: 3, Lag: 2}
		assert.Equal(t, []admin.GroupPartition{behind, {Topic: topic, Partition: 1}}, info.Partitions)
		assert.Empty(t, info.Members)

		require.NoError(t, client.DeleteOffsets(ctx, group, topic, 1))
		info, err = client.DescribeGroup(ctx, group)
		require.NoError(t, err)
		assert.Equal(t, []admin.GroupPartition{behind}, info.Partitions)

		require.NoError(t, client.DeleteGroup(ctx, group))
		require.ErrorIs(t, errorOf(client.DescribeGroup(ctx, group)), rillog.ErrGroupNotFound)
		require.ErrorIs(t, client.DeleteGroup(ctx, group), rillog.ErrGroupNotFound)
		require.ErrorIs(t, client.DeleteOffsets(ctx, group, topic), rillog.ErrGroupNotFound)
	})
}

func TestBehaviourALiveGroupShowsItsMembersAndRefusesChanges(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, group, topic, now := t.Context(), conntest.Name(), conntest.Topic(t, conn, 2, nil), time.Now()
		send(t, conn, topic, now, now, now)
		require.NoError(t, client.ResetOffsets(ctx, group, offsets(topic, 2)))
		c, err := consumer.New(conn, consumer.Config{Topics: []string{topic}, Group: group, ClientID: "me", Commit: consumer.CommitManual})
		require.NoError(t, err)
		defer func() { assert.NoError(t, c.Close(ctx)) }()
		records, err := c.Poll(ctx)
		require.NoError(t, err)
		require.Len(t, records, 1)
		assert.EqualValues(t, 2, records[0].Offset)

		info, err := client.DescribeGroup(ctx, group)
		require.NoError(t, err)
		assert.Equal(t, "Stable", info.State)
		assert.Equal(t, "range", info.Assignor)
		require.Len(t, info.Members, 1)
		member := info.Members[0]
		assert.Equal(t, "me", member.ClientID)
		assert.Equal(t, []admin.GroupPartition{
			{Topic: topic, Committed: 2, End: 3, Lag: 1, Member: member.ID},
			{Topic: topic, Partition: 1, Committed: -1, Lag: -1, Member: member.ID},
		}, info.Partitions)

		require.ErrorIs(t, client.ResetOffsets(ctx, group, offsets(topic, 0)), rillog.ErrGroupNotEmpty)
		require.ErrorIs(t, client.DeleteOffsets(ctx, group, topic), rillog.ErrGroupNotEmpty)
		require.ErrorIs(t, client.DeleteGroup(ctx, group), rillog.ErrGroupNotEmpty)
	})
}
