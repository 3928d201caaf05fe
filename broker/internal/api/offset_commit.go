package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) offsetCommit(ctx context.Context, _ wire.Caller, req *kmsg.OffsetCommitRequest) rillog.Reply {
	commit := group.Commit{Membership: membershipOf(req.Group, req.MemberID, req.InstanceID, req.Generation)}
	if req.Version <= 4 {
		commit.RetentionMs = req.RetentionTimeMillis
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			commit.Offsets = append(commit.Offsets, offsetOf(t.Topic, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata))
		}
	}
	return respondAfter(g.Coordinator.Commit(ctx, commit), func(errs []error, err error) kmsg.Response {
		resp := &kmsg.OffsetCommitResponse{Version: req.Version}
		for _, t := range req.Topics {
			topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				outcome := err
				if err == nil {
					outcome, errs = errs[0], errs[1:]
				}
				topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: errcode.Of(outcome)})
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	})
}

func offsetOf(topic string, partition int32, offset int64, leaderEpoch int32, note *string) group.Offset {
	o := group.Offset{TopicPartition: rillog.TopicPartition{Topic: topic, Partition: partition}, Offset: offset, LeaderEpoch: leaderEpoch}
	if note != nil {
		o.Metadata = *note
	}
	return o
}
