package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// Offset is a place in a partition.
type Offset struct {
	Topic     string
	Partition int32
	Offset    int64
}

// The timestamps by which ListOffsets asks for the ends of a log.
const (
	atEnd   = -1
	atStart = -2
)

// StartOffsets returns the lowest offset that can still be read, for each
// partition in order.
func (c *Client) StartOffsets(ctx context.Context, topic string) ([]Offset, error) {
	return get(ctx, c, fmt.Sprintf("list the start offsets of topic %q", topic), func(ctx context.Context, s *session) ([]Offset, error) {
		return s.listOffsets(ctx, topic, atStart)
	})
}

// EndOffsets returns the offset after the last committed record, for each
// partition in order.
func (c *Client) EndOffsets(ctx context.Context, topic string) ([]Offset, error) {
	return get(ctx, c, fmt.Sprintf("list the end offsets of topic %q", topic), func(ctx context.Context, s *session) ([]Offset, error) {
		return s.listOffsets(ctx, topic, atEnd)
	})
}

// OffsetsAt returns the offset of the first record whose timestamp is at or
// after t, for each partition in order. Where there is none, it is the end offset.
func (c *Client) OffsetsAt(ctx context.Context, topic string, t time.Time) ([]Offset, error) {
	return get(ctx, c, fmt.Sprintf("look up a time in topic %q", topic), func(ctx context.Context, s *session) ([]Offset, error) {
		// The ends come first, so that a record written in between is not passed over.
		offsets, err := s.listOffsets(ctx, topic, atEnd)
		if err != nil {
			return nil, err
		}
		found, err := s.listOffsets(ctx, topic, max(t.UnixMilli(), 0))
		for i := range min(len(offsets), len(found)) {
			if found[i].Offset >= 0 {
				offsets[i] = found[i]
			}
		}
		return offsets, err
	})
}

func (s *session) listOffsets(ctx context.Context, topic string, timestamp int64) ([]Offset, error) {
	var offsets []Offset
	err := s.withLeaders(ctx, topic, func(partitions []PartitionInfo) (err error) {
		offsets, err = s.askOffsets(ctx, topic, partitions, timestamp)
		return err
	})
	return offsets, err
}

// askOffsets asks each leader once. Its result lines up with partitions.
func (s *session) askOffsets(ctx context.Context, topic string, partitions []PartitionInfo, timestamp int64) ([]Offset, error) {
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, p := range partitions {
		if p.Leader < 0 {
			return nil, fmt.Errorf("partition %d: %w", p.ID, rillog.ErrLeaderNotAvailable)
		}
		ask := kmsg.NewListOffsetsRequestTopicPartition()
		ask.Partition, ask.Timestamp = p.ID, timestamp
		byLeader[p.Leader] = append(byLeader[p.Leader], ask)
	}
	answers := map[int32]kmsg.ListOffsetsResponseTopicPartition{}
	for _, leader := range slices.Sorted(maps.Keys(byLeader)) {
		req := kmsg.NewPtrListOffsetsRequest()
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: byLeader[leader]}}
		_, err := client.Do(ctx, s.Client, client.Broker(leader), req, func(resp *kmsg.ListOffsetsResponse) error {
			return only(resp.Topics, func(t kmsg.ListOffsetsResponseTopic) error {
				for _, p := range t.Partitions {
					answers[p.Partition] = p
				}
				return nil
			})
		})
		if err != nil {
			return nil, err
		}
	}
	offsets := make([]Offset, len(partitions))
	for i, p := range partitions {
		answer, ok := answers[p.ID]
		if !ok {
			return nil, errBadReply
		}
		if err := leaderError(answer.ErrorCode); err != nil {
			return nil, fmt.Errorf("partition %d: %w", p.ID, err)
		}
		offsets[i] = Offset{topic, p.ID, answer.Offset}
	}
	return offsets, nil
}

// DeleteRecords deletes the records of a partition below an offset, which must
// not be above its end offset. It returns the partition's start offset.
func (c *Client) DeleteRecords(ctx context.Context, topic string, partition int32, before int64) (int64, error) {
	return get(ctx, c, fmt.Sprintf("delete records of %s-%d", topic, partition), func(ctx context.Context, s *session) (int64, error) {
		// On the wire -1 means everything, which a slip in arithmetic must not ask for.
		if before < 0 {
			return 0, fmt.Errorf("%w: %d", rillog.ErrOffsetOutOfRange, before)
		}
		if err := kafka.CheckTopicName(topic); err != nil {
			return 0, err
		}
		req := kmsg.NewPtrDeleteRecordsRequest()
		req.TimeoutMillis = brokerTimeoutMillis
		req.Topics = []kmsg.DeleteRecordsRequestTopic{{
			Topic:      topic,
			Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: before}},
		}}
		var start int64
		err := change(ctx, s, client.Leader(topic, partition), req, func(resp *kmsg.DeleteRecordsResponse) error {
			return only(resp.Topics, func(t kmsg.DeleteRecordsResponseTopic) error {
				return only(t.Partitions, func(p kmsg.DeleteRecordsResponseTopicPartition) error {
					start = p.LowWatermark
					return leaderError(p.ErrorCode)
				})
			})
		})
		return start, err
	})
}

// withLeaders tries a step that talks to leaders, looking them up afresh each time.
func (s *session) withLeaders(ctx context.Context, topic string, step func([]PartitionInfo) error) error {
	return s.Retry(ctx, func() error {
		info, err := s.describeTopic(ctx, topic)
		if err != nil {
			return err
		}
		return step(info.Partitions)
	})
}

// leaderError decodes a leader's answer about a partition that metadata listed.
// A leader that does not know it has yet to hear, or the next lookup will fail.
func leaderError(code int16) error {
	if code == errcode.Of(rillog.ErrUnknownTopicOrPartition) {
		return rillog.ErrNotLeader
	}
	return failFast(errcode.Decode(code, nil))
}
