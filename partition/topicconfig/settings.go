package topicconfig

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/conf"
)

// Value is the setting's value in the last layer that has one, or its default.
func (s Setting) Value(layers ...map[string]string) string {
	for _, layer := range slices.Backward(layers) {
		if value, ok := layer[s.Name]; ok {
			return value
		}
	}
	return s.Default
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

// Setting describes one setting of a topic.
type Setting struct {
	Name string
	// BrokerName is the broker setting that gives all topics their default, or empty.
	BrokerName string
	Default    string
	Type       SettingType
	// Since is the feature level from which a topic may have the setting.
	Since int16
	parse func(c *Config, value string) error
}

const (
	neverText       = "9223372036854775807"
	minSegmentBytes = 1024
)

// Settings lists the topic settings that Kafka 4.4 describes, sorted by name. Do not change it.
var Settings = []Setting{
	{"cleanup.policy", "log.cleanup.policy", "delete", TypeList, 1, parseCleanupPolicy},
	{"compression.gzip.level", "compression.gzip.level", "-1", TypeInt, 2, parseGzipLevel},
	{"compression.lz4.level", "compression.lz4.level", "9", TypeInt, 2, zeroIf(9, 1, 17, func(c *Config) *int64 { return &c.LZ4Level })},
	{"compression.type", "compression.type", "producer", TypeString, 1, parseCompression},
	{"compression.zstd.level", "compression.zstd.level", "3", TypeInt, 2, zeroIf(3, -131072, 22, func(c *Config) *int64 { return &c.ZstdLevel })},
	{"delete.retention.ms", "log.cleaner.delete.retention.ms", "86400000", TypeLong, 1, number(0, Never, func(c *Config) *int64 { return &c.DeleteRetentionMs })},
	{"errors.deadletterqueue.group.enable", "", "false", TypeBoolean, 2, unusedFlag},
	{"file.delete.delay.ms", "", "60000", TypeLong, 2, unusedNumber(0)},
	{"flush.messages", "log.flush.interval.messages", "1", TypeLong, 1, number(1, Never, func(c *Config) *int64 { return &c.FlushMessages })},
	{"flush.ms", "log.flush.interval.ms", neverText, TypeLong, 1, number(0, Never, func(c *Config) *int64 { return &c.FlushMs })},
	{"follower.replication.throttled.replicas", "", "", TypeList, 1, replicaList(func(c *Config) *ReplicaList { return &c.FollowerThrottled })},
	{"index.interval.bytes", "log.index.interval.bytes", "4096", TypeInt, 1, number(0, math.MaxInt32, func(c *Config) *int64 { return &c.IndexIntervalBytes })},
	{"leader.replication.throttled.replicas", "", "", TypeList, 1, replicaList(func(c *Config) *ReplicaList { return &c.LeaderThrottled })},
	{"local.retention.bytes", "", "-2", TypeLong, 2, unusedNumber(-2)},
	{"local.retention.ms", "", "-2", TypeLong, 2, unusedNumber(-2)},
	{"max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", neverText, TypeLong, 1, number(1, Never, func(c *Config) *int64 { return &c.MaxCompactionLagMs })},
	{"max.decompressed.message.bytes", "max.decompressed.message.bytes", "2147483639", TypeInt, 2, zeroIf(2147483639, 1, 2147483639, func(c *Config) *int64 { return &c.MaxDecompressedBytes })},
	{"max.message.bytes", "message.max.bytes", "1048588", TypeInt, 1, number(0, math.MaxInt32, func(c *Config) *int64 { return &c.MaxMessageBytes })},
	{"message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", "3600000", TypeLong, 1, number(0, Never, func(c *Config) *int64 { return &c.TimestampAfterMaxMs })},
	{"message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", neverText, TypeLong, 1, number(0, Never, func(c *Config) *int64 { return &c.TimestampBeforeMaxMs })},
	{"message.timestamp.type", "log.message.timestamp.type", "CreateTime", TypeString, 1, oneOf(func(c *Config, i int) { c.LogAppendTime = i == 1 }, "CreateTime", "LogAppendTime")},
	{"min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", "0.5", TypeDouble, 1, parseDirtyRatio},
	{"min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "0", TypeLong, 1, number(0, Never, func(c *Config) *int64 { return &c.MinCompactionLagMs })},
	{"min.insync.replicas", "min.insync.replicas", "2", TypeInt, 1, number(1, math.MaxInt32, func(c *Config) *int64 { return &c.MinInsyncReplicas })},
	{"preallocate", "", "false", TypeBoolean, 2, unusedFlag},
	{"remote.copy.lag.bytes", "", "-1", TypeLong, 2, unusedNumber(-1)},
	{"remote.copy.lag.ms", "", "0", TypeLong, 2, unusedNumber(-1)},
	{"remote.log.copy.disable", "", "false", TypeBoolean, 2, unusedFlag},
	{"remote.log.delete.on.disable", "", "false", TypeBoolean, 2, unusedFlag},
	{"remote.storage.enable", "", "false", TypeBoolean, 2, parseRemoteStorage},
	{"retention.bytes", "log.retention.bytes", "-1", TypeLong, 1, parseRetentionBytes},
	{"retention.ms", "log.retention.ms", "-1", TypeLong, 1, number(-1, Never, func(c *Config) *int64 { return &c.RetentionMs })},
	{"segment.bytes", "log.segment.bytes", "1073741824", TypeInt, 1, number(minSegmentBytes, math.MaxInt32, func(c *Config) *int64 { return &c.SegmentBytes })},
	{"segment.index.bytes", "log.index.size.max.bytes", "10485760", TypeInt, 2, zeroIf(10485760, 4, math.MaxInt32, func(c *Config) *int64 { return &c.SegmentIndexBytes })},
	{"segment.jitter.ms", "log.roll.jitter.ms", "0", TypeLong, 2, number(0, Never, func(c *Config) *int64 { return &c.SegmentJitterMs })},
	{"segment.ms", "log.roll.ms", "604800000", TypeLong, 1, number(1, Never, func(c *Config) *int64 { return &c.SegmentMs })},
	{"unclean.leader.election.enable", "unclean.leader.election.enable", "false", TypeBoolean, 1, oneOf(func(c *Config, i int) { c.UncleanLeaderElection = i == 1 }, "false", "true")},
}

// acceptedSettings adds one that Kafka keeps for tests, and describes only where it is set.
var acceptedSettings = slices.Concat(Settings, []Setting{{"internal.segment.bytes", "", "", TypeInt, 2, parseInternalSegmentBytes}})

// Find reports false for a name that no topic may have.
func Find(name string) (Setting, bool) {
	i := slices.IndexFunc(acceptedSettings, func(s Setting) bool { return s.Name == name })
	if i < 0 {
		return Setting{}, false
	}
	return acceptedSettings[i], true
}

// LevelOf knows the values that Level2 added to older settings.
func (s Setting) LevelOf(value string) int16 {
	var c Config
	_ = s.parse(&c, value) // the caller has checked it
	if c.Compression != "" || c.MaxMessageBytes > batch.MaxSize || c.RetentionBytes < -1 || s.Name == "cleanup.policy" && value == "" {
		return 2
	}
	return s.Since
}

func unknownTopicSetting(name string) error {
	names := make([]string, len(Settings))
	for i, s := range Settings {
		names[i] = s.Name
	}
	return fmt.Errorf("%w: unknown topic setting %q%s", rillog.ErrInvalidConfig, name, conf.Suggest(name, names))
}

func number(lowest, highest int64, field func(*Config) *int64) func(*Config, string) error {
	return func(c *Config, value string) error {
		n, err := conf.WholeNumber(value, lowest, highest)
		if err == nil {
			*field(c) = n
		}
		return err
	}
}

// zeroIf is number for a field in which zero stands for the default.
func zeroIf(byDefault, lowest, highest int64, field func(*Config) *int64) func(*Config, string) error {
	parse := number(lowest, highest, field)
	return func(c *Config, value string) error {
		err := parse(c, value)
		if *field(c) == byDefault {
			*field(c) = 0
		}
		return err
	}
}

// unusedNumber and unusedFlag check settings that tune a part of Kafka that Rillog lacks.
func unusedNumber(lowest int64) func(*Config, string) error {
	return number(lowest, Never, func(*Config) *int64 { return new(int64) })
}

var unusedFlag = oneOf(func(*Config, int) {}, "false", "true")

func oneOf(set func(c *Config, index int), choices ...string) func(*Config, string) error {
	return func(c *Config, value string) error {
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) })
		if i < 0 {
			return fmt.Errorf("must be %s", strings.Join(choices, " or "))
		}
		set(c, i)
		return nil
	}
}

