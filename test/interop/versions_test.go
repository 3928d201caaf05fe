package interop

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func (s *server) advertised(t *testing.T) []kmsg.ApiVersionsResponseApiKey {
	t.Helper()
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "interop", "1"
	resp, err := req.RequestWith(t.Context(), s.franz(t))
	require.NoError(t, err)
	require.NotEmpty(t, resp.ApiKeys)
	return resp.ApiKeys
}

// Clients pick the newest version, so the older ones need a client that is held back.
func TestEveryAdvertisedVersionWorks(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	advertised := s.advertised(t)
	newest := int16(0)
	for _, k := range advertised {
		newest = max(newest, k.MaxVersion)
	}
	for version := range newest + 1 {
		pinned := new(kversion.Versions)
		for _, k := range advertised {
			oldest := k.MinVersion
			if kmsg.Key(k.ApiKey) == kmsg.Produce {
				oldest = 3 // 0 to 2 are advertised but refused, as by Kafka
			}
			pinned.SetMaxKeyVersion(k.ApiKey, min(max(version, oldest), k.MaxVersion))
		}
		s.franzOptions = []kgo.Opt{kgo.MaxVersions(pinned)}
		name := fmt.Sprint("v", version)
		t.Run(name, func(t *testing.T) {
			useCluster(t, s)
			if version == 0 {
				pinned.SetMaxKeyVersion(kmsg.Metadata.Int16(), 1) // the first to name the controller
				s.franzOptions = []kgo.Opt{kgo.MaxVersions(pinned)}
			}
			useRecords(t, s, name)
			useSettings(t, s, name)
			useGroup(t, s, name)
			useTopic(t, s, name)
		})
	}
}

func useCluster(t *testing.T, s *server) {
	metadata, err := s.admin(t).BrokerMetadata(t.Context())
	require.NoError(t, err)
	require.Len(t, metadata.Brokers, 1)
	assert.Equal(t, s.addr, fmt.Sprint(metadata.Brokers[0].Host, ":", metadata.Brokers[0].Port))
	cluster, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(t.Context(), s.franz(t))
	require.NoError(t, err)
	assert.NotEmpty(t, cluster.ClusterID)
}

// useRecords leaves a topic and a group of that name.
func useRecords(t *testing.T, s *server, name string) {
	ctx, admin := t.Context(), s.admin(t)
	s.createTopic(t, name, 1, nil)
	sent := numbered(0, 20)
	writeWithFranz(t, s, writing{name, "gzip", sent})
	requireSame(t, sent, messagesOf(readWithFranz(t, s, reading{group: name, topics: []string{name}, count: len(sent)})))

	var epochs kadm.OffsetForLeaderEpochRequest
	epochs.Add(name, 0, 0)
	ends, err := admin.OffsetForLeaderEpoch(ctx, epochs)
	require.NoError(t, err)
	assert.EqualValues(t, len(sent), ends[name][0].EndOffset)

	deleted, err := admin.DeleteRecords(ctx, kadm.Offsets{name: {0: {At: 5}}})
	require.NoError(t, err)
	assert.EqualValues(t, 5, deleted[name][0].LowWatermark)

	var partitions kadm.TopicsSet
	partitions.Add(name, 0)
	dirs, err := admin.DescribeBrokerLogDirs(ctx, int32(number(t, brokerID)), partitions)
	require.NoError(t, err)
	assert.Positive(t, dirs.Size())
}

func useSettings(t *testing.T, s *server, topic string) {
	ctx, admin := t.Context(), s.admin(t)
	replaced, err := admin.AlterTopicConfigsState(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("3600000")}}, topic)
	require.NoError(t, err)
	require.NoError(t, replaced[0].Err)
	s.setTopicSetting(t, topic, "retention.bytes", "1000000")
	// Kafka answers before its broker has heard of the change.
	await(t, "both settings", func() bool {
		described, err := admin.DescribeTopicConfigs(ctx, topic)
		require.NoError(t, err)
		values := map[string]string{}
		for _, c := range described[0].Configs {
			values[c.Key] = c.MaybeValue()
		}
		return values["retention.ms"] == "3600000" && values["retention.bytes"] == "1000000"
	})
}

func useGroup(t *testing.T, s *server, name string) {
	ctx, admin := t.Context(), s.admin(t)
	assert.Equal(t, map[int32]int64{0: 20}, s.committed(t, name, name))
	listed, err := admin.ListGroups(ctx)
	require.NoError(t, err)
	assert.Contains(t, listed.Groups(), name)
	described, err := admin.DescribeGroups(ctx, name)
	require.NoError(t, err)
	assert.Equal(t, "Empty", described[name].State)
	_, err = admin.DeleteGroup(ctx, name)
	require.NoError(t, err)
}

func useTopic(t *testing.T, s *server, topic string) {
	ctx, admin := t.Context(), s.admin(t)
	grown, err := admin.UpdatePartitions(ctx, 2, topic)
	require.NoError(t, err)
	require.NoError(t, grown.Error())
	_, err = admin.CreateTopic(ctx, 1, 1, nil, topic)
	require.ErrorIs(t, err, kerr.TopicAlreadyExists)
	_, err = admin.DeleteTopic(ctx, topic)
	require.NoError(t, err)
}
