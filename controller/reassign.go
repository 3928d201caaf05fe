package controller

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
)

type reassign []metadata.Move

func (e reassign) run(r *reign) ([]metadata.Outcome, condition, error) {
	outcomes, seen := make([]metadata.Outcome, len(e)), map[rillog.TopicPartition]bool{}
	var decisions []decision
	var partitions []*partitionInfo
	for i, move := range e {
		d, err := r.cluster.decideMove(move)
		if seen[move.TopicPartition] {
			err = fmt.Errorf("%w: %s is named twice", rillog.ErrInvalidRequest, move.TopicPartition)
		}
		if outcomes[i], seen[move.TopicPartition] = metadata.OutcomeOf(move.TopicPartition, err), true; err != nil {
			continue
		}
		if partitions = append(partitions, d.partitionInfo); !sameState(d.next, d.state) {
			decisions = append(decisions, d)
		}
	}
	if err := r.enact(decisions); err != nil {
		return nil, nil, err
	}
	return outcomes, r.told(topicsOf(partitions)...), nil
}

func (c *cluster) decideMove(move metadata.Move) (d decision, err error) {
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
