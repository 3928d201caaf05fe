package metadata

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/conf"
)

// Never is the value of a count or a time in milliseconds that is not reached.
const Never = math.MaxInt64

// TopicConfig is a topic's settings, parsed, with defaults filled in. It is
// shared between partitions and never changed.
type TopicConfig struct {
	Delete                 bool        `json:"Delete"`  // cleanup.policy
	Compact                bool        `json:"Compact"` // cleanup.policy
	DeleteRetentionMs      int64       `json:"DeleteRetentionMs"`
	FlushMessages          int64       `json:"FlushMessages"` // 0 when not set: see Durable
	FlushMs                int64       `json:"FlushMs"`
	FollowerThrottled      ReplicaList `json:"FollowerThrottled"` // *.replication.throttled.replicas
	LeaderThrottled        ReplicaList `json:"LeaderThrottled"`   // *.replication.throttled.replicas
	IndexIntervalBytes     int64       `json:"IndexIntervalBytes"`
	MaxCompactionLagMs     int64       `json:"MaxCompactionLagMs"`
	MaxMessageBytes        int64       `json:"MaxMessageBytes"`
	TimestampAfterMaxMs    int64       `json:"TimestampAfterMaxMs"`
	TimestampBeforeMaxMs   int64       `json:"TimestampBeforeMaxMs"`
	LogAppendTime          bool        `json:"LogAppendTime"` // message.timestamp.type
	MinCleanableDirtyRatio float64     `json:"MinCleanableDirtyRatio"`
	MinCompactionLagMs     int64       `json:"MinCompactionLagMs"`
	MinInsyncReplicas      int64       `json:"MinInsyncReplicas"` // see Role.MinISR
	RetentionBytes         int64       `json:"RetentionBytes"`    // -1 keeps everything
	RetentionMs            int64       `json:"RetentionMs"`       // -1 keeps everything
	SegmentBytes           int64       `json:"SegmentBytes"`
	SegmentMs              int64       `json:"SegmentMs"`
	UncleanLeaderElection  bool        `json:"UncleanLeaderElection"`
}

// Durable reports whether every write is synced before it is acknowledged.
// flush.messages decides where it is set; otherwise flush.ms opts out.
func (c *TopicConfig) Durable() bool {
	return c.FlushMs == 0 || c.FlushMessages == 1 || c.FlushMessages == 0 && c.FlushMs == Never
}

// SettingType is Kafka's number for the type of a setting.
type SettingType int8

// The types that topic settings have.
const (
	TypeBoolean SettingType = 1
	TypeString  SettingType = 2
	TypeInt     SettingType = 3
	TypeLong    SettingType = 5
	TypeDouble  SettingType = 6
	TypeList    SettingType = 7
)

// TopicSetting describes one setting of a topic.
type TopicSetting struct {
	Name string
	// BrokerName is the broker setting that gives all topics their default, or empty.
	BrokerName string
	Default    string
	Type       SettingType
	parse      func(c *TopicConfig, value string) error
}

const neverText = "9223372036854775807"

