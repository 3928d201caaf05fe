package admin

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// Election is a way to choose a leader.
type Election int8

// The kinds of election, by Kafka's numbers.
const (
	// Preferred makes the first replica the leader, if it is in sync.
	Preferred Election = iota
	// Unclean gives a partition without a leader any live replica. Acknowledged
	// records that this replica lacks are lost.
	Unclean
)

// ElectionResult is the outcome for one partition.
type ElectionResult struct {
	Topic     string
	Partition int32
	// Elected is false, with no Err, if the partition already had the leader that was asked for.
	Elected bool
	// Err is why the partition could not have that leader.
	Err error
}

// ElectLeaders holds an election in each of the partitions, and returns the
// outcomes, sorted. Its own error is about the call as a whole.
func (c *Client) ElectLeaders(ctx context.Context, kind Election, partitions ...TopicPartition) ([]ElectionResult, error) {
	return c.elect(ctx, kind, byTopic(partitions, func(topic string, ids []int32) kmsg.ElectLeadersRequestTopic {
		return kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: ids}
	}))
}

// ElectAllLeaders is ElectLeaders for every partition that needs the election.
func (c *Client) ElectAllLeaders(ctx context.Context, kind Election) ([]ElectionResult, error) {
	return c.elect(ctx, kind, nil)
}

func (c *Client) elect(ctx context.Context, kind Election, topics []kmsg.ElectLeadersRequestTopic) ([]ElectionResult, error) {
	return get(ctx, c, "elect leaders", func(ctx context.Context, s *session) ([]ElectionResult, error) {
		if kind != Preferred && kind != Unclean {
			return nil, fmt.Errorf("%w: unknown kind of election %d", rillog.ErrInvalidConfig, kind)
		}
		req := kmsg.NewPtrElectLeadersRequest()
		req.ElectionType, req.Topics = int8(kind), topics
		return s.elect(ctx, req)
	})
}

// ElectReplica is an unclean election of the given broker's replica, in a partition
// without a leader. The other replicas set aside the committed records that it
// lacks. If it leads already, nothing changes. Apache Kafka has no such election.
func (c *Client) ElectReplica(ctx context.Context, partition TopicPartition, broker int32) (ElectionResult, error) {
	return get(ctx, c, "elect a replica", func(ctx context.Context, s *session) (result ElectionResult, err error) {
		req := kmsg.NewPtrElectLeadersRequest()
		req.ElectionType = kafka.ChosenLeaderElection
		req.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: partition.Topic, Partitions: []int32{partition.Partition}}}
		req.UnknownTags.Set(kafka.ChosenLeaderTag, binary.BigEndian.AppendUint32(nil, uint32(broker)))
		results, err := s.elect(ctx, req)
		if err != nil {
			return result, err
		}
		err = only(results, func(r ElectionResult) error { result = r; return nil })
		return result, err
	})
}

func (s *session) elect(ctx context.Context, req *kmsg.ElectLeadersRequest) ([]ElectionResult, error) {
	req.TimeoutMillis = brokerTimeoutMillis
	outcomes := map[TopicPartition]ElectionResult{}
	err := changeIdempotent(ctx, s, client.Any(), req, func(resp *kmsg.ElectLeadersResponse) error {
		again := errcode.Decode(resp.ErrorCode, nil)
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				tp, err := TopicPartition{Topic: t.Topic, Partition: p.Partition}, errcode.Decode(p.ErrorCode, p.ErrorMessage)
				switch {
				case noControllerAnswer(err):
					again = err
				case outcomes[tp].Elected: // by an earlier attempt
				case errors.Is(err, rillog.ErrElectionNotNeeded):
					outcomes[tp] = ElectionResult{tp.Topic, tp.Partition, false, nil}
				default:
					outcomes[tp] = ElectionResult{tp.Topic, tp.Partition, err == nil, err}
				}
			}
		}
		return again
	})
	var results []ElectionResult
	for _, tp := range slices.SortedFunc(maps.Keys(outcomes), kafka.ComparePartitions) {
		results = append(results, outcomes[tp])
	}
	return results, err
}

// noControllerAnswer reports whether a partition's error says only that no controller has decided the election.
func noControllerAnswer(err error) bool {
	return errors.Is(err, rillog.ErrNotController) || errors.Is(err, rillog.ErrTimeout) || errors.Is(err, rillog.ErrOutcomeUnknown) ||
		errors.Is(err, rillog.ErrNetwork) || errors.Is(err, rillog.ErrBrokerNotAvailable) || errors.Is(err, rillog.ErrLeaderNotAvailable)
}
