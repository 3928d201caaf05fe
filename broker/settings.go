package broker

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Set changes a field by its Kafka name, with the value spelled as in a
// properties file. For a whole server.properties, with its listeners and
// security, use [github.com/rillog/rillog/broker/properties.Parse].
func (c *Config) Set(name, value string) error { return c.settings().Set("broker", name, value) }

// SettingNames lists the names that [Config.Set] takes, sorted.
func SettingNames() []string { return new(Config).settings().Names() }

func (c *Config) settings() conf.Table {
	t := conf.Table{
		"broker.id":                               conf.Func(c.parseID),
		"node.id":                                 conf.Func(c.parseID),
		"broker.rack":                             conf.String(&c.Rack),
		"log.dir":                                 conf.Func(c.parseDir),
		"log.dirs":                                conf.Func(c.parseDir),
		"auto.create.topics.enable":               conf.Not(&c.DisableAutoCreate),
		"delete.topic.enable":                     conf.Not(&c.DisableTopicDeletion),
		"num.partitions":                          countUpTo(&c.Partitions, controller.MaxPartitions),
		"topic.max.count":                         conf.Count(&c.MaxTopicCount),
		"partition.max.count":                     conf.Count(&c.MaxPartitionCount),
		"default.replication.factor":              countUpTo(&c.ReplicationFactor, math.MaxInt16),
		"controlled.shutdown.enable":              conf.Not(&c.DisableHandOver),
		"auto.leader.rebalance.enable":            conf.Not(&c.DisableLeaderRebalance),
		"leader.imbalance.check.interval.seconds": conf.Duration(&c.LeaderRebalanceInterval, time.Second, 1, math.MaxInt64),
		"log.retention.check.interval.ms":         conf.Millis(&c.RetentionCheckInterval),
		"log.cleaner.backoff.ms":                  conf.Millis(&c.CompactionCheckInterval),

		"offsets.topic.num.partitions":         countUpTo(&c.Groups.OffsetsPartitions, controller.MaxPartitions),
		"offsets.retention.minutes":            minutesOrNever(&c.Groups.OffsetsRetention),
		"offsets.retention.check.interval.ms":  conf.Millis(&c.Groups.OffsetsRetentionCheckInterval),
		"offset.metadata.max.bytes":            conf.Count(&c.Groups.OffsetMetadataBytes),
		"offsets.storage":                      conf.OneOf(&c.Groups.OffsetsInCoordinator, map[string]bool{"kafka": false, "coordinator": true, "zookeeper": true}),
		"group.min.session.timeout.ms":         conf.Millis(&c.Groups.MinSessionTimeout),
		"group.max.session.timeout.ms":         conf.Millis(&c.Groups.MaxSessionTimeout),
		"group.initial.rebalance.delay.ms":     conf.Duration(&c.Groups.InitialRebalanceDelay, time.Millisecond, 0, math.MaxInt64),
		"group.consumer.session.timeout.ms":    conf.Millis(&c.Groups.ConsumerSessionTimeout),
		"group.consumer.heartbeat.interval.ms": conf.Duration(&c.Groups.ConsumerHeartbeatInterval, time.Millisecond, 1, math.MaxInt32),
		"group.max.size":                       conf.Count(&c.Groups.MaxSize),
		"group.max.count":                      conf.Count(&c.Groups.MaxCount),

		// Kafka's -1 is for no limit. Memory is always bounded, so there it gives the default.
		"socket.request.max.bytes": conf.Count(&c.Limits.RequestBytes),
		"queued.max.request.bytes": conf.Int(&c.Limits.MemoryBytes, 1, math.MaxInt64).Or("-1", func() { c.Limits.MemoryBytes = 0 }),
		"max.connections":          conf.Count(&c.Limits.Connections),
		"connections.max.idle.ms":  conf.Millis(&c.Limits.IdleTimeout).Or("-1", func() { c.Limits.IdleTimeout = conf.Century }),

		"max.incremental.fetch.session.cache.slots": c.Fetching.sessionSlots(),
		"replica.selector.class":                    c.Fetching.selector(),

		"replica.lag.time.max.ms":   conf.Millis(&c.Replication.MaxLag),
		"replica.lag.max.messages":  conf.Int(&c.Replication.MaxLagRecords, 0, math.MaxInt64),
		"replica.fetch.wait.max.ms": conf.Millis(&c.Replication.FetchWait),
		"disk.timeout.ms":           conf.Millis(&c.Replication.DiskTimeout),

		"disk.budget.bytes":           conf.Int(&c.Storage.BudgetBytes, 0, math.MaxInt64),
		"disk.min.free.bytes":         conf.Int(&c.Storage.MinFreeBytes, 0, math.MaxInt64),
		"disk.scrub.interval.ms":      conf.Millis(&c.Storage.ScrubInterval),
		"disk.scrub.bytes.per.second": conf.Int(&c.Storage.ScrubRate, 1, math.MaxInt64),
		"disk.scrub.enable":           conf.Not(&c.Storage.DisableScrub),

		"transaction.max.timeout.ms":                                 conf.Millis(&c.Transactions.MaxTimeout),
		"transactional.id.expiration.ms":                             conf.Millis(&c.Transactions.IDExpiry),
		"transaction.remove.expired.transaction.cleanup.interval.ms": conf.Millis(&c.Transactions.IDExpiryCheckInterval),
		"transaction.state.log.num.partitions":                       countUpTo(&c.Transactions.StatePartitions, controller.MaxPartitions),

		"log.retention.hours":   c.topicDefaultIn(time.Hour, "retention.ms"),
		"log.retention.minutes": c.topicDefaultIn(time.Minute, "retention.ms"),
		"log.roll.hours":        c.topicDefaultIn(time.Hour, "segment.ms"),
		"log.roll.jitter.hours": c.topicDefaultIn(time.Hour, "segment.jitter.ms"),
	}
	for _, s := range topicconfig.Settings {
		if s.BrokerName != "" {
			t[s.BrokerName] = conf.Func(func(text string) error { return c.setTopicDefault(s, text) })
		}
	}
	return t
}

