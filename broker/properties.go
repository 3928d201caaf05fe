package broker

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/internal/metadata"
)

// Properties is what a set of Kafka's broker settings asks for.
type Properties struct {
	// Config has no Listener, Logger or Coordinator: those are the caller's to add.
	Config Config
	// Listen is the HOST:PORT that "listeners" gives for clients, or empty.
	Listen string
	// Warnings has a line for each setting that has no effect.
	Warnings []string
}

// ParseProperties reads settings by the names that they have in Kafka's
// server.properties. A name that Kafka does not know, a bad value and a request
// for security that Rillog lacks all give rillog.ErrInvalidConfig.
func ParseProperties(properties map[string]string) (Properties, error) {
	given := make(map[string]string, len(properties))
	for key, value := range properties {
		given[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	var p Properties
	if err := p.parse(given); err != nil {
		return Properties{}, invalidConfig(err)
	}
	return p, nil
}

func invalidConfig(err error) error {
	if errors.Is(err, base.ErrInvalidConfig) {
		return err
	}
	return fmt.Errorf("%w: %w", base.ErrInvalidConfig, err)
}

func (p *Properties) parse(given map[string]string) error {
	known := knownProperties()
	for _, key := range slices.Sorted(maps.Keys(given)) {
		switch {
		case slices.Contains(listenerKeys, key), slices.ContainsFunc(known, func(k property) bool { return k.name == key }):
		case isSecurityKey(key):
		case slices.Contains(ignoredKeys, key), strings.HasPrefix(key, listenerPrefix):
			p.warn("%s is ignored", key)
		default:
			names := slices.Concat(listenerKeys, ignoredKeys, securityKeys)
			for _, k := range known {
				names = append(names, k.name)
			}
			return fmt.Errorf("unknown broker setting %q%s", key, suggest(key, names))
		}
	}
	for _, k := range known {
		if value, ok := given[k.name]; ok {
			if err := k.set(&p.Config, value); err != nil {
				return fmt.Errorf("%s=%s: %w", k.name, value, err)
			}
		}
	}
	listener, err := p.parseListeners(given)
	if err != nil {
		return err
	}
	if err := p.parseSecurity(given, listener); err != nil {
		return err
	}
	return p.Config.checkSettings()
}

// suggest also catches a topic's name for a setting in the place of the broker's.
func suggest(key string, names []string) string {
	for _, s := range metadata.TopicSettings {
		if s.Name == key && s.BrokerName != "" {
			return fmt.Sprintf("; did you mean %q?", s.BrokerName)
		}
	}
	return conf.Suggest(key, names)
}

func (p *Properties) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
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
		{"offsets.retention.minutes", duration(time.Minute, 1, func(c *Config) *time.Duration { return &c.Groups.OffsetsRetention })},
		{"offsets.retention.check.interval.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.Groups.OffsetsRetentionCheckInterval })},
		{"offset.metadata.max.bytes", count(func(c *Config) *int { return &c.Groups.OffsetMetadataBytes })},
		{"offsets.storage", flag(func(c *Config) *bool { return &c.Groups.OffsetsInCoordinator }, "kafka", "coordinator", "zookeeper")},
		{"group.min.session.timeout.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.Groups.MinSessionTimeout })},
		{"group.max.session.timeout.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.Groups.MaxSessionTimeout })},
		{"group.initial.rebalance.delay.ms", duration(ms, 0, func(c *Config) *time.Duration { return &c.Groups.InitialRebalanceDelay })},
		{"group.max.size", count(func(c *Config) *int { return &c.Groups.MaxSize })},

		{"socket.request.max.bytes", count(func(c *Config) *int { return &c.Limits.RequestBytes })},
		{"queued.max.request.bytes", unlimitedAs("", number(1, math.MaxInt64, func(c *Config) *int64 { return &c.Limits.MemoryBytes }))},
		{"max.connections", count(func(c *Config) *int { return &c.Limits.Connections })},
		{"connections.max.idle.ms", unlimitedAs(strconv.FormatInt(math.MaxInt64, 10), duration(ms, 1, func(c *Config) *time.Duration { return &c.Limits.IdleTimeout }))},

		{"log.retention.hours", topicDefaultIn(time.Hour, "retention.ms")},
		{"log.retention.minutes", topicDefaultIn(time.Minute, "retention.ms")},
		{"log.roll.hours", topicDefaultIn(time.Hour, "segment.ms")},
	}
	known = slices.Concat(known, replicationProperties(), storageProperties(), transactionProperties())
	for _, s := range metadata.TopicSettings {
		if s.BrokerName != "" {
			known = append(known, property{s.BrokerName, topicDefault(s.Name)})
		}
	}
	return known
}
