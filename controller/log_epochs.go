package controller

// catchUpWithLogs raises each leader epoch that is below the last one in this broker's
// log, which would refuse every write. Only metadata from an older copy has one. It leaves
// partitions with other replicas alone: their logs may hold the next epoch already.
func (ac *activeController) catchUpWithLogs() {
	if ac.host.LastEpoch == nil {
		return
	}
	var decisions []decision
	for p := range ac.cluster.partitionsOn[ac.host.Self.ID] {
		s := p.state
		// An election must follow, so that the epoch that is served is a new one.
		if !p.hasState() || p.topic.deleting || len(s.Replicas) != 1 || ac.cluster.liveBrokers.leads(s) {
			continue
		}
		if last := ac.host.LastEpoch(p.name(), p.topic.id); last > s.LeaderEpoch {
			s.LeaderEpoch = last
			decisions = append(decisions, decision{p, s})
		}
	}
	if len(decisions) == 0 {
		return
	}
	ac.cfg.Logger.Warn("the metadata is older than the logs, so later changes to topics, settings and users are missing; raising leader epochs to those of the logs",
		"partitions", len(decisions), "example", decisions[0].name().String())
	if err := ac.commitStates(decisions); err != nil {
		ac.cfg.Logger.Error("leader epochs could not be raised, and those partitions may refuse writes until the next start", "error", err)
	}
}
