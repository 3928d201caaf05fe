package api

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) consumerGroupHeartbeat(ctx context.Context, from wire.Caller, req *kmsg.ConsumerGroupHeartbeatRequest) rillog.Reply {
	heartbeat := group.ConsumerHeartbeat{
		Membership:      membershipOf(req.Group, req.MemberID, req.InstanceID, req.MemberEpoch),
		MayOmitMemberID: req.Version == 0,
		ClientID:        from.ClientID, ClientHost: memberHost(from), MayDescribe: from.MayDescribe,
		Rack: copyOptional(req.RackID), Pattern: copyOptional(req.SubscribedTopicRegex), Assignor: copyOptional(req.ServerAssignor),
		RebalanceTimeout: time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond,
		Topics:           slices.Clone(req.SubscribedTopicNames),
	}
	if req.Topics != nil {
		heartbeat.Owned = make([]group.TopicPartitions, len(req.Topics))
		for i, t := range req.Topics {
			heartbeat.Owned[i] = group.TopicPartitions{TopicID: t.TopicID, Partitions: slices.Clone(t.Partitions)}
		}
	}
	return respondAfter(g.Coordinator.ConsumerHeartbeat(ctx, heartbeat), func(answer group.ConsumerAssignment, err error) kmsg.Response {
		resp := &kmsg.ConsumerGroupHeartbeatResponse{Version: req.Version}
		if resp.ErrorCode, resp.ErrorMessage = errcode.Encode(err); err != nil {
			return resp
		}
		resp.MemberID, resp.MemberEpoch, resp.HeartbeatIntervalMillis = &answer.MemberID, answer.Epoch, int32(answer.Interval.Milliseconds())
		if answer.Assigned != nil {
			resp.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
			for _, t := range *answer.Assigned {
				resp.Assignment.Topics = append(resp.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.TopicID, Partitions: t.Partitions})
			}
		}
		return resp
	})
}
