package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// alterReassignments cancels a partition's move if its replicas are null.
func (a Admin) alterReassignments(ctx context.Context, _ wire.Caller, req *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	ctx, cancel := withControllerTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	resp.Version, resp.AllowReplicationFactorChange = req.Version, req.Version == 0 || req.AllowReplicationFactorChange

	var asked, moves []controller.Reassignment
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked = append(asked, controller.Reassignment{TopicPartition: rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition}, Replicas: slices.Clone(p.Replicas)})
		}
	}
	var refused []controller.PartitionResult
	for move, err := range eachOnce(asked, func(m controller.Reassignment) rillog.TopicPartition { return m.TopicPartition }) {
		if err == nil {
			err = checkMove(a.View.Image(), move, resp.AllowReplicationFactorChange)
		}
		if err != nil {
			refused = append(refused, controller.ResultOf(move.TopicPartition, err))
		} else {
			moves = append(moves, move)
		}
	}
	outcomes, err := controller.OpReassign.Call(ctx, a.Controller, moves)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Encode(err)
		return resp
	}
	for _, run := range outcomesByTopic(append(outcomes, refused...)) {
		out := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: run[0].Topic}
		for _, o := range run {
			out.Partitions = append(out.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: o.Partition, ErrorCode: o.Code, ErrorMessage: messageOf(o)})
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

// checkMove makes the checks that the controller cannot make from a Move.
func checkMove(image *metadata.Image, move controller.Reassignment, anyFactor bool) error {
	switch {
	case move.Replicas == nil:
		return nil
	case len(move.Replicas) == 0:
		return fmt.Errorf("%w: the list of replicas is empty", rillog.ErrInvalidReplicaAssignment)
	case anyFactor:
		return nil
	}
	p, ok := image.Partition(move.TopicPartition)
	if !ok {
		return unknownOrNotJoined(image, fmt.Errorf("%w: %s", rillog.ErrUnknownTopicOrPartition, move.TopicPartition))
	}
	if factor := len(p.Replicas) - len(p.Removing); factor != len(move.Replicas) {
		return fmt.Errorf("%w: the request forbids a change from %d to %d", rillog.ErrInvalidReplicationFactor, factor, len(move.Replicas))
	}
	return nil
}

// listReassignments covers every partition if the request's topics are null.
func (a Admin) listReassignments(_ context.Context, _ wire.Caller, req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	resp := kmsg.NewPtrListPartitionReassignmentsResponse()
	resp.Version = req.Version
	image := a.View.Image()
	if !joined(image) {
		resp.ErrorCode, resp.ErrorMessage = errcode.Encode(fmt.Errorf("%w: it has not joined its cluster yet", rillog.ErrNotController))
		return resp
	}
	asked := map[rillog.TopicPartition]bool{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked[rillog.TopicPartition{Topic: t.Topic, Partition: p}] = true
		}
	}
	for _, t := range image.Topics() {
		out := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for i, p := range t.Partitions {
			if len(p.Adding)+len(p.Removing) > 0 && (req.Topics == nil || asked[rillog.TopicPartition{Topic: t.Name, Partition: int32(i)}]) {
				out.Partitions = append(out.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: int32(i), Replicas: slices.Clone(p.Replicas), AddingReplicas: slices.Clone(p.Adding), RemovingReplicas: slices.Clone(p.Removing),
				})
			}
		}
		if len(out.Partitions) > 0 {
			resp.Topics = append(resp.Topics, out)
		}
	}
	return resp
}
