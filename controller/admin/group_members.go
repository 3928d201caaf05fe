package admin

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/assign"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// stateDead is how a coordinator describes a classic group that it does not have.
const stateDead = "Dead"

// partitionOwners maps partitions to member ids.
type partitionOwners = map[rillog.TopicPartition]string

// describeGroup gives a group's state and members. Each type of group has a request of its own.
func (s *session) describeGroup(ctx context.Context, group string) (GroupInfo, partitionOwners, error) {
	info, owners, err := s.describeClassicGroup(ctx, group)
	if !errors.Is(err, rillog.ErrGroupNotFound) {
		return info, owners, err
	}
	info, owners, err = s.describeConsumerGroup(ctx, group)
	if errcode.IsAny(err, rillog.ErrGroupNotFound, rillog.ErrUnsupportedVersion, rillog.ErrInvalidGroupID) {
		return s.describeClassicGroup(ctx, group) // it may have changed protocol meanwhile
	}
	return info, owners, err
}

func (s *session) describeClassicGroup(ctx context.Context, group string) (GroupInfo, partitionOwners, error) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{group}
	var described kmsg.DescribeGroupsResponseGroup
	err := query(ctx, s, client.Group(group), req, func(resp *kmsg.DescribeGroupsResponse) error {
		return only(resp.Groups, func(g kmsg.DescribeGroupsResponseGroup) error {
			described = g
			if g.ErrorCode == 0 && g.State == stateDead {
				return rillog.ErrGroupNotFound
			}
			return errcode.Decode(g.ErrorCode, g.ErrorMessage)
		})
	})
	info, owners := GroupInfo{Name: group, State: described.State, Type: kafka.ClassicGroup, Assignor: described.Protocol}, partitionOwners{}
	for _, m := range described.Members {
		info.Members = append(info.Members, Member{m.MemberID, text(m.InstanceID), m.ClientID, m.ClientHost, kafka.ClassicGroup})
		if described.ProtocolType != assign.ProtocolType {
			continue
		}
		// Assignments are opaque to a broker, so one that cannot be read owns nothing.
		partitions, _, _ := assign.DecodeAssignment(m.MemberAssignment)
		for _, tp := range partitions {
			owners[tp] = m.MemberID
		}
	}
	return info, owners, err
}

func (s *session) describeConsumerGroup(ctx context.Context, group string) (GroupInfo, partitionOwners, error) {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Groups = []string{group}
	var described kmsg.ConsumerGroupDescribeResponseGroup
	err := query(ctx, s, client.Group(group), req, func(resp *kmsg.ConsumerGroupDescribeResponse) error {
		return only(resp.Groups, func(g kmsg.ConsumerGroupDescribeResponseGroup) error {
			described = g
			return errcode.Decode(g.ErrorCode, g.ErrorMessage)
		})
	})
	info, owners := GroupInfo{Name: group, State: described.State, Type: kafka.ConsumerGroup, Assignor: described.AssignorName}, partitionOwners{}
	types := map[int8]string{kafka.ClassicMember: kafka.ClassicGroup, kafka.ConsumerMember: kafka.ConsumerGroup}
	for _, m := range described.Members {
		info.Members = append(info.Members, Member{m.MemberID, text(m.InstanceID), m.ClientID, m.ClientHost, types[m.MemberType]})
		for _, t := range m.Assignment.TopicPartitions {
			for _, p := range t.Partitions {
				owners[rillog.TopicPartition{Topic: t.Topic, Partition: p}] = m.MemberID
			}
		}
	}
	return info, owners, err
}
