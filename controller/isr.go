package controller

import (
	"errors"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/partition"
)

type alterISR struct {
	from      partition.BrokerSession
	proposals []partition.Proposal
}

func (e alterISR) run(r *reign) ([]partition.Verdict, condition, error) {
	if err := r.checkLife(e.from); err != nil {
		return nil, nil, err
	}
	c := r.cluster
	verdicts, named := make([]partition.Verdict, len(e.proposals)), make([]*partitionInfo, len(e.proposals))
	decided := map[*partitionInfo]bool{}
	var decisions []decision
	for i, proposal := range e.proposals {
		p, err := c.findReplica(proposal.Ref)
		if named[i] = p; err == nil && decided[p] {
			err = rillog.ErrInvalidUpdateVersion
		} else if err == nil {
			var next state
			next, err = c.roster.propose(p.state, e.from, proposal)
			// A refusal must be final for every copy of the proposal. An impaired broker
			// can recover within its life, so a new partition epoch has to see to that.
			if err == nil || errors.Is(err, rillog.ErrIneligibleReplica) && c.roster.anyImpaired(proposal.ISR) {
				decisions, decided[p] = append(decisions, decision{p, next}), true
			}
		}
		verdicts[i].Code = errcode.Of(err)
	}
	if err := r.enact(decisions); err != nil {
		return nil, nil, err
	}
	for i, p := range named {
		if verdicts[i].Partition.Leader = metadata.NoBroker; p != nil {
			verdicts[i].Partition = c.describePartition(p)
		}
		if resigned := e.proposals[i].Resignation; resigned != nil && verdicts[i].Code == 0 {
			r.logResignation(p, *resigned)
		}
	}
	return verdicts, nil, nil
}

func (r roster) anyImpaired(lives []partition.BrokerSession) bool {
	return slices.ContainsFunc(lives, func(l partition.BrokerSession) bool { return r[l.ID].standing == metadata.Impaired })
}

type forfeitReplicas struct {
	from     partition.BrokerSession
	replicas []partition.Ref
}

// run writes a state even for a replica that is out of the ISR, since a proposal to add it may be on its way.
func (e forfeitReplicas) run(r *reign) ([]metadata.Forfeited, condition, error) {
	if err := r.checkLife(e.from); err != nil {
		return nil, nil, err
	}
	answers, decided := make([]metadata.Forfeited, len(e.replicas)), map[*partitionInfo]bool{}
	var decisions []decision
	for i, ref := range e.replicas {
		p, err := r.cluster.findReplica(ref)
		switch {
		case err != nil:
			answers[i].Code = errcode.Of(err)
		case !slices.Contains(p.state.Replicas, e.from.ID):
			answers[i].PartitionEpoch = p.state.PartitionEpoch
		default:
			if answers[i].PartitionEpoch = p.state.PartitionEpoch + 1; !decided[p] {
				decisions, decided[p] = append(decisions, decision{p, forfeit(p.state, e.from.ID)}), true
			}
		}
	}
	if len(decisions) > 0 {
		r.host.Logger.Warn("replicas may have lost records, and are no longer in sync",
			"broker", e.from.ID, "partitions", len(decisions), "first", decisions[0].name().String())
	}
	if err := r.enact(decisions); err != nil {
		return nil, nil, err
	}
	return answers, nil, nil
}