func parseCleanupPolicy(c *Config, value string) error {
	if value == "" {
		return nil
	}
	parse := oneOf(func(c *Config, i int) { c.Delete, c.Compact = c.Delete || i == 0, c.Compact || i == 1 }, "delete", "compact")
	for policy := range strings.SplitSeq(value, ",") {
		if err := parse(c, strings.TrimSpace(policy)); err != nil {
			return fmt.Errorf("%w, both with a comma, or empty", err)
		}
	}
	return nil
}

func parseRetentionBytes(c *Config, value string) (err error) {
	if c.RetentionBytes, err = strconv.ParseInt(value, 10, 64); err != nil {
		return errors.New("must be a whole number")
	}
	return nil
}

func parseDirtyRatio(c *Config, value string) error {
	ratio, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(ratio) || ratio < 0 || ratio > 1 {
		return errors.New("must be a number from 0 to 1")
	}
	c.MinCleanableDirtyRatio = ratio
	return nil
}

func parseCompression(c *Config, value string) error {
	choices := []string{"producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"}
	return oneOf(func(c *Config, i int) {
		if i > 0 {
			c.Compression = Compression(choices[i])
		}
	}, choices...)(c, value)
}

func parseGzipLevel(c *Config, value string) error {
	level, err := conf.WholeNumber(value, -1, 9)
	if err != nil || level == 0 {
		return errors.New("must be a whole number from 1 to 9, or -1")
	}
	c.GzipLevel = max(level, 0)
	return nil
}

func parseInternalSegmentBytes(c *Config, value string) error {
	if value == "" {
		return nil
	}
	size, err := conf.WholeNumber(value, 1, math.MaxInt32)
	c.InternalSegmentBytes = max(size, minSegmentBytes)
	return err
}

func parseRemoteStorage(_ *Config, value string) error {
	if !strings.EqualFold(value, "false") {
		return errors.New("must be false, as Rillog has no tiered storage")
	}
	return nil
}

// Accepted yields every setting that a topic may have, also those that Settings leaves out.
func Accepted() iter.Seq[Setting] { return slices.Values(acceptedSettings) }
