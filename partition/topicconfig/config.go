// Package topicconfig parses, edits and describes the settings of a topic.
//
// It is wiring between a broker's parts, and may change.
package topicconfig

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

// Never is the value of a count or a time in milliseconds that is not reached.
const Never = math.MaxInt64

// Config is a topic's settings, parsed, with defaults filled in. It is
// shared between partitions and never changed.
type Config struct {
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
	MinInsyncReplicas      int64       `json:"MinInsyncReplicas"` // see partition.Role.MinISR
	RetentionBytes         int64       `json:"RetentionBytes"`    // -1 keeps everything
	RetentionMs            int64       `json:"RetentionMs"`       // -1 keeps everything
	SegmentBytes           int64       `json:"SegmentBytes"`
	SegmentMs              int64       `json:"SegmentMs"`
	UncleanLeaderElection  bool        `json:"UncleanLeaderElection"`

	// A controller at feature level 1 sends none of the fields below, so zero stands for the default.

	Compression          Compression `json:"Compression,omitzero"` // compression.type
	GzipLevel            int64       `json:"GzipLevel,omitzero"`
	LZ4Level             int64       `json:"LZ4Level,omitzero"`
	ZstdLevel            int64       `json:"ZstdLevel,omitzero"`
	InternalSegmentBytes int64       `json:"InternalSegmentBytes,omitzero"` // in place of SegmentBytes
	MaxDecompressedBytes int64       `json:"MaxDecompressedBytes,omitzero"`
	SegmentIndexBytes    int64       `json:"SegmentIndexBytes,omitzero"`
	SegmentJitterMs      int64       `json:"SegmentJitterMs,omitzero"`
	Table                TableMode   `json:"Table,omitzero"` // rillog.table
	// TablePartitions is no setting. The controller fills it in, so that a table's replicas can tell where a key belongs.
	TablePartitions int32 `json:"TablePartitions,omitzero"`
}

// Durable reports whether every write is synced before it is acknowledged.
// flush.messages decides where it is set; otherwise flush.ms opts out.
func (c *Config) Durable() bool {
	return c.FlushMs == 0 || c.FlushMessages == 1 || c.FlushMessages == 0 && c.FlushMs == Never
}

// Compression is a value of compression.type, with "" for producer.
type Compression string

// Parse lays settings over the defaults, later layers over earlier
// ones. Its error names the setting, and is an ErrInvalidConfig.
func Parse(layers ...map[string]string) (*Config, error) {
	given := map[string]string{}
	for _, layer := range layers {
		maps.Copy(given, layer)
	}
	_, flushMessagesSet := given["flush.messages"]
	c := new(Config)
	for _, s := range c.settings() {
		value, ok := given[s.Name]
		if !ok {
			value = s.Default
		}
		delete(given, s.Name)
		if err := s.value.Set(s.Name, value); err != nil {
			return nil, err
		}
	}
	if len(given) > 0 {
		return nil, unknownTopicSetting(slices.Min(slices.Collect(maps.Keys(given))))
	}
	if c.MinCompactionLagMs > c.MaxCompactionLagMs {
		return nil, fmt.Errorf("%w: min.compaction.lag.ms is above max.compaction.lag.ms", rillog.ErrInvalidConfig)
	}
	if !flushMessagesSet {
		c.FlushMessages = 0
	}
	c.MaxMessageBytes, c.RetentionBytes = min(c.MaxMessageBytes, batch.MaxSize), max(c.RetentionBytes, -1)
	return c, nil
}
