package topicconfig

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

func settingsOf(pairs string) map[string]string {
	settings := map[string]string{}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		settings[name] = value
	}
	return settings
}

func TestValuesOutsideKafkasRangesAndTieredStorageAreRefused(t *testing.T) {
	for pair := range strings.FieldsSeq("remote.storage.enable=true compression.type=none compression.gzip.level=0 compression.gzip.level=10 " +
		"compression.lz4.level=18 compression.zstd.level=23 cleanup.policy=delete, segment.index.bytes=3 local.retention.ms=-3 preallocate=yes") {
		_, err := Parse(settingsOf(pair))
		require.ErrorIs(t, err, rillog.ErrInvalidConfig, pair)
	}
}

func TestValuesPastOurBoundsAreHeldToThem(t *testing.T) {
	c, err := Parse(settingsOf("max.message.bytes=2147483647 retention.bytes=-7"))
	require.NoError(t, err)
	assert.EqualValues(t, batch.MaxSize, c.MaxMessageBytes)
	assert.EqualValues(t, -1, c.RetentionBytes)
}

func TestTheDefaultsNeedNoFieldThatTheFirstReleaseLacks(t *testing.T) {
	c, err := Parse()
	require.NoError(t, err)
	data, err := json.Marshal(c)
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(string(data), `"UncleanLeaderElection":false}`), string(data))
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
		got := Fallbacks(settingsOf(c.defaults), settingsOf(c.own))
		if c.want == "" {
			assert.Empty(t, got, c)
		} else {
			assert.Equal(t, settingsOf(c.want), got, c)
		}
	}
}

func TestAReplicaListNamesExactlyItsReplicas(t *testing.T) {
	parse := func(list string) (*Config, error) {
		return Parse(map[string]string{"follower.replication.throttled.replicas": list})
	}
	for list, want := range map[string]bool{"": false, "*": true, "0:1, 02:3": true, "12:3,2:30": false} {
		config, err := parse(list)
		require.NoError(t, err)
		assert.Equal(t, want, config.FollowerThrottled.Has(2, 3), list)
	}
	for _, bad := range []string{"1", "*,0:1", "-1:0", "0:1:2"} {
		_, err := parse(bad)
		require.ErrorContains(t, err, "PARTITION:BROKER")
	}
}

func TestSettingsAreSortedByName(t *testing.T) {
	require.True(t, slices.IsSortedFunc(Settings, func(a, b Setting) int { return strings.Compare(a.Name, b.Name) }))
}

func TestValuesAreTakenAtTheirLimitsAndRefusedJustPast(t *testing.T) {
	set := func(name, value string, size int) error {
		_, err := Apply(nil, nil, []Edit{{OpSet, name, value + strings.Repeat(" ", size-len(value))}})
		return err
	}
	for limit, try := range map[int]func(n int) error{
		256:       func(n int) error { return set("retention.ms", "1", n) },
		256 << 10: func(n int) error { return set("leader.replication.throttled.replicas", "0:1", n) },
		1<<31 - 1: func(n int) error { return set("max.message.bytes", fmt.Sprint(n), 10) },
	} {
		require.NoError(t, try(limit))
		require.ErrorContains(t, try(limit+1), fmt.Sprint(limit))
	}
}

// What the controller accepts must reach the brokers as it is.
func FuzzTopicSettings(f *testing.F) {
	f.Add(uint8(0), "compact, delete")
	f.Add(uint8(5), "0:1, 2:3")
	f.Add(uint8(13), "1e-3")
	f.Add(uint8(18), "1024")
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		name := Settings[int(which)%len(Settings)].Name
		c, err := Parse(map[string]string{name: value})
		if err != nil {
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
			require.ErrorContains(t, err, name)
			return
		}
		message, err := json.Marshal(c)
		require.NoError(t, err)
		var got *Config
		require.NoError(t, json.Unmarshal(message, &got))
		require.Equal(t, c, got)
	})
}
