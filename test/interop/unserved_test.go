package interop

import (
	"context"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka serves these, so this is always against Rillog.
func TestClientsOfShareAndStreamsGroupsFailAndSayWhy(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	s := startRillog(t)
	s.createTopic(t, "t", 1, nil)
	require.ErrorContains(t, s.franz(t, kgo.ShareGroup("g"), kgo.ConsumeTopics("t")).PollFetches(ctx).Err(), "does not serve share groups")
	confluent := start(t, "confluent-kafka", python(t, "share.py", "t", "bootstrap.servers="+s.addr, "group.id=g"))
	require.Error(t, confluent.wait(t, patience))
	assert.Contains(t, confluent.stderr.String(), "ShareGroupHeartbeat fatal error: Broker: API version not supported")
	// Java's share consumer does not end a poll for the error, and this tool's poll has no timeout.
	s.startTool(t, "", "consumer.ConsoleShareConsumer", "--topic t").awaitLog(t, "ERROR .* does not support the share group protocol")
	assert.Contains(t, s.refusal(t, "consumer.group.ShareGroupCommand", "--describe --group g"), "does not support SHARE_GROUP_DESCRIBE")
	assert.Contains(t, s.refusal(t, "streams.StreamsGroupCommand", "--describe --group g"), "does not support STREAMS_GROUP_DESCRIBE")

	stream := startJava(t, "", "UpperCase", "t", "out", "", "bootstrap.servers="+s.addr, "application.id=app", "group.protocol=streams", "state.dir="+t.TempDir())
	stream.awaitLog(t, `UnsupportedVersionException: .*(?i:streams)`)
}

func TestSaramaHearsWhyARequestIsNotServed(t *testing.T) {
	t.Parallel()
	s, cfg := startRillog(t), sarama.NewConfig()
	cfg.Version = sarama.MaxVersion
	for _, cfg.ApiVersionsRequest = range []bool{true, false} { // without it, sarama sends the request all the same
		b := sarama.NewBroker(s.addr)
		require.NoError(t, b.Open(cfg))
		resp, err := b.UpdateFeatures(&sarama.UpdateFeaturesRequest{})
		if err == nil {
			err = resp.ErrorCode
		}
		require.ErrorIs(t, err, sarama.ErrUnsupportedVersion)
		require.NoError(t, b.Close())
	}
}
