package group

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/rillog/rillog"
)

// Config holds the settings of a broker's groups. Zero takes the default.
type Config struct {
	// MinSessionTimeout is group.min.session.timeout.ms: 6 seconds.
	MinSessionTimeout time.Duration
	// MaxSessionTimeout is group.max.session.timeout.ms: 30 minutes.
	MaxSessionTimeout time.Duration
	// InitialRebalanceDelay is group.initial.rebalance.delay.ms: none.
	InitialRebalanceDelay time.Duration
	// ConsumerSessionTimeout is group.consumer.session.timeout.ms: 45 seconds.
	ConsumerSessionTimeout time.Duration
	// ConsumerHeartbeatInterval is group.consumer.heartbeat.interval.ms: 5 seconds, or a third of the session if less.
	ConsumerHeartbeatInterval time.Duration
	// MaxSize is group.max.size: 1,000 members.
	MaxSize int
	// MaxCount is group.max.count: 100,000 groups on one broker.
	MaxCount int
	// OffsetMetadataMaxBytes is offset.metadata.max.bytes: 4,096.
	OffsetMetadataMaxBytes int
	// OffsetsRetention is offsets.retention.minutes: offsets never expire.
	OffsetsRetention time.Duration
	// OffsetsRetentionCheckInterval is offsets.retention.check.interval.ms: 10 minutes.
	OffsetsRetentionCheckInterval time.Duration
	// OffsetsInCoordinator is offsets.storage=coordinator: committed offsets are
	// kept under /consumers instead of in the offsets topic.
	OffsetsInCoordinator bool
}

// Limits that keep each write within one batch of the offsets topic.
const (
	// maxName bounds group ids, instance ids and protocol names.
	maxName = 1024
	// maxProtocols bounds the protocols that one member offers.
	maxProtocols = 64
	// maxGroupBytes bounds a group's members with their metadata and, separately,
	// its assignments.
	maxGroupBytes = 6 << 20
	// maxCommitBytes bounds the records of one commit.
	maxCommitBytes = 6 << 20
	// tombstonesPerWrite splits the removal of many offsets.
	tombstonesPerWrite = 2000
)

// Validate reports a setting that is out of range, as an ErrInvalidConfig.
func (c Config) Validate() error {
	c = c.WithDefaults()
	for _, rule := range []struct {
		ok   bool
		text string
	}{
		{c.MinSessionTimeout > 0, "group.min.session.timeout.ms is negative"},
		{c.MaxSessionTimeout >= c.MinSessionTimeout, "group.max.session.timeout.ms is below group.min.session.timeout.ms"},
		{c.InitialRebalanceDelay >= 0, "group.initial.rebalance.delay.ms is negative"},
		{c.ConsumerSessionTimeout > 0, "group.consumer.session.timeout.ms is negative"},
		{c.ConsumerHeartbeatInterval >= time.Millisecond && c.ConsumerHeartbeatInterval < c.ConsumerSessionTimeout,
			"group.consumer.heartbeat.interval.ms must be from 1 to below group.consumer.session.timeout.ms"},
		{c.MaxSize > 0, "group.max.size is negative"},
		{c.MaxCount > 0, "group.max.count is negative"},
		{c.OffsetMetadataMaxBytes > 0 && c.OffsetMetadataMaxBytes <= math.MaxInt16, "offset.metadata.max.bytes must be from 1 to 32767"},
		{c.OffsetsRetention >= 0, "offsets.retention.minutes is negative"},
		{c.OffsetsRetentionCheckInterval > 0, "offsets.retention.check.interval.ms is negative"},
	} {
		if !rule.ok {
			return fmt.Errorf("%w: %s", rillog.ErrInvalidConfig, rule.text)
		}
	}
	return nil
}

// WithDefaults fills in the settings that are zero.
func (c Config) WithDefaults() Config {
	c.MinSessionTimeout = cmp.Or(c.MinSessionTimeout, 6*time.Second)
	c.MaxSessionTimeout = cmp.Or(c.MaxSessionTimeout, 30*time.Minute)
	c.ConsumerSessionTimeout = cmp.Or(c.ConsumerSessionTimeout, 45*time.Second)
	c.ConsumerHeartbeatInterval = cmp.Or(c.ConsumerHeartbeatInterval, min(5*time.Second, c.ConsumerSessionTimeout/3))
	c.MaxSize = cmp.Or(c.MaxSize, 1000)
	c.MaxCount = cmp.Or(c.MaxCount, 100_000)
	c.OffsetMetadataMaxBytes = cmp.Or(c.OffsetMetadataMaxBytes, 4096)
	c.OffsetsRetentionCheckInterval = cmp.Or(c.OffsetsRetentionCheckInterval, 10*time.Minute)
	return c
}
