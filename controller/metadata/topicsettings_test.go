package metadata

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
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
	var newer []string
	for _, s := range topicconfig.Settings {
		settings, err := topicconfig.Apply(nil, nil, []topicconfig.Edit{{Op: topicconfig.OpSet, Name: s.Name, Value: s.Default}})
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
