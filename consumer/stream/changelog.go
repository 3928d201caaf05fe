package stream

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
)

const changelogSuffix = "-changelog"

// changelogSegmentBytes is small, since a restore reads the last segment before compaction can.
const changelogSegmentBytes = 64 << 20

func changelogName(group, store, input string) string {
	return group + "-" + store + "-" + input + changelogSuffix
}

// isChangelog keeps a pattern from making the stream's state its input.
func (c Config) isChangelog(topic string) bool {
	return strings.HasSuffix(topic, changelogSuffix) && slices.ContainsFunc(c.Stores, func(store AnyStore) bool {
		return strings.HasPrefix(topic, c.Group+"-"+store.Name()+"-")
	})
}

// changelogs creates and checks the topics of an instance's stores.
type changelogs struct {
	admin *admin.Client
	// partitions has the size of each topic that was found fit.
	partitions map[string]int
}

// ensure makes the topic ready to hold the state of an input partition.
func (c changelogs) ensure(ctx context.Context, topic string, input rillog.TopicPartition) error {
	if int(input.Partition) < c.partitions[topic] {
		return nil
	}
	info, err := c.admin.DescribeTopic(ctx, topic)
	if errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
		if err = c.create(ctx, topic, input.Topic); err == nil {
			info, err = c.admin.DescribeTopic(ctx, topic)
		}
	}
	if err != nil {
		return err
	}
	if int(input.Partition) >= len(info.Partitions) {
		return invalid("topic %q has more partitions than the %d of its changelog %q, so keys may have moved away from their state; "+
			"to go on regardless, add as many to the changelog", input.Topic, len(info.Partitions), topic)
	}
	settings, err := c.admin.TopicSettings(ctx, topic)
	if err != nil {
		return err
	}
	for _, s := range settings {
		if s.Name == "cleanup.policy" && s.Value != "compact" {
			return invalid("changelog %q has cleanup.policy=%s, which loses state: set it to compact", topic, s.Value)
		}
	}
	c.partitions[topic] = len(info.Partitions)
	return nil
}

// create gives the changelog the partitions of its input, and as many replicas.
func (c changelogs) create(ctx context.Context, topic, input string) error {
	info, err := c.admin.DescribeTopic(ctx, input)
	if err != nil {
		return err
	}
	// A partition that is moving lists more replicas than it keeps.
	fewest := slices.MinFunc(info.Partitions, func(a, b admin.PartitionInfo) int { return len(a.Replicas) - len(b.Replicas) })
	return c.admin.EnsureTopic(ctx, admin.Topic{
		Name: topic, Partitions: len(info.Partitions), ReplicationFactor: len(fewest.Replicas),
		Settings: map[string]string{"cleanup.policy": "compact", "segment.bytes": strconv.Itoa(changelogSegmentBytes)},
	})
}
