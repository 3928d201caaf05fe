package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) offsetFetch(ctx context.Context, _ wire.Caller, req *kmsg.OffsetFetchRequest) rillog.Reply {
	var asked []rillog.TopicPartition
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked = append(asked, rillog.TopicPartition{Topic: t.Topic, Partition: p})
		}
	}
	// From version 2, null asks for everything.
	if req.Topics != nil || req.Version < 2 {
		asked = dedupe(asked)
	}
	return respondAfter(g.Coordinator.Offsets(ctx, req.Group, asked, req.Version >= 7 && req.RequireStable), func(offsets []group.Offset, err error) kmsg.Response {
		resp := &kmsg.OffsetFetchResponse{Version: req.Version, ErrorCode: errcode.Of(err)}
		// Version 1 has no error of its own, and repeats it for each partition.
		if err != nil && req.Version < 2 {
			for _, tp := range asked {
				offsets = append(offsets, group.Offset{TopicPartition: tp, Offset: -1, LeaderEpoch: -1})
			}
		}
		for i, o := range offsets {
			if i == 0 || o.Topic != offsets[i-1].Topic {
				resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseTopic{Topic: o.Topic})
			}
			code := resp.ErrorCode
			if o.Unstable {
				code = errcode.Of(rillog.ErrUnstableOffsetCommit)
			}
			topic := &resp.Topics[len(resp.Topics)-1]
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition{
				Partition: o.Partition, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: new(o.Metadata), ErrorCode: code})
		}
		return resp
	})
}
