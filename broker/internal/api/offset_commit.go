package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

const firstEpochOffsetCommit = 9 // the version that knows the errors of the consumer protocol

func (g Groups) offsetCommit(ctx context.Context, _ wire.Caller, req *kmsg.OffsetCommitRequest) rillog.Reply {
	commit := group.Commit{Membership: membershipOf(req.Group, req.MemberID, req.InstanceID, req.Generation)}
	if req.Version <= 4 {
		commit.RetentionMs = req.RetentionTimeMillis
	}
	byID := req.Version >= kafka.FirstOffsetCommitByID
	for _, t := range req.Topics {
		topic := committedTopic(g.Coordinator, byID, t.Topic, t.TopicID)
		for _, p := range t.Partitions {
			commit.Offsets = append(commit.Offsets, offsetOf(topic, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata))
		}
	}
	return respondAfter(g.Coordinator.Commit(ctx, commit), func(errs []error, err error) kmsg.Response {
		resp, n := &kmsg.OffsetCommitResponse{Version: req.Version}, 0
		for _, t := range req.Topics {
			topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
			for _, p := range t.Partitions {
				code := commitCode(outcomeAt(n, errs, err), byID && commit.Offsets[n].Topic == "", req.Version >= firstEpochOffsetCommit)
				topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
				n++
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	})
}

// committedTopic is an Offset that has only its topic. An id that no topic has leaves the name empty.
func committedTopic(c *group.Coordinator, byID bool, name string, id rillog.TopicID) group.Offset {
	if byID {
		return group.Offset{TopicPartition: rillog.TopicPartition{Topic: c.TopicName(id)}, TopicID: id}
	}
	return group.Offset{TopicPartition: rillog.TopicPartition{Topic: name}}
}

func offsetOf(topic group.Offset, partition int32, offset int64, leaderEpoch int32, note *string) group.Offset {
	topic.Partition, topic.Offset, topic.LeaderEpoch = partition, offset, leaderEpoch
	if note != nil {
		topic.Metadata = *note
	}
	return topic
}

// commitCode is the outcome for one partition, in a code that the request's version has.
func commitCode(err error, unknownID, knowsEpochs bool) int16 {
	switch {
	case unknownID:
		err = rillog.ErrUnknownTopicID
	case !knowsEpochs && errors.Is(err, rillog.ErrRebalanced):
		err = rillog.ErrRebalanced
	}
	return errcode.Of(err)
}
