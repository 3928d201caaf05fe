package broker

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Bind is Rillog's own wiring, and not for applications. To fill a Config from
// Kafka's names, use [github.com/rillog/rillog/broker/properties.Parse].
func (c *Config) Bind(table *conf.Table) {
	for _, k := range knownProperties() {
		table.Settings = append(table.Settings, conf.Setting{Name: k.name, Set: func(value string) error { return k.set(c, value) }})
	}
	table.Check = c.checkSettings
}

// accessor sets a field from text, and gives the text back. Its get is nil for
// a setting that is described under another name.
type accessor struct {
	set func(c *Config, value string) error
	get func(c *Config) string
}

type property struct {
	name string
	accessor
}

// knownProperties lists the settings that take effect. Where two set the same
// thing, the later wins, as in Kafka.
func knownProperties() []property {
	const ms = time.Millisecond
	known := []property{
		{"broker.id", accessor{set: setID}},
		{"node.id", accessor{set: setID}},
		{"broker.rack", text(func(c *Config) *string { return &c.Rack })},
		{"log.dir", accessor{set: setDir}},
		{"log.dirs", accessor{set: setDir}},
		{"auto.create.topics.enable", flag(func(c *Config) *bool { return &c.DisableAutoCreate }, "true", "false")},
		{"delete.topic.enable", flag(func(c *Config) *bool { return &c.DisableTopicDeletion }, "true", "false")},
		{"num.partitions", count(func(c *Config) *int { return &c.Partitions })},
		{"default.replication.factor", count(func(c *Config) *int { return &c.ReplicationFactor })},
		{"controlled.shutdown.enable", flag(func(c *Config) *bool { return &c.DisableHandOver }, "true", "false")},
		{"auto.leader.rebalance.enable", flag(func(c *Config) *bool { return &c.DisableLeaderRebalance }, "true", "false")},
		{"leader.imbalance.check.interval.seconds", duration(time.Second, 1, func(c *Config) *time.Duration { return &c.LeaderRebalanceInterval })},
		{"log.retention.check.interval.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.RetentionCheckInterval })},
		{"log.cleaner.backoff.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.CompactionCheckInterval })},

		{"offsets.topic.num.partitions", count(func(c *Config) *int { return &c.Groups.OffsetsPartitions })},
		{"offsets.retention.minutes", neverIfZero(duration(time.Minute, 1, func(c *Config) *time.Duration { return &c.Groups.OffsetsRetention }))},
		{"offsets.retention.check.interval.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.Groups.OffsetsRetentionCheckInterval })},
		{"offset.metadata.max.bytes", count(func(c *Config) *int { return &c.Groups.OffsetMetadataBytes })},
		{"offsets.storage", flag(func(c *Config) *bool { return &c.Groups.OffsetsInCoordinator }, "kafka", "coordinator", "zookeeper")},
		{"group.min.session.timeout.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.Groups.MinSessionTimeout })},
		{"group.max.session.timeout.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.Groups.MaxSessionTimeout })},
		{"group.initial.rebalance.delay.ms", duration(ms, 0, func(c *Config) *time.Duration { return &c.Groups.InitialRebalanceDelay })},
		{"group.max.size", count(func(c *Config) *int { return &c.Groups.MaxSize })},
		{"group.max.count", count(func(c *Config) *int { return &c.Groups.MaxCount })},

		{"socket.request.max.bytes", count(func(c *Config) *int { return &c.Limits.RequestBytes })},
		{"queued.max.request.bytes", unlimitedAs("", number(1, math.MaxInt64, func(c *Config) *int64 { return &c.Limits.MemoryBytes }))},
		{"max.connections", count(func(c *Config) *int { return &c.Limits.Connections })},
		{"connections.max.idle.ms", unlimitedAs(strconv.FormatInt(math.MaxInt64, 10), duration(ms, 1, func(c *Config) *time.Duration { return &c.Limits.IdleTimeout }))},

		{"log.retention.hours", topicDefaultIn(time.Hour, "retention.ms")},
		{"log.retention.minutes", topicDefaultIn(time.Minute, "retention.ms")},
		{"log.roll.hours", topicDefaultIn(time.Hour, "segment.ms")},
		{"log.roll.jitter.hours", topicDefaultIn(time.Hour, "segment.jitter.ms")},
	}
	known = slices.Concat(known, replicationProperties(), storageProperties(), transactionProperties())
	for _, s := range topicconfig.Settings {
		if s.BrokerName != "" {
			known = append(known, property{s.BrokerName, topicDefault(s.Name)})
		}
	}
	return known
}
