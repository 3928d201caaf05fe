package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) offsetDelete(ctx context.Context, _ wire.Caller, req *kmsg.OffsetDeleteRequest) rillog.Reply {
	var partitions []rillog.TopicPartition
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			partitions = append(partitions, rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition})
		}
	}
	return respondAfter(g.Coordinator.DeleteOffsets(ctx, req.Group, partitions), func(errs []error, err error) kmsg.Response {
		resp := &kmsg.OffsetDeleteResponse{Version: req.Version, ErrorCode: errcode.Of(err)}
		if err != nil {
			return resp
		}
		for _, t := range req.Topics {
			topic := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
			for i, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: errcode.Of(errs[i])})
			}
			errs = errs[len(t.Partitions):]
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	})
}
