package api

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
)

// listenerNotFound is Kafka's code for a leader that is alive but cannot be dialled.
const (
	listenerNotFound          = 72
	firstWithListenerNotFound = 6
)

// describePartitions copies what it takes from the image, since a caller in this process owns the response.
func (s callerView) describePartitions(t *metadata.Topic, version int16) []kmsg.MetadataResponseTopicPartition {
	out := make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i, p := range t.Partitions {
		described := &out[i]
		described.Partition, described.Leader, described.LeaderEpoch = int32(i), s.leader(p), p.LeaderEpoch
		described.Replicas, described.ISR, described.OfflineReplicas = slices.Clone(p.Replicas), slices.Clone(p.ISR), s.offline(p)
		if described.Leader == metadata.NoBroker {
			described.ErrorCode = errcode.Of(rillog.ErrLeaderNotAvailable)
			if _, alive := s.Broker(p.Leader); alive && version >= firstWithListenerNotFound {
				described.ErrorCode = listenerNotFound
			}
		}
	}
	return out
}

// partitionCache keeps what callers over TCP were told of one image, since consumers ask again every few seconds.
// Their responses are only encoded, so they can share it.
type partitionCache struct {
	mu      sync.Mutex
	image   *metadata.Image
	byTopic map[*metadata.Topic][]kmsg.MetadataResponseTopicPartition
}

// describe is describePartitions. A nil cache keeps nothing.
func (c *partitionCache) describe(s callerView, t *metadata.Topic, version int16) []kmsg.MetadataResponseTopicPartition {
	if c == nil || version < firstWithListenerNotFound {
		return s.describePartitions(t, version)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.image != s.Image {
		c.image, c.byTopic = s.Image, map[*metadata.Topic][]kmsg.MetadataResponseTopicPartition{}
	}
	if c.byTopic[t] == nil {
		c.byTopic[t] = s.describePartitions(t, version)
	}
	return c.byTopic[t]
}
