package controller

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition/topicconfig"
)

// The values that a zero in Config stands for.
const (
	DefaultPartitions            = 1
	DefaultOffsetsPartitions     = 16
	DefaultTransactionPartitions = 16
	DefaultMaxTopicCount         = 50_000
	DefaultMaxPartitionCount     = 200_000
	DefaultLeaderRebalance       = 5 * time.Minute
)

// Config holds the settings that apply while this engine is the active
// controller. Give every broker of a cluster the same. The zero value is valid.
type Config struct {
	// TopicDefaults replaces built-in defaults, by the names of topic settings.
	TopicDefaults map[string]string
	// Partitions is num.partitions. Zero takes 1.
	Partitions int
	// OffsetsPartitions is offsets.topic.num.partitions. Zero takes 16.
	OffsetsPartitions int
	// TransactionPartitions is transaction.state.log.num.partitions. Zero takes 16.
	TransactionPartitions int
	// MaxTopicCount is topic.max.count, for the whole cluster. Zero takes 50,000.
	MaxTopicCount int
	// MaxPartitionCount is partition.max.count, for the whole cluster. Zero takes 200,000.
	MaxPartitionCount int
	// ReplicationFactor is default.replication.factor. With zero, topics have as
	// many replicas as brokers have ever joined, up to 3, as internal ones always do.
	ReplicationFactor int
	// LeaderRebalanceInterval is leader.imbalance.check.interval.seconds. Zero takes 5 minutes.
	LeaderRebalanceInterval time.Duration
	// DisableLeaderRebalance is auto.leader.rebalance.enable=false.
	DisableLeaderRebalance bool
	// DisableTopicDeletion is delete.topic.enable=false.
	DisableTopicDeletion bool
	// Logger may be nil, which logs nothing.
	Logger *slog.Logger
}

func (c Config) check() error {
	if err := topicconfig.CheckDefaults(c.TopicDefaults); err != nil {
		return err
	}
	for _, n := range []int{c.Partitions, c.OffsetsPartitions, c.TransactionPartitions} {
		if err := checkPartitionCount(cmp.Or(n, 1)); err != nil {
			return fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
		}
	}
	if n := c.ReplicationFactor; n < 0 || n != int(int32(n)) {
		return fmt.Errorf("%w: the default replication factor cannot be %d", rillog.ErrInvalidConfig, n)
	}
	if c.MaxTopicCount < 0 || c.MaxPartitionCount < 0 {
		return fmt.Errorf("%w: topic.max.count and partition.max.count cannot be negative", rillog.ErrInvalidConfig)
	}
	if c.LeaderRebalanceInterval < 0 {
		return fmt.Errorf("%w: the time between leader rebalances cannot be negative", rillog.ErrInvalidConfig)
	}
	return nil
}

func (c Config) clone() Config {
	c.TopicDefaults = maps.Clone(c.TopicDefaults)
	return c
}
