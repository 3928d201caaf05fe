package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/origin"
)

func (s *session) committed(ctx context.Context, group string) (map[rillog.TopicPartition]int64, error) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = group
	var offsets map[rillog.TopicPartition]int64
	err := query(ctx, s, client.Group(group), req, func(resp *kmsg.OffsetFetchResponse) error {
		offsets = map[rillog.TopicPartition]int64{}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := partitionError(t.Topic, p.Partition, p.ErrorCode); err != nil {
					return err
				}
				// A placeholder only says when its group began, and is no position to lag behind.
				if p.Offset >= 0 && (t.Topic != kafka.OffsetsTopic || !origin.Decode([]byte(text(p.Metadata))).Placeholder) {
					offsets[rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = p.Offset
				}
			}
		}
		return errcode.Decode(resp.ErrorCode, nil)
	})
	return offsets, err
}

// ResetOffsets sets where a group will go on reading, and creates the group if
// there is none. It fails with [rillog.ErrGroupNotEmpty] while the group has
// members. Partitions that are not named keep their offsets.
func (c *Client) ResetOffsets(ctx context.Context, group string, offsets []Offset) error {
	return c.do(ctx, fmt.Sprintf("reset the offsets of group %q", group), func(ctx context.Context, s *session) error {
		if len(offsets) == 0 {
			return nil
		}
		req, err := s.commitRequest(ctx, group, offsets)
		if err != nil {
			return err
		}
		err = change(ctx, s, client.Group(group), req, func(resp *kmsg.OffsetCommitResponse) error {
			for _, t := range resp.Topics {
				for _, p := range t.Partitions {
					if err := partitionError(t.Topic, p.Partition, p.ErrorCode); err != nil {
						return err
					}
				}
			}
			return nil
		})
		// A group with members takes commits from them alone.
		if errcode.IsAny(err, rillog.ErrUnknownMemberID, rillog.ErrRebalanced, rillog.ErrRebalanceInProgress) {
			return fmt.Errorf("%w: stop them first", rillog.ErrGroupNotEmpty)
		}
		return err
	})
}

// commitRequest checks every offset first, because a broker would commit the
// good ones among them.
func (s *session) commitRequest(ctx context.Context, group string, offsets []Offset) (*kmsg.OffsetCommitRequest, error) {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	var topics []TopicInfo // lines up with req.Topics
	for _, o := range offsets {
		i := slices.IndexFunc(topics, func(t TopicInfo) bool { return t.Name == o.Topic })
		if i < 0 {
			info, err := s.describeTopic(ctx, o.Topic)
			if err != nil {
				return nil, fmt.Errorf("topic %q: %w", o.Topic, err)
			}
			i, topics = len(topics), append(topics, info)
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: o.Topic})
		}
		if err := topics[i].check(o.Partition); err != nil {
			return nil, err
		}
		if o.Offset < 0 {
			return nil, fmt.Errorf("%s-%d: %w: %d", o.Topic, o.Partition, rillog.ErrOffsetOutOfRange, o.Offset)
		}
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.Metadata = o.Partition, o.Offset, new("")
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, p)
	}
	return req, nil
}

// DeleteOffsets makes a group forget how far it has read some partitions of a
// topic, or all if none is named. It fails with [rillog.ErrGroupNotEmpty] while
// a member subscribes to the topic.
func (c *Client) DeleteOffsets(ctx context.Context, group, topic string, partitions ...int32) error {
	return c.do(ctx, fmt.Sprintf("delete the offsets of group %q for topic %q", group, topic), func(ctx context.Context, s *session) error {
		info, err := s.describeTopic(ctx, topic)
		if err != nil {
			return err
		}
		for _, partition := range partitions {
			if err := info.check(partition); err != nil {
				return err
			}
		}
		t := kmsg.OffsetDeleteRequestTopic{Topic: topic}
		for _, p := range info.Partitions {
			if len(partitions) == 0 || slices.Contains(partitions, p.ID) {
				t.Partitions = append(t.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: p.ID})
			}
		}
		req := kmsg.NewPtrOffsetDeleteRequest()
		req.Group, req.Topics = group, []kmsg.OffsetDeleteRequestTopic{t}
		err = change(ctx, s, client.Group(group), req, func(resp *kmsg.OffsetDeleteResponse) error {
			for _, t := range resp.Topics {
				for _, p := range t.Partitions {
					if err := partitionError(t.Topic, p.Partition, p.ErrorCode); err != nil {
						return err
					}
				}
			}
			return errcode.Decode(resp.ErrorCode, nil)
		})
		if errors.Is(err, rillog.ErrGroupSubscribedToTopic) {
			return fmt.Errorf("%w (%w)", err, rillog.ErrGroupNotEmpty)
		}
		return err
	})
}

func (t TopicInfo) check(partition int32) error {
	if partition < 0 || int(partition) >= len(t.Partitions) {
		return fmt.Errorf("%s-%d: %w", t.Name, partition, rillog.ErrUnknownTopicOrPartition)
	}
	return nil
}

func partitionError(topic string, partition int32, code int16) error {
	if err := errcode.Decode(code, nil); err != nil {
		return fmt.Errorf("%s-%d: %w", topic, partition, err)
	}
	return nil
}
