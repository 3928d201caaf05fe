package controller

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
)

type electLeaders metadata.Election

func (e electLeaders) run(r *reign) ([]metadata.Outcome, condition, error) {
	if e.Leader != nil {
		return r.electChosen(e.Partitions, *e.Leader)
	}
	c := r.cluster
	if e.All {
		e.Partitions = nil
		for _, t := range c.sortedTopics() {
			for _, p := range t.partitions {
				if !t.deleting && !e.satisfied(c, p) {
					e.Partitions = append(e.Partitions, p.name())
				}
			}
		}
	}
	outcomes, named := make([]metadata.Outcome, len(e.Partitions)), make([]*partitionInfo, len(e.Partitions))
	wished := map[*partitionInfo]bool{}
	var partitions []*partitionInfo
	for i, tp := range e.Partitions {
		p, err := c.findPartition(tp)
		if err == nil && e.satisfied(c, p) {
			err = rillog.ErrElectionNotNeeded
		}
		if outcomes[i] = metadata.OutcomeOf(tp, err); err != nil {
			continue
		}
		if named[i] = p; !wished[p] {
			if p.wish = preferredWish; e.Unclean {
				p.wish = uncleanWish
			}
			partitions, wished[p] = append(partitions, p), true
		}
	}
	if err := r.review(partitions); err != nil {
		return nil, nil, unfinished(err)
	}
	var told condition
	return outcomes, func() (bool, error) {
		if told == nil {
			// An unclean election lasts until the replicas have said where their logs end.
			if slices.ContainsFunc(partitions, func(p *partitionInfo) bool { return p.wish == uncleanWish && p.phase != partitionNonexistent }) {
				return false, nil
			}
			for i, p := range named {
				if p != nil && !e.satisfied(c, p) {
					outcomes[i] = metadata.OutcomeOf(p.name(), e.failure())
				}
			}
			told = r.told(topicsOf(partitions)...)
		}
		return told()
	}, nil
}

func (e electLeaders) satisfied(c *cluster, p *partitionInfo) bool {
	return p.phase != partitionNonexistent && c.roster.leads(p.state) && (e.Unclean || p.state.Leader == p.state.Replicas[0])
}

func (e electLeaders) failure() error {
	if e.Unclean {
		return fmt.Errorf("%w: no replica is alive with a log that it can serve", rillog.ErrEligibleLeadersNotAvailable)
	}
	return fmt.Errorf("%w: the first replica is not alive, in sync and within the controller's reach", rillog.ErrPreferredLeaderNotAvailable)
}

// topicsOf may name a topic more than once.
func topicsOf(partitions []*partitionInfo) []*topic {
	topics := make([]*topic, len(partitions))
	for i, p := range partitions {
		topics[i] = p.topic
	}
	return slices.Compact(topics)
}

func (r *reign) scheduleRebalance() {
	if !r.host.DisableLeaderRebalance {
		r.rebalance.Reset(cmp.Or(r.host.LeaderRebalanceInterval, metadata.DefaultLeaderRebalance))
	}
}

// rebalanceLeaders leaves partitions that are moving alone.
func (r *reign) rebalanceLeaders() {
	for _, t := range r.cluster.topics {
		for _, p := range t.partitions {
			if s := p.state; s.Leader != s.Replicas[0] && len(s.Target) == 0 && p.wish == noWish && slices.Contains(s.ISR, s.Replicas[0]) {
				p.wish = preferredWish
				r.reconsider(p)
			}
		}
	}
	r.scheduleRebalance()
}