// countUpTo has a limit that also binds a field assigned in Go.
func countUpTo(field *int, limit int) conf.Value {
	v := conf.Count(field)
	checkSign := v.Check
	v.Check = func() error {
		if *field > limit {
			return fmt.Errorf("is %d, and the limit is %d", *field, limit)
		}
		return checkSign()
	}
	return v
}

// minutesOrNever spells a time of zero, which means never, as -1.
func minutesOrNever(field *time.Duration) conf.Value {
	v := conf.Duration(field, time.Minute, 1, math.MaxInt64).Or("-1", func() { *field = 0 })
	minutes := v.Format
	v.Format = func() string {
		if *field == 0 {
			return "-1"
		}
		return minutes()
	}
	return v
}

// parseID takes -1 as Kafka does, to mean that none is given.
func (c *Config) parseID(text string) error {
	id, err := conf.WholeNumber(text, -1, math.MaxInt32)
	if err == nil && id != -1 {
		c.ID, c.idGiven = int32(id), true
	}
	return err
}

func (c *Config) parseDir(text string) error {
	dirs := conf.CommaList(text)
	if len(dirs) != 1 {
		return errors.New("must name one directory")
	}
	c.Dir = dirs[0]
	return nil
}

func (c *Config) setTopicDefault(s topicconfig.Setting, text string) error {
	if err := s.Check(text); err != nil {
		return err
	}
	defaults := map[string]string{} // copies of the Config share the old map
	maps.Copy(defaults, c.TopicDefaults)
	defaults[s.Name], c.TopicDefaults = text, defaults
	return nil
}

// topicDefaultIn converts to milliseconds, but for -1, which means no limit in any unit.
func (c *Config) topicDefaultIn(unit time.Duration, name string) conf.Value {
	return conf.Func(func(text string) error {
		n, err := conf.WholeNumber(text, -1, math.MaxInt32)
		if err != nil {
			return err
		}
		s, _ := topicconfig.Find(name)
		return c.setTopicDefault(s, strconv.FormatInt(max(-1, n*unit.Milliseconds()), 10))
	})
}
