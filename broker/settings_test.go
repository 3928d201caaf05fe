package broker_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
)

func TestSetChangesNeitherACopyNorAFieldWhoseValueIsRefused(t *testing.T) {
	base := broker.Config{Partitions: 3, TopicDefaults: map[string]string{"retention.ms": "1"}}
	cfg := base
	require.NoError(t, cfg.Set("log.retention.minutes", " 2 "))
	require.ErrorIs(t, cfg.Set("num.partitions", "0"), rillog.ErrInvalidConfig)
	require.ErrorContains(t, cfg.Set("num.partitons", "1"), `did you mean "num.partitions"`)
	assert.Equal(t, broker.Config{Partitions: 3, TopicDefaults: map[string]string{"retention.ms": "120000"}}, cfg)
	assert.Equal(t, "1", base.TopicDefaults["retention.ms"])
}

func TestTheLastIDThatIsSetHolds(t *testing.T) {
	var cfg broker.Config
	require.NoError(t, cfg.Set("node.id", "1"))
	require.NoError(t, cfg.Set("node.id", "2"))
	assert.EqualValues(t, 2, cfg.ID)
}
