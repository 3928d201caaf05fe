package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// TopicPartition names a partition.
type TopicPartition = rillog.TopicPartition

// byTopic builds a request's list of topics, each of which, like its partitions, appears once.
func byTopic[T any](partitions []TopicPartition, entry func(topic string, partitions []int32) T) []T {
	ids := map[string][]int32{}
	for _, tp := range partitions {
		ids[tp.Topic] = append(ids[tp.Topic], tp.Partition)
	}
	entries := make([]T, 0, len(ids)) // never nil, which would ask for every topic
	for _, topic := range slices.Sorted(maps.Keys(ids)) {
		entries = append(entries, entry(topic, slices.Compact(slices.Sorted(slices.Values(ids[topic])))))
	}
	return entries
}

// PartitionInfo says which brokers hold a partition.
type PartitionInfo struct {
	ID int32
	// Leader is -1 while there is none.
	Leader      int32
	LeaderEpoch int32
	// Replicas are the assigned replicas. The first is the preferred leader.
	Replicas []int32
	// ISR lists the replicas that are in sync.
	ISR []int32
	// Eligible lists the replicas outside the ISR that hold every committed record, and so may lead.
	Eligible []int32
	// Offline lists the replicas whose brokers are not alive.
	Offline []int32
	// OfflineReason gives the cause and the remedy if the partition has no leader until an operator acts.
	OfflineReason string
}

// OutOfSync lists the assigned replicas that are not in the ISR.
func (p PartitionInfo) OutOfSync() []int32 { return without(p.Replicas, p.ISR) }

// without returns a new list, or nil if it would be empty.
func without(ids, excluded []int32) []int32 {
	var rest []int32
	for _, id := range ids {
		if !slices.Contains(excluded, id) {
			rest = append(rest, id)
		}
	}
	return rest
}

// describePartitions is describeTopic with the eligible replicas, where the broker can tell them.
func (s *session) describePartitions(ctx context.Context, topic string) (TopicInfo, error) {
	info := TopicInfo{Name: topic}
	if err := kafka.CheckTopicName(topic); err != nil {
		return info, err
	}
	req := kmsg.NewPtrDescribeTopicPartitionsRequest()
	req.Topics = []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: topic}}
	for more := true; more; {
		err := query(ctx, s, client.Any(), req, func(resp *kmsg.DescribeTopicPartitionsResponse) error {
			return only(resp.Topics, func(t kmsg.DescribeTopicPartitionsResponseTopic) error {
				if err := errcode.Decode(t.ErrorCode, nil); err != nil {
					return err
				}
				if more = resp.NextCursor != nil; more && len(t.Partitions) == 0 {
					return errBadReply
				}
				info.ID, info.Internal = rillog.TopicID(t.TopicID).String(), t.IsInternal
				for _, p := range t.Partitions {
					info.Partitions = append(info.Partitions, PartitionInfo{p.Partition, p.LeaderID, p.LeaderEpoch, p.Replicas, p.ISR,
						without(p.EligibleLeaderReplicas, nil), without(p.OfflineReplicas, nil), offlineReason(&p)})
				}
				if more {
					req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: topic, Partition: resp.NextCursor.Partition}
				}
				return nil
			})
		})
		if errors.Is(err, rillog.ErrUnsupportedVersion) {
			return s.describeTopic(ctx, topic)
		}
		if err != nil {
			return info, err
		}
	}
	slices.SortFunc(info.Partitions, func(a, b PartitionInfo) int { return cmp.Compare(a.ID, b.ID) })
	return info, nil
}

func offlineReason(p *kmsg.DescribeTopicPartitionsResponseTopicPartition) (reason string) {
	p.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == kafka.OfflineReasonTag {
			reason = string(field)
		}
	})
	return reason
}

// Progress is how far the replicas of a partition have come.
type Progress struct {
	Topic     string
	Partition int32
	// HighWatermark is the offset after the last committed record, or -1 if no leader gave it.
	HighWatermark int64
	// Ends holds, by broker, the offset after the last record of each replica that answered.
	Ends map[int32]int64
}

const (
	// probeTimeout is the longest that one unresponsive broker can delay ReplicaProgress.
	probeTimeout = 3 * time.Second
	// A consumer's id asks ListOffsets for the high watermark, and the debugging
	// id asks any replica for the end of its own log.
	asConsumer, asDebugger = -1, -2
)

// ReplicaProgress returns the high watermark and each replica's end offset, for
// every partition of the topics, in order. It is meant for a cluster in trouble,
// so it asks each broker once, and leaves out what is not answered within a few
// seconds, as well as topics that do not exist.
func (c *Client) ReplicaProgress(ctx context.Context, topics ...string) ([]Progress, error) {
	return get(ctx, c, "describe replicas", func(ctx context.Context, s *session) ([]Progress, error) {
		var all []TopicPartition
		led, held := map[int32][]TopicPartition{}, map[int32][]TopicPartition{}
		for _, topic := range topics {
			info, err := s.describeTopic(ctx, topic)
			if err != nil && !errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
				return nil, err
			}
			for _, p := range info.Partitions {
				tp := TopicPartition{Topic: topic, Partition: p.ID}
				all, led[p.Leader] = append(all, tp), append(led[p.Leader], tp)
				for _, id := range without(p.Replicas, p.Offline) {
					held[id] = append(held[id], tp)
				}
			}
		}
		var mu sync.Mutex
		var probes sync.WaitGroup
		found := map[TopicPartition]*Progress{}
		progress := make([]Progress, len(all))
		for i, tp := range all {
			progress[i] = Progress{tp.Topic, tp.Partition, -1, map[int32]int64{}}
			found[tp] = &progress[i]
		}
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		for id := range held {
			probes.Go(func() {
				watermarks, ends := s.probe(limited, id, asConsumer, led[id]), s.probe(limited, id, asDebugger, held[id])
				mu.Lock()
				defer mu.Unlock()
				for _, tp := range held[id] {
					if watermark, ok := watermarks[tp]; ok {
						found[tp].HighWatermark = watermark
					}
					if end, ok := ends[tp]; ok {
						found[tp].Ends[id] = end
					}
				}
			})
		}
		probes.Wait()
		if err := cmp.Or(ctx.Err(), s.Err()); err != nil {
			return nil, fmt.Errorf("ask the brokers: %w", err)
		}
		return progress, nil
	})
}

// probe returns the offsets that one broker gives at the first asking.
func (s *session) probe(ctx context.Context, broker, as int32, partitions []TopicPartition) map[TopicPartition]int64 {
	if len(partitions) == 0 {
		return nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID = as
	req.Topics = byTopic(partitions, func(topic string, ids []int32) kmsg.ListOffsetsRequestTopic {
		t := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, id := range ids {
			ask := kmsg.NewListOffsetsRequestTopicPartition()
			ask.Partition, ask.Timestamp = id, atEnd
			t.Partitions = append(t.Partitions, ask)
		}
		return t
	})
	resp, err := client.Do[*kmsg.ListOffsetsResponse](ctx, s.Client, client.Broker(broker), req, nil)
	if err != nil {
		return nil
	}
	offsets := map[TopicPartition]int64{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 && p.Offset >= 0 {
				offsets[TopicPartition{Topic: t.Topic, Partition: p.Partition}] = p.Offset
			}
		}
	}
	return offsets
}
