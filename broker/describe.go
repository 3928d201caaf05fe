package broker

import (
	"maps"
	"strconv"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/replica"
)

// describe lists the settings that were given, for DescribeConfigs. Topic
// defaults are described with the topic settings.
func (c *Config) describe(self rillog.Node, security SecurityPolicy) map[string]string {
	id := strconv.Itoa(int(self.ID))
	settings := map[string]string{"node.id": id, "broker.id": id, "log.dirs": c.Dir}
	if c.Listener != nil {
		scheme := security.protocol().String() + "://"
		settings["listeners"] = scheme + c.Listener.Addr().String()
		settings["advertised.listeners"] = scheme + self.Addr
	}
	maps.Copy(settings, security.Settings)
	maps.Copy(settings, c.given())
	return settings
}

// Describe lists the settings by Kafka's names, with their defaults, and the topic defaults that are given. It
// leaves out the id, the directory, the listener, and users and passwords. It is wiring, and may change.
func (c *Config) Describe() map[string]string {
	settings := describeDefaults()
	maps.Copy(settings, c.given())
	maps.Copy(settings, c.TopicDefaults)
	security, _ := c.securityPolicy() // Validate reports its failure
	maps.Copy(settings, security.Settings)
	return settings
}

func (c *Config) given() map[string]string {
	settings := map[string]string{}
	zero := new(Config).settings().Describe()
	for name, value := range c.settings().Describe() {
		if value != zero[name] {
			settings[name] = value
		}
	}
	return settings
}

// describeDefaults lists what each setting is when it is not given.
func describeDefaults() map[string]string {
	g := group.Config{}.WithDefaults()
	defaults := Config{
		Partitions:              controller.DefaultPartitions,
		MaxTopicCount:           controller.DefaultMaxTopicCount,
		MaxPartitionCount:       controller.DefaultMaxPartitionCount,
		ReplicationFactor:       3,
		LeaderRebalanceInterval: controller.DefaultLeaderRebalance,
		RetentionCheckInterval:  replica.DefaultRetentionCheckInterval,
		CompactionCheckInterval: replica.DefaultCompactionCheckInterval,
		Fetching:                Fetching{Sessions: replica.DefaultFetchSessions},
		Replication:             Replication{}.withDefaults(),
		Transactions:            Transactions{}.withDefaults(),
		Storage:                 Storage{}.withDefaults(),
		Limits: Limits{
			RequestBytes: wire.DefaultRequestBytes, MemoryBytes: wire.DefaultMemoryBytes,
			Connections: wire.DefaultConnections, IdleTimeout: wire.DefaultIdle,
		},
		Groups: Groups{
			MinSessionTimeout: g.MinSessionTimeout, MaxSessionTimeout: g.MaxSessionTimeout, MaxSize: g.MaxSize, MaxCount: g.MaxCount,
			ConsumerSessionTimeout: g.ConsumerSessionTimeout, ConsumerHeartbeatInterval: g.ConsumerHeartbeatInterval,
			OffsetMetadataBytes: g.OffsetMetadataMaxBytes, OffsetsPartitions: controller.DefaultOffsetsPartitions,
			OffsetsRetentionCheckInterval: g.OffsetsRetentionCheckInterval,
		},
	}
	return defaults.settings().Describe()
}
