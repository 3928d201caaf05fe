package interop

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const mirrorClasspathVariable = "RILLOG_MIRROR_CLASSPATH"

// mirrorSettings leave out what only costs time: heartbeats, checkpoints and the search for plugins.
const mirrorSettings = `clusters=kafka,rillog
kafka.bootstrap.servers=%s
rillog.bootstrap.servers=%s
kafka->rillog.enabled=true
kafka->rillog.topics=orders,events
sync.topic.configs.interval.seconds=1
sync.topic.acls.enabled=false
emit.heartbeats.enabled=false
emit.checkpoints.enabled=false
plugin.discovery=service_load
replication.factor=1
checkpoints.topic.replication.factor=1
heartbeats.topic.replication.factor=1
offset-syncs.topic.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
config.storage.replication.factor=1
offset.storage.partitions=1
status.storage.partitions=1
`

func startMirrorMaker(t *testing.T, source, target *server) *process {
	t.Helper()
	jars := os.Getenv(mirrorClasspathVariable)
	require.NotEmpty(t, jars, "%s must list MirrorMaker's jars; .ci/interop sets it", mirrorClasspathVariable)
	settings := filepath.Join(t.TempDir(), "mm2.properties")
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, mirrorSettings, source.addr, target.addr), 0o600))
	args := []string{"-cp", jars, "org.apache.kafka.connect.mirror.MirrorMaker", settings, "--clusters", "rillog"}
	return start(t, "MirrorMaker", exec.Command("java", slices.Concat(jvmFlags, args)...))
}

// topicSettings returns a topic's settings, and those of them that are its own. Both are empty if there is no such topic.
func topicSettings(t *testing.T, admin *kadm.Client, topic string) (all, own map[string]string) {
	t.Helper()
	described, err := admin.DescribeTopicConfigs(t.Context(), topic)
	require.NoError(t, err)
	all, own = map[string]string{}, map[string]string{}
	for _, c := range described[0].Configs {
		if all[c.Key] = c.MaybeValue(); c.Source == kmsg.ConfigSourceDynamicTopicConfig {
			own[c.Key] = c.MaybeValue()
		}
	}
	return all, own
}

func TestMirrorMakerKeepsOldRecordsAndFollowsTheSourcesSettings(t *testing.T) {
	t.Parallel()
	source := startKafka(t)
	target := serve(t, t.TempDir(), freeAddresses(t, 1)[0], "log.retention.check.interval.ms=100")
	from, to := source.admin(t), target.admin(t)
	settings := map[string]string{
		"compression.type": "lz4", "compression.lz4.level": "12", "retention.ms": "31536000000", "max.message.bytes": "104857600",
		"segment.jitter.ms": "1000", "segment.index.bytes": "1048576", "preallocate": "false", "local.retention.ms": "-2",
	}
	source.createTopic(t, "orders", 1, settings)
	// This one has no retention.ms to copy, so it gets the target's default.
	source.createTopic(t, "events", 1, map[string]string{"cleanup.policy": ""})
	const count = 20
	monthAgo := time.Now().AddDate(0, -1, 0).Truncate(time.Millisecond)
	var records []*kgo.Record
	for i := range count {
		for _, topic := range []string{"orders", "events"} {
			records = append(records, &kgo.Record{Topic: topic, Value: fmt.Append(nil, "record ", i), Timestamp: monthAgo})
		}
	}
	require.NoError(t, source.franz(t).ProduceSync(t.Context(), records...).FirstErr())

	mirror := startMirrorMaker(t, source, target)
	awaitSettings := func(topic string, want map[string]string) {
		mirror.await(t, fmt.Sprint("the settings of ", topic, " to be ", want), func() bool {
			_, own := topicSettings(t, to, topic)
			return maps.Equal(want, own)
		})
	}
	awaitSettings("kafka.orders", settings)
	awaitSettings("kafka.events", map[string]string{"cleanup.policy": ""})
	mirror.await(t, "the copies", func() bool {
		ends, err := to.ListEndOffsets(t.Context(), "kafka.orders", "kafka.events")
		return err == nil && ends["kafka.orders"][0].Offset == count && ends["kafka.events"][0].Offset == count
	})

	// With these changes, only the target's own default for retention.ms keeps the events.
	changed, err := from.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{
		{Name: "compression.type", Value: new("zstd")}, {Name: "segment.jitter.ms", Op: kadm.DeleteConfig},
	}, "orders")
	require.NoError(t, err)
	require.NoError(t, changed[0].Err)
	source.setTopicSetting(t, "events", "cleanup.policy", "delete")
	settings["compression.type"] = "zstd"
	delete(settings, "segment.jitter.ms")
	awaitSettings("kafka.orders", settings)
	awaitSettings("kafka.events", map[string]string{"cleanup.policy": "delete"})

	// A record that does expire shows that retention has run since.
	target.createTopic(t, "brief", 1, map[string]string{"retention.ms": "1000"})
	for expired := range int64(2) { // twice, for one whole pass
		require.NoError(t, target.franz(t).ProduceSync(t.Context(), &kgo.Record{Topic: "brief", Timestamp: monthAgo}).FirstErr())
		await(t, "retention", func() bool {
			starts, err := to.ListStartOffsets(t.Context(), "brief")
			return err == nil && starts["brief"][0].Offset > expired
		})
	}
	for _, topic := range []string{"kafka.orders", "kafka.events"} {
		starts, err := to.ListStartOffsets(t.Context(), topic)
		require.NoError(t, err)
		require.Zero(t, starts[topic][0].Offset, topic)
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		reader := target.franz(t, kgo.ConsumeTopics(topic))
		for i := 0; i < count; {
			fetches := reader.PollFetches(ctx)
			require.NoError(t, fetches.Err())
			for _, r := range fetches.Records() {
				assert.Equal(t, fmt.Sprint("record ", i), string(r.Value))
				assert.Equal(t, monthAgo.UnixMilli(), r.Timestamp.UnixMilli())
				i++
			}
		}
	}

	t.Run("both describe the same settings and defaults", func(t *testing.T) {
		want, _ := topicSettings(t, from, "events")
		got, _ := topicSettings(t, to, "kafka.events")
		maps.Copy(want, map[string]string{"flush.messages": "1", "min.insync.replicas": "2", "retention.ms": "-1"})
		assert.Equal(t, want, got)
	})
	assert.NotRegexp(t, `Could not (create|alter)`, mirror.stderr.String())

	target.stop(t)
	batches := target.storedBatches(t, "kafka.orders")
	require.NotEmpty(t, batches)
	for _, b := range batches {
		assert.Equal(t, "lz4", codecOf(b), "MirrorMaker sends without compression")
	}
}
