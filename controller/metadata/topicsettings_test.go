package metadata

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/partition/topicconfig"
)

func settingsOf(pairs string) map[string]string {
	settings := map[string]string{}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		settings[name] = value
	}
	return settings
}

func TestEverySettingCanBeGivenItsDefault(t *testing.T) {
	require.True(t, slices.IsSortedFunc(topicconfig.Settings, func(a, b topicconfig.Setting) int { return strings.Compare(a.Name, b.Name) }))
	var newer []string
	for _, s := range topicconfig.Settings {
		settings, err := topicconfig.Apply(nil, nil, []topicconfig.Edit{{topicconfig.OpSet, s.Name, s.Default}})
		require.NoError(t, err)
		require.NoError(t, Level2.RequireSettings(settings))
		if Level1.RequireSettings(settings) != nil {
			newer = append(newer, s.Name)
		}
	}
	assert.Len(t, newer, len(topicconfig.Settings)-21, "the first release knows 21")
}

func TestValuesThatTheFirstReleaseRefusesWaitForLevel2(t *testing.T) {
	for pair := range strings.FieldsSeq("compression.type=lz4 compression.type=uncompressed cleanup.policy= " +
		"max.message.bytes=67108865 retention.bytes=-2 internal.segment.bytes=2000") {
		_, err := topicconfig.Parse(settingsOf(pair))
		require.NoError(t, err)
		err = Level1.RequireSettings(settingsOf(pair))
		require.ErrorIs(t, err, rillog.ErrUnsupportedVersion)
		require.ErrorContains(t, err, pair)
	}
	require.NoError(t, Level1.RequireSettings(settingsOf("compression.type=Producer cleanup.policy=compact max.message.bytes=67108864 retention.bytes=-1")))
}

func TestValuesOutsideKafkasRangesAndTieredStorageAreRefused(t *testing.T) {
	for pair := range strings.FieldsSeq("remote.storage.enable=true compression.type=none compression.gzip.level=0 compression.gzip.level=10 " +
		"compression.lz4.level=18 compression.zstd.level=23 cleanup.policy=delete, segment.index.bytes=3 local.retention.ms=-3 preallocate=yes") {
		_, err := topicconfig.Parse(settingsOf(pair))
		require.ErrorIs(t, err, rillog.ErrInvalidConfig, pair)
	}
}

func TestValuesPastOurBoundsAreHeldToThem(t *testing.T) {
	c, err := topicconfig.Parse(settingsOf("max.message.bytes=2147483647 retention.bytes=-7"))
	require.NoError(t, err)
	assert.EqualValues(t, batch.MaxSize, c.MaxMessageBytes)
	assert.EqualValues(t, -1, c.RetentionBytes)
}

func TestTheDefaultsNeedNoFieldThatTheFirstReleaseLacks(t *testing.T) {
	c, err := topicconfig.Parse()
	require.NoError(t, err)
	data, err := json.Marshal(c)
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(string(data), `"UncleanLeaderElection":false}`), string(data))
}

func TestTheLevelOfTheTopicsCodecApplies(t *testing.T) {
	levels := settingsOf("compression.gzip.level=1 compression.lz4.level=2 compression.zstd.level=4")
	for name, want := range map[string]batch.Encoding{
		"uncompressed": {}, "snappy": {Codec: batch.Snappy},
		"gzip": {Codec: batch.Gzip, Level: 1}, "LZ4": {Codec: batch.LZ4, Level: 2}, "zstd": {Codec: batch.Zstd, Level: 4},
	} {
		c, err := topicconfig.Parse(levels, settingsOf("compression.type="+name))
		require.NoError(t, err)
		got, chosen := c.Encoding()
		assert.True(t, chosen)
		assert.Equal(t, want, got)
	}
}

func TestFallbacksAreTheDefaultsThatHoldBackARemoval(t *testing.T) {
	for _, c := range []struct{ defaults, own, want string }{
		{"cleanup.policy=compact", "retention.ms=1", "cleanup.policy="},
		{"cleanup.policy=", "retention.bytes=0", "cleanup.policy="},
		{"cleanup.policy=compact min.compaction.lag.ms=9", "", ""},
		{"cleanup.policy=compact,delete", "retention.ms=1", ""},
		{"cleanup.policy=compact", "cleanup.policy=delete retention.ms=1", ""},
		{"retention.ms=1 retention.bytes=1", "", ""},
		{"min.compaction.lag.ms=9 delete.retention.ms=99999999999 min.cleanable.dirty.ratio=1", "cleanup.policy=compact",
			"min.compaction.lag.ms=9 delete.retention.ms=99999999999 min.cleanable.dirty.ratio=1"},
		{"min.compaction.lag.ms=9 delete.retention.ms=1", "cleanup.policy=compact min.compaction.lag.ms=0", ""},
	} {
		got := topicconfig.Fallbacks(settingsOf(c.defaults), settingsOf(c.own))
		if c.want == "" {
			assert.Empty(t, got, c)
		} else {
			assert.Equal(t, settingsOf(c.want), got, c)
		}
	}
}
