package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// Topic is a topic to create. A zero field takes the broker's default.
type Topic struct {
	Name string
	// Partitions defaults to the broker's num.partitions.
	Partitions int
	// ReplicationFactor defaults to the broker's default.replication.factor.
	ReplicationFactor int
	// Assignment lists the brokers of each partition, the preferred leader first.
	// It takes the place of Partitions and ReplicationFactor.
	Assignment [][]int32
	// Settings go by their Kafka names, such as retention.ms.
	Settings map[string]string
}

// TopicInfo describes a topic that exists.
type TopicInfo struct {
	Name string
	// ID tells the topic from earlier ones of the same name.
	ID string
	// Internal marks a topic that only brokers write.
	Internal bool
	// Partitions are in order of ID.
	Partitions []PartitionInfo
}

// CreateTopic creates a topic and waits until its partitions have leaders. It
// fails with [rillog.ErrTopicExists] if the name is taken.
func (c *Client) CreateTopic(ctx context.Context, topic Topic) error {
	return c.do(ctx, fmt.Sprintf("create topic %q", topic.Name), func(ctx context.Context, s *session) error {
		t, err := topic.request()
		if err != nil {
			return err
		}
		req := kmsg.NewPtrCreateTopicsRequest()
		req.Topics, req.TimeoutMillis = []kmsg.CreateTopicsRequestTopic{t}, brokerTimeoutMillis
		err = change(ctx, s, client.Any(), req, func(resp *kmsg.CreateTopicsResponse) error {
			return only(resp.Topics, func(t kmsg.CreateTopicsResponseTopic) error { return errcode.Decode(t.ErrorCode, t.ErrorMessage) })
		})
		if err == nil {
			s.awaitPartitions(ctx, topic.Name, topic.Partitions)
		}
		return err
	})
}

func (t Topic) request() (kmsg.CreateTopicsRequestTopic, error) {
	req := kmsg.NewCreateTopicsRequestTopic()
	if err := kafka.CheckTopicName(t.Name); err != nil {
		return req, err
	}
	if t.Partitions < 0 || t.Partitions > math.MaxInt32 {
		return req, fmt.Errorf("%w: %d", rillog.ErrInvalidPartitions, t.Partitions)
	}
	if t.ReplicationFactor < 0 || t.ReplicationFactor > math.MaxInt16 {
		return req, fmt.Errorf("%w: %d", rillog.ErrInvalidReplicationFactor, t.ReplicationFactor)
	}
	if len(t.Assignment) > 0 && (t.Partitions != 0 || t.ReplicationFactor != 0) {
		return req, fmt.Errorf("%w: give either an assignment, or a number of partitions and replicas", rillog.ErrInvalidReplicaAssignment)
	}
	for i, replicas := range t.Assignment {
		req.ReplicaAssignment = append(req.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	const brokerDefault = -1
	req.Topic = t.Name
	req.NumPartitions = int32(cmp.Or(t.Partitions, brokerDefault))
	req.ReplicationFactor = int16(cmp.Or(t.ReplicationFactor, brokerDefault))
	for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
		req.Configs = append(req.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: new(t.Settings[name])})
	}
	return req, nil
}

// ListTopics returns the names of all topics, internal ones too, sorted.
func (c *Client) ListTopics(ctx context.Context) ([]string, error) {
	return get(ctx, c, "list topics", func(ctx context.Context, s *session) ([]string, error) {
		var names []string
		err := query(ctx, s, client.Any(), kmsg.NewPtrMetadataRequest(), func(resp *kmsg.MetadataResponse) error {
			for _, t := range resp.Topics {
				names = append(names, text(t.Topic))
			}
			return nil
		})
		slices.Sort(names)
		return names, err
	})
}

// DescribeTopic fails with [rillog.ErrUnknownTopicOrPartition] if there is no
// such topic. It never creates one.
func (c *Client) DescribeTopic(ctx context.Context, topic string) (TopicInfo, error) {
	return get(ctx, c, fmt.Sprintf("describe topic %q", topic), func(ctx context.Context, s *session) (TopicInfo, error) {
		return s.describePartitions(ctx, topic)
	})
}

