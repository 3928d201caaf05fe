package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

const (
	// debuggingReplica is the replica id with which a tool asks any replica about its own log.
	debuggingReplica = -2
	// firstNotAvailableLookup is the version whose clients know ErrOffsetNotAvailable.
	firstNotAvailableLookup = 5
)

func (d Data) listOffsets(ctx context.Context, _ wire.Caller, req *kmsg.ListOffsetsRequest) kmsg.Response {
	resp := kmsg.NewPtrListOffsetsResponse()
	resp.Version = req.Version
	for _, topic := range req.Topics {
		results := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, part := range topic.Partitions {
			found := partition.Found{Offset: -1, Timestamp: -1, LeaderEpoch: -1}
			p, err := d.partition(topic.Topic, part.Partition)
			switch {
			case err != nil:
			case part.Timestamp < kafka.LookupLatestTimestamp:
				err = rillog.ErrUnsupportedVersion // later versions give these a meaning
			default:
				found, err = p.Lookup(ctx, partition.LookupRequest{
					Timestamp: part.Timestamp, LeaderEpoch: part.CurrentLeaderEpoch,
					Stable: req.IsolationLevel == readCommitted, AnyReplica: req.ReplicaID == debuggingReplica,
				})
			}
			if req.Version < firstNotAvailableLookup && errors.Is(err, rillog.ErrOffsetNotAvailable) {
				err = rillog.ErrLeaderNotAvailable
			}
			results.Partitions = append(results.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition: part.Partition, ErrorCode: errcode.Of(err),
				Offset: found.Offset, Timestamp: found.Timestamp, LeaderEpoch: found.LeaderEpoch,
			})
		}
		resp.Topics = append(resp.Topics, results)
	}
	return resp
}
