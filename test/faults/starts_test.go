package faults

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
)

// earliestTimestamp is how ListOffsets asks for the start of a log.
const earliestTimestamp = -2

// watchStarts returns a Conn that reports each log start which a broker gives its clients.
// Sampling the replicas would miss the start of one that dies just after it has answered.
func watchStarts(conn rillog.Conn, told func(topicPartition, int64)) rillog.Conn {
	return watchRequests(conn, func(req kmsg.Request, reply rillog.Reply) rillog.Reply {
		if list, ok := req.(*kmsg.ListOffsetsRequest); ok {
			return tellStarts(list, reply, told)
		}
		return reply
	})
}

func tellStarts(list *kmsg.ListOffsetsRequest, reply rillog.Reply, told func(topicPartition, int64)) rillog.Reply {
	var asked []topicPartition
	for _, topic := range list.Topics {
		for _, p := range topic.Partitions {
			if p.Timestamp == earliestTimestamp {
				asked = append(asked, topicPartition{topic.Topic, p.Partition})
			}
		}
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		resp, err := reply(ctx)
		if found, ok := resp.(*kmsg.ListOffsetsResponse); ok {
			for _, topic := range found.Topics {
				for _, p := range topic.Partitions {
					if at := (topicPartition{topic.Topic, p.Partition}); p.ErrorCode == 0 && slices.Contains(asked, at) {
						told(at, p.Offset)
					}
				}
			}
		}
		return resp, err
	}
}
