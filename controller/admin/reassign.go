package admin

import (
	"context"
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

// Assignment says which brokers hold a partition. The first is the preferred leader.
type Assignment struct {
	Topic     string
	Partition int32
	Replicas  []int32
}

func (a Assignment) partition() TopicPartition {
	return TopicPartition{Topic: a.Topic, Partition: a.Partition}
}

func checkAssignments(assignments []Assignment) error {
	seen := map[TopicPartition]bool{}
	for _, a := range assignments {
		if err := kafka.CheckTopicName(a.Topic); err != nil {
			return err
		}
		distinct := slices.Compact(slices.Sorted(slices.Values(a.Replicas)))
		switch {
		case seen[a.partition()]:
			return fmt.Errorf("%w: %s is listed twice", rillog.ErrInvalidReplicaAssignment, a.partition())
		case len(distinct) == 0:
			return fmt.Errorf("%w: %s has no replicas", rillog.ErrInvalidReplicaAssignment, a.partition())
		case len(distinct) < len(a.Replicas) || distinct[0] < 0:
			return fmt.Errorf("%w: the replicas of %s, %v, have a negative or repeated id", rillog.ErrInvalidReplicaAssignment, a.partition(), a.Replicas)
		}
		seen[a.partition()] = true
	}
	return nil
}

// Reassignment is a partition on its way to other brokers.
type Reassignment struct {
	Topic     string
	Partition int32
	// Replicas holds both the old replicas and the new.
	Replicas []int32
	// Removing are dropped once all of Adding are in sync.
	Adding, Removing []int32
}

// Origin lists the replicas that cancelling would leave.
func (r Reassignment) Origin() []int32 { return without(r.Replicas, r.Adding) }

// Target lists the replicas that finishing will leave, not always in their final order.
func (r Reassignment) Target() []int32 { return without(r.Replicas, r.Removing) }

// Reassign starts to move partitions, or redirects those that are moving, and
// returns without waiting for the copying: see [Client.ListReassignments]. A list of
// another length changes the replication factor. Each partition is judged alone,
// and the error names those that were refused.
func (c *Client) Reassign(ctx context.Context, plan []Assignment) error {
	return c.do(ctx, "reassign partitions", func(ctx context.Context, s *session) error {
		if err := checkAssignments(plan); err != nil {
			return err
		}
		targets := map[TopicPartition][]int32{}
		for _, a := range plan {
			targets[a.partition()] = a.Replicas
		}
		return s.reassign(ctx, targets)
	})
}

// CancelReassignments returns moving partitions to the replicas that they had.
// It leaves the others alone.
func (c *Client) CancelReassignments(ctx context.Context, partitions ...TopicPartition) error {
	return c.do(ctx, "cancel reassignments", func(ctx context.Context, s *session) error {
		targets := map[TopicPartition][]int32{}
		for _, tp := range partitions {
			targets[tp] = nil
		}
		return s.reassign(ctx, targets)
	})
}

// maxRefusalsNamed keeps the error for a large plan readable.
const maxRefusalsNamed = 10

// reassign cancels where the target is nil. It removes each partition from pending once that is accepted or refused.
func (s *session) reassign(ctx context.Context, pending map[TopicPartition][]int32) error {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.TimeoutMillis, req.AllowReplicationFactorChange = brokerTimeoutMillis, true
	req.Topics = byTopic(slices.Collect(maps.Keys(pending)), func(topic string, ids []int32) kmsg.AlterPartitionAssignmentsRequestTopic {
		t := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: topic}
		for _, id := range ids {
			t.Partitions = append(t.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: id, Replicas: pending[TopicPartition{Topic: topic, Partition: id}]})
		}
		return t
	})
	var refusals []error
	err := changeIdempotent(ctx, s, client.Any(), req, func(resp *kmsg.AlterPartitionAssignmentsResponse) error {
		again := errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				tp, err := TopicPartition{Topic: t.Topic, Partition: p.Partition}, errcode.Decode(p.ErrorCode, p.ErrorMessage)
				switch _, open := pending[tp]; {
				case !open:
					continue
				case noControllerAnswer(err):
					again = err
					continue
				case err != nil && !errors.Is(err, rillog.ErrNoReassignmentInProgress):
					refusals = append(refusals, fmt.Errorf("%s: %w", tp, err))
				}
				delete(pending, tp)
			}
		}
		if again == nil && len(pending) > 0 {
			return errBadReply
		}
		return again
	})
	if more := len(refusals) - maxRefusalsNamed; more > 0 {
		refusals = append(refusals[:maxRefusalsNamed], fmt.Errorf("and %d more", more))
	}
	return errors.Join(append(refusals, err)...)
}

// ListReassignments lists the partitions that are moving, sorted.
// [Client.ReplicaProgress] tells how far the new replicas have come.
func (c *Client) ListReassignments(ctx context.Context) ([]Reassignment, error) {
	return get(ctx, c, "list reassignments", func(ctx context.Context, s *session) ([]Reassignment, error) { return s.reassignments(ctx) })
}

func (s *session) reassignments(ctx context.Context) ([]Reassignment, error) {
	req := kmsg.NewPtrListPartitionReassignmentsRequest()
	req.TimeoutMillis = brokerTimeoutMillis
	var moves []Reassignment
	err := query(ctx, s, client.Any(), req, func(resp *kmsg.ListPartitionReassignmentsResponse) error {
		moves = nil
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				moves = append(moves, Reassignment{t.Topic, p.Partition, p.Replicas, without(p.AddingReplicas, nil), without(p.RemovingReplicas, nil)})
			}
		}
		return errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
	})
	slices.SortFunc(moves, func(a, b Reassignment) int {
		return kafka.ComparePartitions(TopicPartition{Topic: a.Topic, Partition: a.Partition}, TopicPartition{Topic: b.Topic, Partition: b.Partition})
	})
	return moves, err
}
