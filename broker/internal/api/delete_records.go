package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (d Data) deleteRecords(ctx context.Context, _ wire.Caller, req *kmsg.DeleteRecordsRequest) kmsg.Response {
	resp := kmsg.NewPtrDeleteRecordsResponse()
	resp.Version = req.Version
	ctx, cancel := context.WithTimeout(ctx, requestTimeout(req.TimeoutMillis))
	defer cancel()
	for _, topic := range req.Topics {
		results := kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic}
		for _, part := range topic.Partitions {
			result := kmsg.DeleteRecordsResponseTopicPartition{Partition: part.Partition, LowWatermark: -1}
			p, err := d.partition(topic.Topic, part.Partition)
			if err == nil {
				result.LowWatermark, err = p.Delete(ctx, part.Offset)
			}
			result.ErrorCode = errcode.Of(err)
			results.Partitions = append(results.Partitions, result)
		}
		resp.Topics = append(resp.Topics, results)
	}
	return resp
}
