package broker_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/replica"
)

func startParts(t *testing.T, dataDir string, cfg controller.Config) (parts broker.Parts) {
	store, err := log.Open(t.Context(), dataDir, log.StoreConfig{})
	require.NoError(t, err)
	parts.Replicas, err = replica.Start(store, replica.Config{MaxLag: 7 * time.Second})
	require.NoError(t, err)
	coord, err := watch.Open(t.Context(), watch.Config{Dir: filepath.Join(dataDir, "coordinator")})
	require.NoError(t, err)
	parts.Controller, err = controller.Start(t.Context(), coord, cfg)
	require.NoError(t, err)
	return parts
}

func TestAJoinedBrokerGoesByItsPartsAndLeavesADirectoryThatOpenTakes(t *testing.T) {
	ctx, dataDir := t.Context(), t.TempDir()
	b, err := broker.Join(ctx, startParts(t, dataDir, controller.Config{Partitions: 3}), broker.Config{ID: 4})
	require.NoError(t, err)
	require.NoError(t, b.Controller().CreateTopic(ctx, controller.Topic{Name: "t"}))
	p, err := b.Partition("t", 2)
	require.NoError(t, err)
	_, err = p.Append(ctx, log.Entry{Value: []byte("x")})
	require.NoError(t, err)
	require.NoError(t, b.Health())
	require.Positive(t, b.Stats().WrittenBytes)
	require.Positive(t, b.Stats().Syncs.Count)

	settings, err := b.Controller().BrokerSettings(ctx, 4)
	require.NoError(t, err)
	described := map[string]string{}
	for _, s := range settings {
		described[s.Name] = s.Value
	}
	require.Subset(t, described, map[string]string{"num.partitions": "3", "replica.lag.time.max.ms": "7000", "log.dirs": dataDir})
	require.NoError(t, b.Close(ctx))

	damage, err := broker.Verify(ctx, dataDir)
	require.NoError(t, err)
	require.Empty(t, damage)
	b, err = broker.Open(ctx, broker.Config{Dir: dataDir})
	require.NoError(t, err)
	p, err = b.Partition("t", 2)
	require.NoError(t, err)
	require.EqualValues(t, 1, p.Offsets().HighWatermark)
	require.NoError(t, b.Close(ctx))
}

func TestJoinRefusesASettingThatBelongsToAPartAndClosesTheParts(t *testing.T) {
	dataDir := t.TempDir()
	for cause, cfg := range map[string]broker.Config{
		"Config.Dir from its parts; give it to log.Open":                   {Dir: "elsewhere"},
		"Config.TopicDefaults from its parts; give it to controller.Start": {TopicDefaults: map[string]string{"retention.ms": "5"}},
		"Config.Replication from its parts; give it to replica.Start":      {Replication: broker.Replication{MaxLag: time.Second}},
		"node.id is negative": {ID: -1},
	} {
		// The directory would be locked if the last round had left its parts open.
		_, err := broker.Join(t.Context(), startParts(t, dataDir, controller.Config{}), cfg)
		require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		require.ErrorContains(t, err, cause)
	}
	_, err := broker.Join(t.Context(), broker.Parts{}, broker.Config{})
	require.ErrorContains(t, err, "needs both a controller and replicas")
}

func TestJoinStartsNoNewClusterOverADirectoryWithData(t *testing.T) {
	ctx, dataDir := t.Context(), t.TempDir()
	b, err := broker.Open(ctx, broker.Config{Dir: dataDir})
	require.NoError(t, err)
	require.NoError(t, b.Close(ctx))

	var parts broker.Parts
	store, err := log.Open(ctx, dataDir, log.StoreConfig{})
	require.NoError(t, err)
	parts.Replicas, err = replica.Start(store, replica.Config{})
	require.NoError(t, err)
	empty, err := watch.Open(ctx, watch.Config{Dir: t.TempDir()})
	require.NoError(t, err)
	parts.Controller, err = controller.Start(ctx, empty, controller.Config{})
	require.NoError(t, err)
	_, err = broker.Join(ctx, parts, broker.Config{})
	require.ErrorIs(t, err, rillog.ErrInconsistentClusterID)
}
