package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) consumerGroupDescribe(ctx context.Context, _ wire.Caller, req *kmsg.ConsumerGroupDescribeRequest) rillog.Reply {
	resp := &kmsg.ConsumerGroupDescribeResponse{Version: req.Version}
	return forEachID(ctx, dedupe(req.Groups), g.Coordinator.DescribeConsumers, func(id string, d group.ConsumerGroupDescription, err error) {
		described := kmsg.NewConsumerGroupDescribeResponseGroup()
		described.ErrorCode, described.ErrorMessage = errcode.Encode(err)
		described.Group, described.State, described.AssignorName = id, string(d.State), d.Assignor
		described.Epoch, described.AssignmentEpoch = d.Epoch, d.AssignmentEpoch
		if req.IncludeAuthorizedOperations && err == nil {
			described.AuthorizedOperations = groupOperations
		}
		for _, m := range d.Members {
			member := kmsg.ConsumerGroupDescribeResponseGroupMember{
				MemberID: m.MemberID, InstanceID: m.InstanceID, MemberEpoch: m.Epoch, MemberType: kafka.ConsumerMember,
				ClientID: m.ClientID, ClientHost: m.ClientHost, SubscribedTopics: slices.Clone(m.Topics),
				Assignment: assignmentOf(m.Assigned), TargetAssignment: assignmentOf(m.Target),
			}
			if m.Classic {
				member.MemberType = kafka.ClassicMember
			}
			if m.Rack != "" {
				member.RackID = &m.Rack
			}
			if m.Pattern != "" {
				member.SubscribedTopicRegex = &m.Pattern
			}
			described.Members = append(described.Members, member)
		}
		resp.Groups = append(resp.Groups, described)
	}, resp)
}

func assignmentOf(topics []group.TopicPartitions) (a kmsg.Assignment) {
	for _, t := range topics {
		a.TopicPartitions = append(a.TopicPartitions, kmsg.AssignmentTopicPartition{Topic: t.Topic, TopicID: t.TopicID, Partitions: t.Partitions})
	}
	return a
}
