package controller

import (
	"errors"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/partition"
)

// Report is what a broker says of itself or its replicas. One from a session that
// is over fails with ErrStaleBrokerEpoch.
type Report[B any] struct {
	From partition.BrokerSession `json:"From"`
	Body B                       `json:"Body"`
}

// OpAlterISR commits a leader's proposals. The verdicts line up with them.
var OpAlterISR = declare("AlterISR", Traits{Idempotent: true, Urgent: true}, (*activeController).alterISR)

func (ac *activeController) alterISR(req Report[[]partition.Proposal]) ([]partition.ProposalResult, condition, error) {
	if err := ac.checkSession(req.From); err != nil {
		return nil, nil, err
	}
	c := ac.cluster
	verdicts, named := make([]partition.ProposalResult, len(req.Body)), make([]*partitionInfo, len(req.Body))
	decided := map[*partitionInfo]bool{}
	var decisions []decision
	for i, proposal := range req.Body {
		p, err := c.findReplica(proposal.Ref)
		if named[i] = p; err == nil && decided[p] {
			err = rillog.ErrInvalidUpdateVersion
		} else if err == nil {
			var next state
			next, err = c.liveBrokers.propose(p.state, req.From, proposal)
			// A refusal must be final for every copy of the proposal. An impaired broker
			// can recover within its session, so a new partition epoch has to see to that.
			if err == nil || errors.Is(err, rillog.ErrIneligibleReplica) && c.liveBrokers.anyImpaired(proposal.ISR) {
				decisions, decided[p] = append(decisions, decision{p, next}), true
			}
		}
		verdicts[i].Code = errcode.Of(err)
	}
	if err := ac.commitAndReview(decisions); err != nil {
		return nil, nil, err
	}
	for i, p := range named {
		if verdicts[i].Partition.Leader = metadata.NoBroker; p != nil {
			verdicts[i].Partition = c.describePartition(p)
		}
		if resigned := req.Body[i].Resignation; resigned != nil && verdicts[i].Code == 0 {
			ac.logResignation(p, *resigned)
		}
	}
	return verdicts, nil, nil
}

func (r liveBrokers) anyImpaired(sessions []partition.BrokerSession) bool {
	return slices.ContainsFunc(sessions, func(l partition.BrokerSession) bool { return r[l.ID].status == metadata.BrokerImpaired })
}

// OpReportLoss says that replicas may have lost committed records. Once it returns
// they neither lead nor are in the ISR or the ELR.
var OpReportLoss = declare("Forfeit", Traits{Idempotent: true, Urgent: true, Ordered: true}, (*activeController).reportLoss).timedAs("forfeitReplicas")

// reportLoss writes a state even for a replica that is out of the ISR, since a proposal to add it may be on its way.
func (ac *activeController) reportLoss(req Report[[]partition.Ref]) ([]partition.LossResult, condition, error) {
	if err := ac.checkSession(req.From); err != nil {
		return nil, nil, err
	}
	answers, decided := make([]partition.LossResult, len(req.Body)), map[*partitionInfo]bool{}
	var decisions []decision
	for i, ref := range req.Body {
		p, err := ac.cluster.findReplica(ref)
		switch {
		case err != nil:
			answers[i].Code = errcode.Of(err)
		case !slices.Contains(p.state.Replicas, req.From.ID):
			answers[i].PartitionEpoch = p.state.PartitionEpoch
		default:
			if answers[i].PartitionEpoch = p.state.PartitionEpoch + 1; !decided[p] {
				decisions, decided[p] = append(decisions, decision{p, revokeEligibility(p.state, req.From.ID)}), true
			}
		}
	}
	if len(decisions) > 0 {
		ac.cfg.Logger.Warn("replicas may have lost records, and are no longer in sync",
			"broker", req.From.ID, "partitions", len(decisions), "first", decisions[0].name().String())
	}
	if err := ac.commitAndReview(decisions); err != nil {
		return nil, nil, err
	}
	return answers, nil, nil
}
