package controller

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
)

// OpReassign starts, replaces or cancels moves, and answers in their order.
// Their progress shows in each partition's Adding and Removing.
var OpReassign = declare("Reassign", Traits{Visible: true}, (*activeController).reassign)

func (ac *activeController) reassign(moves []Reassignment) ([]PartitionResult, condition, error) {
	outcomes, seen := make([]PartitionResult, len(moves)), map[rillog.TopicPartition]bool{}
	var decisions []decision
	var partitions []*partitionInfo
	for i, move := range moves {
		d, err := ac.cluster.decideMove(move)
		if seen[move.TopicPartition] {
			err = fmt.Errorf("%w: %s is named twice", rillog.ErrInvalidRequest, move.TopicPartition)
		}
		if outcomes[i], seen[move.TopicPartition] = ResultOf(move.TopicPartition, err), true; err != nil {
			continue
		}
		if partitions = append(partitions, d.partitionInfo); !sameState(d.next, d.state) {
			decisions = append(decisions, d)
		}
	}
	if err := ac.commitAndReview(decisions); err != nil {
		return nil, nil, err
	}
	return outcomes, ac.appliedLocally(topicsOf(partitions)...), nil
}

func (c *cluster) decideMove(move Reassignment) (d decision, err error) {
	if d.partitionInfo, err = c.findPartition(move.TopicPartition); err != nil {
		return d, err
	}
	switch {
	case move.Replicas == nil:
		d.next, err = cancelMove(d.state)
	case len(d.state.Target) == 0 && len(d.state.Adding) == 0 && slices.Equal(move.Replicas, d.state.Replicas):
		d.next = d.state
	default:
		if err = c.checkReplicas(int(move.Partition), move.Replicas); err == nil {
			d.next, err = startMove(d.state, move.Replicas)
		}
	}
	return d, err
}