func (s *session) describeTopic(ctx context.Context, topic string) (TopicInfo, error) {
	info := TopicInfo{Name: topic}
	if err := kafka.CheckTopicName(topic); err != nil {
		return info, err
	}
	req := kmsg.NewPtrMetadataRequest()
	req.Topics, req.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &topic}}, false
	err := query(ctx, s, client.Any(), req, func(resp *kmsg.MetadataResponse) error {
		return only(resp.Topics, func(t kmsg.MetadataResponseTopic) error {
			info.ID, info.Internal, info.Partitions = rillog.TopicID(t.TopicID).String(), t.IsInternal, nil
			for _, p := range t.Partitions {
				info.Partitions = append(info.Partitions, PartitionInfo{p.Partition, p.Leader, p.LeaderEpoch, p.Replicas, p.ISR, nil, without(p.OfflineReplicas, nil), ""})
			}
			return errcode.Decode(t.ErrorCode, nil)
		})
	})
	slices.SortFunc(info.Partitions, func(a, b PartitionInfo) int { return cmp.Compare(a.ID, b.ID) })
	return info, err
}

// IncreasePartitions adds partitions until the topic has total of them. Keys
// then map to other partitions than before. The assignment, if given, lists the
// brokers of each new partition.
func (c *Client) IncreasePartitions(ctx context.Context, topic string, total int, assignment ...[]int32) error {
	return c.do(ctx, fmt.Sprintf("add partitions to topic %q", topic), func(ctx context.Context, s *session) error {
		if err := kafka.CheckTopicName(topic); err != nil {
			return err
		}
		if total < 1 || total > math.MaxInt32 {
			return fmt.Errorf("%w: %d", rillog.ErrInvalidPartitions, total)
		}
		req := kmsg.NewPtrCreatePartitionsRequest()
		req.Topics, req.TimeoutMillis = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: int32(total)}}, brokerTimeoutMillis
		for _, replicas := range assignment {
			req.Topics[0].Assignment = append(req.Topics[0].Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
		}
		err := change(ctx, s, client.Any(), req, func(resp *kmsg.CreatePartitionsResponse) error {
			return only(resp.Topics, func(t kmsg.CreatePartitionsResponseTopic) error { return errcode.Decode(t.ErrorCode, t.ErrorMessage) })
		})
		if err == nil {
			s.awaitPartitions(ctx, topic, total)
		}
		return err
	})
}

// DeleteTopic deletes a topic and all its records.
func (c *Client) DeleteTopic(ctx context.Context, topic string) error {
	return c.do(ctx, fmt.Sprintf("delete topic %q", topic), func(ctx context.Context, s *session) error {
		before, err := s.describeTopic(ctx, topic)
		if err != nil {
			return err
		}
		req := kmsg.NewPtrDeleteTopicsRequest()
		// The link picks the version, and versions differ in which field they read.
		req.TopicNames, req.Topics = []string{topic}, []kmsg.DeleteTopicsRequestTopic{{Topic: &topic}}
		req.TimeoutMillis = brokerTimeoutMillis
		err = change(ctx, s, client.Any(), req, func(resp *kmsg.DeleteTopicsResponse) error {
			return only(resp.Topics, func(t kmsg.DeleteTopicsResponseTopic) error { return errcode.Decode(t.ErrorCode, t.ErrorMessage) })
		})
		if err == nil {
			s.awaitVisible(ctx, func(ctx context.Context) bool {
				after, err := s.describeTopic(ctx, topic)
				return errors.Is(err, rillog.ErrUnknownTopicOrPartition) || err == nil && after.ID != before.ID
			})
		}
		return err
	})
}

func (s *session) awaitPartitions(ctx context.Context, topic string, count int) {
	s.awaitVisible(ctx, func(ctx context.Context) bool {
		info, err := s.describeTopic(ctx, topic)
		leaderless := slices.ContainsFunc(info.Partitions, func(p PartitionInfo) bool { return p.Leader < 0 })
		return err == nil && len(info.Partitions) >= count && !leaderless
	})
}