// TopicSettings lists every topic setting, sorted by name. Do not change it.
var TopicSettings = []TopicSetting{
	{"cleanup.policy", "log.cleanup.policy", "delete", TypeList, parseCleanupPolicy},
	{"compression.type", "compression.type", "producer", TypeString, oneOf(func(*TopicConfig, int) {}, "producer")},
	{"delete.retention.ms", "log.cleaner.delete.retention.ms", "86400000", TypeLong, number(0, Never, func(c *TopicConfig) *int64 { return &c.DeleteRetentionMs })},
	{"flush.messages", "log.flush.interval.messages", "1", TypeLong, number(1, Never, func(c *TopicConfig) *int64 { return &c.FlushMessages })},
	{"flush.ms", "log.flush.interval.ms", neverText, TypeLong, number(0, Never, func(c *TopicConfig) *int64 { return &c.FlushMs })},
	{"follower.replication.throttled.replicas", "", "", TypeList, replicaList(func(c *TopicConfig) *ReplicaList { return &c.FollowerThrottled })},
	{"index.interval.bytes", "log.index.interval.bytes", "4096", TypeInt, number(0, math.MaxInt32, func(c *TopicConfig) *int64 { return &c.IndexIntervalBytes })},
	{"leader.replication.throttled.replicas", "", "", TypeList, replicaList(func(c *TopicConfig) *ReplicaList { return &c.LeaderThrottled })},
	{"max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", neverText, TypeLong, number(1, Never, func(c *TopicConfig) *int64 { return &c.MaxCompactionLagMs })},
	{"max.message.bytes", "message.max.bytes", "1048588", TypeInt, number(0, batch.MaxSize, func(c *TopicConfig) *int64 { return &c.MaxMessageBytes })},
	{"message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", "3600000", TypeLong, number(0, Never, func(c *TopicConfig) *int64 { return &c.TimestampAfterMaxMs })},
	{"message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", neverText, TypeLong, number(0, Never, func(c *TopicConfig) *int64 { return &c.TimestampBeforeMaxMs })},
	{"message.timestamp.type", "log.message.timestamp.type", "CreateTime", TypeString, oneOf(func(c *TopicConfig, i int) { c.LogAppendTime = i == 1 }, "CreateTime", "LogAppendTime")},
	{"min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", "0.5", TypeDouble, parseDirtyRatio},
	{"min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "0", TypeLong, number(0, Never, func(c *TopicConfig) *int64 { return &c.MinCompactionLagMs })},
	{"min.insync.replicas", "min.insync.replicas", "2", TypeInt, number(1, math.MaxInt32, func(c *TopicConfig) *int64 { return &c.MinInsyncReplicas })},
	{"retention.bytes", "log.retention.bytes", "-1", TypeLong, number(-1, Never, func(c *TopicConfig) *int64 { return &c.RetentionBytes })},
	{"retention.ms", "log.retention.ms", "604800000", TypeLong, number(-1, Never, func(c *TopicConfig) *int64 { return &c.RetentionMs })},
	{"segment.bytes", "log.segment.bytes", "1073741824", TypeInt, number(1024, math.MaxInt32, func(c *TopicConfig) *int64 { return &c.SegmentBytes })},
	{"segment.ms", "log.roll.ms", "604800000", TypeLong, number(1, Never, func(c *TopicConfig) *int64 { return &c.SegmentMs })},
	{"unclean.leader.election.enable", "unclean.leader.election.enable", "false", TypeBoolean, oneOf(func(c *TopicConfig, i int) { c.UncleanLeaderElection = i == 1 }, "false", "true")},
}

// ParseTopicConfig lays settings over the defaults, later layers over earlier
// ones. Its error names the setting, and is an ErrInvalidConfig.
func ParseTopicConfig(layers ...map[string]string) (*TopicConfig, error) {
	given := map[string]string{}
	for _, layer := range layers {
		maps.Copy(given, layer)
	}
	_, flushMessagesSet := given["flush.messages"]
	c := new(TopicConfig)
	for _, s := range TopicSettings {
		value, ok := given[s.Name]
		if !ok {
			value = s.Default
		}
		delete(given, s.Name)
		if err := s.parse(c, strings.TrimSpace(value)); err != nil {
			return nil, fmt.Errorf("%w: %s is %q but %w", base.ErrInvalidConfig, s.Name, value, err)
		}
	}
	if len(given) > 0 {
		return nil, unknownTopicSetting(slices.Min(slices.Collect(maps.Keys(given))))
	}
	if c.MinCompactionLagMs > c.MaxCompactionLagMs {
		return nil, fmt.Errorf("%w: min.compaction.lag.ms is above max.compaction.lag.ms", base.ErrInvalidConfig)
	}
	if !flushMessagesSet {
		c.FlushMessages = 0
	}
	return c, nil
}

func unknownTopicSetting(name string) error {
	names := make([]string, len(TopicSettings))
	for i, s := range TopicSettings {
		names[i] = s.Name
	}
	return fmt.Errorf("%w: unknown topic setting %q%s", base.ErrInvalidConfig, name, conf.Suggest(name, names))
}

func number(lowest, highest int64, field func(*TopicConfig) *int64) func(*TopicConfig, string) error {
	return func(c *TopicConfig, value string) error {
		n, err := conf.WholeNumber(value, lowest, highest)
		if err == nil {
			*field(c) = n
		}
		return err
	}
}

func oneOf(set func(c *TopicConfig, index int), choices ...string) func(*TopicConfig, string) error {
	return func(c *TopicConfig, value string) error {
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) })
		if i < 0 {
			return fmt.Errorf("must be %s", strings.Join(choices, " or "))
		}
		set(c, i)
		return nil
	}
}

func parseCleanupPolicy(c *TopicConfig, value string) error {
	parse := oneOf(func(c *TopicConfig, i int) { c.Delete, c.Compact = c.Delete || i == 0, c.Compact || i == 1 }, "delete", "compact")
	for policy := range strings.SplitSeq(value, ",") {
		if err := parse(c, strings.TrimSpace(policy)); err != nil {
			return fmt.Errorf("%w, or both with a comma", err)
		}
	}
	return nil
}

func parseDirtyRatio(c *TopicConfig, value string) error {
	ratio, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(ratio) || ratio < 0 || ratio > 1 {
		return errors.New("must be a number from 0 to 1")
	}
	c.MinCleanableDirtyRatio = ratio
	return nil
}
