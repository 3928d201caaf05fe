package auth

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
)

func dataRules() []rule {
	return []rule{on(13, produce), on(18, fetch), on(11, listOffsets), on(2, deleteRecords), on(4, offsetForLeaderEpoch), on(0, describeProducers)}
}

func produce(c *call, req *kmsg.ProduceRequest) rillog.Reply {
	var requestErr, refusal error
	if req.TransactionID != nil {
		requestErr = c.need(write, txnID, *req.TransactionID)
	}
	const firstByID = 13
	byID := req.Version >= firstByID && !c.unlimited
	for i := 0; byID && i < len(req.Topics); i++ {
		req.Topics[i].Topic = ""
		if known := c.image.TopicByID(req.Topics[i].TopicID); known != nil {
			req.Topics[i].Topic = known.Name
		}
	}
	reply := filterItems(c, &req.Topics, func(t kmsg.ProduceRequestTopic) error {
		// The replica may know an id before the image does, so an unknown one must not pass.
		err := rillog.ErrUnknownTopicID
		if !byID || t.Topic != "" {
			err = c.need(write, topic, t.Topic)
		}
		err = cmp.Or(requestErr, err)
		refusal = cmp.Or(refusal, err)
		return err
	}, func(resp *kmsg.ProduceResponse, t kmsg.ProduceRequestTopic, code int16) {
		resp.Topics = append(resp.Topics, kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID,
			Partitions: mapSlice(t.Partitions, func(p kmsg.ProduceRequestTopicPartition) kmsg.ProduceResponseTopicPartition {
				out := kmsg.NewProduceResponseTopicPartition()
				out.Partition, out.ErrorCode, out.BaseOffset = p.Partition, code, -1
				return out
			})})
	})
	if refusal == nil || req.Acks != 0 {
		return reply
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		_, _ = reply(ctx)
		return nil, refusal // closing the connection is the only way to report it
	}
}

// fetch leaves the check to the handler, which alone knows the partitions that a session remembers.
func fetch(c *call, _ *kmsg.FetchRequest) rillog.Reply {
	if !c.unlimited {
		c.from.Authorize = c.need
	}
	return c.forward()
}

func listOffsets(c *call, req *kmsg.ListOffsetsRequest) rillog.Reply {
	return filterItems(c, &req.Topics, func(t kmsg.ListOffsetsRequestTopic) error { return c.need(describe, topic, t.Topic) },
		func(resp *kmsg.ListOffsetsResponse, t kmsg.ListOffsetsRequestTopic, code int16) {
			resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: t.Topic,
				Partitions: mapSlice(t.Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) kmsg.ListOffsetsResponseTopicPartition {
					return kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, ErrorCode: code, Offset: -1, Timestamp: -1, LeaderEpoch: -1}
				})})
		})
}

func deleteRecords(c *call, req *kmsg.DeleteRecordsRequest) rillog.Reply {
	return filterItems(c, &req.Topics, func(t kmsg.DeleteRecordsRequestTopic) error { return c.need(remove, topic, t.Topic) },
		func(resp *kmsg.DeleteRecordsResponse, t kmsg.DeleteRecordsRequestTopic, code int16) {
			resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.Topic,
				Partitions: mapSlice(t.Partitions, func(p kmsg.DeleteRecordsRequestTopicPartition) kmsg.DeleteRecordsResponseTopicPartition {
					return kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, ErrorCode: code, LowWatermark: -1}
				})})
		})
}

func offsetForLeaderEpoch(c *call, req *kmsg.OffsetForLeaderEpochRequest) rillog.Reply {
	if c.mayOnCluster(clusterAction) {
		return c.forward()
	}
	return filterItems(c, &req.Topics, func(t kmsg.OffsetForLeaderEpochRequestTopic) error { return c.need(describe, topic, t.Topic) },
		func(resp *kmsg.OffsetForLeaderEpochResponse, t kmsg.OffsetForLeaderEpochRequestTopic, code int16) {
			resp.Topics = append(resp.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic,
				Partitions: mapSlice(t.Partitions, func(p kmsg.OffsetForLeaderEpochRequestTopicPartition) kmsg.OffsetForLeaderEpochResponseTopicPartition {
					return kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, ErrorCode: code, LeaderEpoch: -1, EndOffset: -1}
				})})
		})
}

func describeProducers(c *call, req *kmsg.DescribeProducersRequest) rillog.Reply {
	return filterItems(c, &req.Topics, func(t kmsg.DescribeProducersRequestTopic) error { return c.need(read, topic, t.Topic) },
		func(resp *kmsg.DescribeProducersResponse, t kmsg.DescribeProducersRequestTopic, code int16) {
			resp.Topics = append(resp.Topics, kmsg.DescribeProducersResponseTopic{Topic: t.Topic,
				Partitions: mapSlice(t.Partitions, func(p int32) kmsg.DescribeProducersResponseTopicPartition {
					return kmsg.DescribeProducersResponseTopicPartition{Partition: p, ErrorCode: code}
				})})
		})
}
