package controller

// catchUpWithLogs raises each leader epoch that is below the last one in this broker's
// log, which would refuse every write. Only metadata from an older copy has one. It leaves
// partitions with other replicas alone: their logs may hold the next epoch already.
func (r *reign) catchUpWithLogs() {
	if r.host.LastEpoch == nil {
		return
	}
	var decisions []decision
	for p := range r.cluster.held[r.host.Self.ID] {
		s := p.state
		// An election must follow, so that the epoch that is served is a new one.
		if !p.born() || p.topic.deleting || len(s.Replicas) != 1 || r.cluster.roster.leads(s) {
			continue
		}
		if last := r.host.LastEpoch(p.name(), p.topic.id); last > s.LeaderEpoch {
			s.LeaderEpoch = last
			decisions = append(decisions, decision{p, s})
		}
	}
	if len(decisions) == 0 {
		return
	}
	r.host.Logger.Warn("the metadata is older than the logs, so later changes to topics, settings and users are missing; raising leader epochs to those of the logs",
		"partitions", len(decisions), "example", decisions[0].name().String())
	if err := r.store(decisions); err != nil {
		r.host.Logger.Error("leader epochs could not be raised, and those partitions may refuse writes until the next start", "error", err)
	}
}
