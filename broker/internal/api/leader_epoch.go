package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

func (d Data) offsetForLeaderEpoch(_ context.Context, _ wire.Caller, req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	resp.Version = req.Version
	for _, topic := range req.Topics {
		results := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, part := range topic.Partitions {
			found := partition.Found{Offset: -1, LeaderEpoch: -1}
			p, err := d.partition(topic.Topic, part.Partition)
			if err == nil {
				found, err = p.EpochEnd(partition.EpochQuery{Epoch: part.LeaderEpoch, LeaderEpoch: part.CurrentLeaderEpoch})
			}
			results.Partitions = append(results.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: part.Partition, ErrorCode: errcode.Of(err), LeaderEpoch: found.LeaderEpoch, EndOffset: found.Offset,
			})
		}
		resp.Topics = append(resp.Topics, results)
	}
	return resp
}
