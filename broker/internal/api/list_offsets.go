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

// The lookups of tiered storage. Every record is local, so only the first finds an offset.
const (
	lookupLocalStart    = -4
	lookupLatestTiered  = -5
	lookupPendingUpload = -6
)

var firstLookupVersions = map[int64]int16{lookupLocalStart: 8, lookupLatestTiered: 9, lookupPendingUpload: 11}

func (d Data) listOffsets(ctx context.Context, _ wire.Caller, req *kmsg.ListOffsetsRequest) kmsg.Response {
	resp := kmsg.NewPtrListOffsetsResponse()
	resp.Version = req.Version
	for _, topic := range req.Topics {
		results := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, part := range topic.Partitions {
			found := partition.Found{Offset: -1, Timestamp: -1, LeaderEpoch: -1}
			p, err := d.partition(topic.Topic, part.Partition)
			switch first, special := firstLookupVersions[part.Timestamp]; {
			case err != nil:
			case part.Timestamp < kafka.LookupLatestTimestamp && (!special || req.Version < first):
				err = rillog.ErrUnsupportedVersion // later versions give these a meaning
			default:
				at := part.Timestamp
				if special {
					at = kafka.LookupStart
				}
				found, err = p.Lookup(ctx, partition.LookupRequest{
					Timestamp: at, LeaderEpoch: part.CurrentLeaderEpoch,
					Stable: req.IsolationLevel == readCommitted, AnyReplica: req.ReplicaID == debuggingReplica,
				})
				if special && part.Timestamp != lookupLocalStart { // only the check of the leader counts
					found = partition.Found{Offset: -1, Timestamp: -1, LeaderEpoch: -1}
				}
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
