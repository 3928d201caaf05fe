package controller

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// withLossyEpoch records in next whether committed records may have been given up since before.
func withLossyEpoch(before, next state, level metadata.Level) state {
	switch {
	case level < metadata.Level2:
	case next.LeaderEpoch <= 0: // nothing is cut in a partition's first epoch
	case next.Leader != metadata.NoBroker && !eligible(before, next.Leader):
		next.LossyEpoch = new(next.LeaderEpoch)
	case before.LossyEpoch == nil, len(before.Replicas) == 1 && len(next.Replicas) > 1:
		// Any election so far may have been one: none was recorded, and a lone replica reports no loss.
		next.LossyEpoch = new(max(before.LeaderEpoch, 0))
	}
	return next
}

// resign removes a leader that lacks committed records.
func resign(s state, r partition.Resignation) (state, error) {
	follower := r.Divergence.Follower
	if s.LossyEpoch == nil || follower == s.Leader || !slices.Contains(s.Replicas, follower) {
		return s, fmt.Errorf("%w: broker %d cannot have refused a cut", rillog.ErrInvalidRequest, follower)
	}
	// An election explains a cut only if its epoch is above the follower's, which it
	// might not be after the metadata was restored from a backup.
	s.LeaderEpoch = max(s.LeaderEpoch, r.LastEpoch)
	if r.Committed {
		s.ISR, s.ELR, s.Former, s.Divergence = nil, nil, nil, &r.Divergence
		return clearLeader(s), nil
	}
	lacking := union(r.Agreeing, []int32{s.Leader})
	s.ISR, s.ELR, s.Former = without(s.ISR, lacking...), without(s.ELR, lacking...), without(s.Former, lacking...)
	if !eligible(s, follower) {
		// Should it come to the best log, that must continue the follower's, whatever epochs the others have.
		s.Former = union(s.Former, []int32{follower})
	}
	return clearLeader(s), nil
}

// logResignation follows the commit of one.
func (ac *activeController) logResignation(p *partitionInfo, resigned partition.Resignation) {
	if d := resigned.Divergence; !resigned.Committed {
		ac.cfg.Logger.Error("deposed a leader that lacks committed records, as after its directory is restored from an old copy; "+
			"the next is a replica that is in sync or eligible, or else the best log once all replicas are alive",
			"partition", p.name().String(), "broker", d.Leader, "follower", d.Follower, "from", d.Offset, "to", d.HighWatermark)
	}
	ac.logDivergence(p)
}

func (ac *activeController) logDivergence(p *partitionInfo) {
	if d := p.state.Divergence; d != nil {
		ac.cfg.Logger.Error("partition is offline until an operator chooses its leader", "partition", p.name().String(), "because", d.OfflineReason())
	}
}

// electChosen gives partitions without a leader to the broker that an operator has named.
func (ac *activeController) electChosen(names []rillog.TopicPartition, leader int32) ([]PartitionResult, condition, error) {
	outcomes, decided := make([]PartitionResult, len(names)), map[*partitionInfo]bool{}
	var (
		decisions  []decision
		partitions []*partitionInfo
	)
	for i, tp := range names {
		p, err := ac.cluster.findPartition(tp)
		if err == nil && !decided[p] {
			// An election that loses nothing may be waiting in the backlog.
			if err := ac.review([]*partitionInfo{p}); err != nil {
				return nil, nil, unfinished(err)
			}
			var next state
			if next, err = ac.electionInputOf(p).electNamed(p.state, leader); err == nil {
				decisions, partitions, decided[p] = append(decisions, decision{p, next}), append(partitions, p), true
			}
		}
		outcomes[i] = ResultOf(tp, err)
	}
	if err := ac.commitAndReview(decisions); err != nil {
		return nil, nil, unfinished(err)
	}
	return outcomes, ac.appliedLocally(topicsOf(partitions)...), nil
}

func (f electionInput) electNamed(s state, leader int32) (state, error) {
	switch {
	case s.Leader == leader:
		return s, rillog.ErrElectionNotNeeded
	case s.Leader != metadata.NoBroker:
		return s, fmt.Errorf("%w: broker %d leads it, and a leader can be chosen only while there is none", rillog.ErrInvalidRequest, s.Leader)
	case !slices.Contains(s.Replicas, leader):
		return s, fmt.Errorf("%w: broker %d is not among its replicas %v", rillog.ErrInvalidRequest, leader, s.Replicas)
	case !f.active(leader):
		return s, fmt.Errorf("%w: broker %d is down, closing or impaired", rillog.ErrEligibleLeadersNotAvailable, leader)
	}
	s.ISR, s.ELR, s.Former = nil, nil, nil // they may hold records that the new leader lacks
	return f.elect(s, leader, []int32{leader}), nil
}
