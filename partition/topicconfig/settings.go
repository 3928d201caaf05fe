package topicconfig

import (
	"errors"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/internal/kafka"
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
	// value points into the Config that declared the setting.
	value conf.Value
}

const (
	neverText       = "9223372036854775807"
	minSegmentBytes = 1024
	// forTests is a setting that Kafka keeps for tests, and describes only where it is set.
	forTests = "internal.segment.bytes"
)

// Settings lists the topic settings that Kafka 4.4 describes, sorted by name. Do not change it.
var Settings = slices.DeleteFunc(slices.Clone(accepted), describedOnlyWhereSet)

func describedOnlyWhereSet(s Setting) bool { return s.Name == forTests || s.Name == kafka.TableSetting }

// accepted is for looking up. Its values are shared, so nothing may be parsed with them.
var accepted = new(Config).settings()

// Accepted yields every setting that a topic may have, also those that Settings leaves out.
func Accepted() iter.Seq[Setting] { return slices.Values(accepted) }

var compressions = map[string]Compression{"producer": "", "uncompressed": "uncompressed", "gzip": "gzip", "snappy": "snappy", "lz4": "lz4", "zstd": "zstd"}

func (c *Config) settings() []Setting {
	// These take the settings that tune a part of Kafka that Rillog lacks.
	var unusedNumber int64
	var unusedFlag bool
	return []Setting{
		{"cleanup.policy", "log.cleanup.policy", "delete", TypeList, 1, conf.Func(c.parseCleanupPolicy)},
		{"compression.gzip.level", "compression.gzip.level", "-1", TypeInt, 2, conf.Func(c.parseGzipLevel)},
		{"compression.lz4.level", "compression.lz4.level", "9", TypeInt, 2, zeroIf(9, &c.LZ4Level, 1, 17)},
		{"compression.type", "compression.type", "producer", TypeString, 1, conf.OneOf(&c.Compression, compressions)},
		{"compression.zstd.level", "compression.zstd.level", "3", TypeInt, 2, zeroIf(3, &c.ZstdLevel, -131072, 22)},
		{"delete.retention.ms", "log.cleaner.delete.retention.ms", "86400000", TypeLong, 1, conf.Int(&c.DeleteRetentionMs, 0, Never)},
		{"errors.deadletterqueue.group.enable", "", "false", TypeBoolean, 2, conf.Bool(&unusedFlag)},
		{"file.delete.delay.ms", "", "60000", TypeLong, 2, conf.Int(&unusedNumber, 0, Never)},
		{"flush.messages", "log.flush.interval.messages", "1", TypeLong, 1, conf.Int(&c.FlushMessages, 1, Never)},
		{"flush.ms", "log.flush.interval.ms", neverText, TypeLong, 1, conf.Int(&c.FlushMs, 0, Never)},
		{"follower.replication.throttled.replicas", "", "", TypeList, 1, conf.Func(c.FollowerThrottled.parse)},
		{"index.interval.bytes", "log.index.interval.bytes", "4096", TypeInt, 1, conf.Int(&c.IndexIntervalBytes, 0, math.MaxInt32)},
		{"leader.replication.throttled.replicas", "", "", TypeList, 1, conf.Func(c.LeaderThrottled.parse)},
		{"local.retention.bytes", "", "-2", TypeLong, 2, conf.Int(&unusedNumber, -2, Never)},
		{"local.retention.ms", "", "-2", TypeLong, 2, conf.Int(&unusedNumber, -2, Never)},
		{"max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", neverText, TypeLong, 1, conf.Int(&c.MaxCompactionLagMs, 1, Never)},
		{"max.decompressed.message.bytes", "max.decompressed.message.bytes", "2147483639", TypeInt, 2, zeroIf(2147483639, &c.MaxDecompressedBytes, 1, 2147483639)},
		{"max.message.bytes", "message.max.bytes", "1048588", TypeInt, 1, conf.Int(&c.MaxMessageBytes, 0, math.MaxInt32)},
		{"message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", "3600000", TypeLong, 1, conf.Int(&c.TimestampAfterMaxMs, 0, Never)},
		{"message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", neverText, TypeLong, 1, conf.Int(&c.TimestampBeforeMaxMs, 0, Never)},
		{"message.timestamp.type", "log.message.timestamp.type", "CreateTime", TypeString, 1, conf.OneOf(&c.LogAppendTime, map[string]bool{"CreateTime": false, "LogAppendTime": true})},
		{"min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", "0.5", TypeDouble, 1, conf.Func(c.parseDirtyRatio)},
		{"min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "0", TypeLong, 1, conf.Int(&c.MinCompactionLagMs, 0, Never)},
		{"min.insync.replicas", "min.insync.replicas", "2", TypeInt, 1, conf.Int(&c.MinInsyncReplicas, 1, math.MaxInt32)},
		{"preallocate", "", "false", TypeBoolean, 2, conf.Bool(&unusedFlag)},
		{"remote.copy.lag.bytes", "", "-1", TypeLong, 2, conf.Int(&unusedNumber, -1, Never)},
		{"remote.copy.lag.ms", "", "0", TypeLong, 2, conf.Int(&unusedNumber, -1, Never)},
		{"remote.log.copy.disable", "", "false", TypeBoolean, 2, conf.Bool(&unusedFlag)},
		{"remote.log.delete.on.disable", "", "false", TypeBoolean, 2, conf.Bool(&unusedFlag)},
		{"remote.storage.enable", "", "false", TypeBoolean, 2, conf.Func(parseRemoteStorage)},
		{"retention.bytes", "log.retention.bytes", "-1", TypeLong, 1, conf.Int(&c.RetentionBytes, math.MinInt64, Never)},
		{"retention.ms", "log.retention.ms", "-1", TypeLong, 1, conf.Int(&c.RetentionMs, -1, Never)},
		{"segment.bytes", "log.segment.bytes", "1073741824", TypeInt, 1, conf.Int(&c.SegmentBytes, minSegmentBytes, math.MaxInt32)},
		{"segment.index.bytes", "log.index.size.max.bytes", "10485760", TypeInt, 2, zeroIf(10485760, &c.SegmentIndexBytes, 4, math.MaxInt32)},
		{"segment.jitter.ms", "log.roll.jitter.ms", "0", TypeLong, 2, conf.Int(&c.SegmentJitterMs, 0, Never)},
		{"segment.ms", "log.roll.ms", "604800000", TypeLong, 1, conf.Int(&c.SegmentMs, 1, Never)},
		{"unclean.leader.election.enable", "unclean.leader.election.enable", "false", TypeBoolean, 1, conf.Bool(&c.UncleanLeaderElection)},

		{kafka.TableSetting, "", kafka.TableOff, TypeString, 2, conf.OneOf(&c.Table, tableModes)},
		{forTests, "", "", TypeInt, 2, conf.Int(&c.InternalSegmentBytes, 1, math.MaxInt32).
			Then(func() { c.InternalSegmentBytes = max(c.InternalSegmentBytes, minSegmentBytes) }).
			Or("", func() { c.InternalSegmentBytes = 0 })},
	}
}

// Find reports false for a name that no topic may have.
func Find(name string) (Setting, bool) {
	i := slices.IndexFunc(accepted, func(s Setting) bool { return s.Name == name })
	if i < 0 {
		return Setting{}, false
	}
	return accepted[i], true
}

// Check fails for a bad value, with words that continue a sentence about it: "must be ...".
func (s Setting) Check(value string) error { return s.parseInto(new(Config), value) }

func (s Setting) parseInto(c *Config, value string) error {
	for _, own := range c.settings() {
		if own.Name == s.Name {
			return own.value.Parse(value)
		}
	}
	return unknownTopicSetting(s.Name)
}

// LevelOf is the feature level that a value needs. Level 2 added values to some older settings.
func (s Setting) LevelOf(value string) int16 {
	var c Config
	_ = s.parseInto(&c, value) // the caller has checked it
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
	return conf.Unknown("topic", name, names)
}

// zeroIf is conf.Int for a field in which zero stands for the default.
func zeroIf(byDefault int64, field *int64, lowest, highest int64) conf.Value {
	return conf.Int(field, lowest, highest).Then(func() {
		if *field == byDefault {
			*field = 0
		}
	})
}

func (c *Config) parseCleanupPolicy(value string) error {
	var deletes, compacts bool
	for policy := range strings.SplitSeq(strings.ToLower(value), ",") {
		switch policy = strings.TrimSpace(policy); {
		case policy == "delete":
			deletes = true
		case policy == "compact":
			compacts = true
		case value != "":
			return errors.New("must be delete or compact, both with a comma, or empty")
		}
	}
	c.Delete, c.Compact = deletes, compacts
	return nil
}

func (c *Config) parseDirtyRatio(value string) error {
	ratio, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(ratio) || ratio < 0 || ratio > 1 {
		return errors.New("must be a number from 0 to 1")
	}
	c.MinCleanableDirtyRatio = ratio
	return nil
}

func (c *Config) parseGzipLevel(value string) error {
	level, err := conf.WholeNumber(value, -1, 9)
	if err != nil || level == 0 {
		return errors.New("must be a whole number from 1 to 9, or -1")
	}
	c.GzipLevel = max(level, 0)
	return nil
}

func parseRemoteStorage(value string) error {
	if !strings.EqualFold(value, "false") {
		return errors.New("must be false, as Rillog has no tiered storage")
	}
	return nil
}
