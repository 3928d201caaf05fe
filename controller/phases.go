package controller

import "slices"

// partitionPhase says whether a state may be stored for a partition, and whether it has a leader.
type partitionPhase uint8

const (
	partitionNonexistent partitionPhase = iota
	partitionNew
	partitionOnline
	partitionOffline
)

// partitionMoves lists for each phase those that may follow it.
var partitionMoves = [...][]partitionPhase{
	partitionNonexistent: {partitionNew},
	partitionNew:         {partitionOnline, partitionOffline},
	partitionOnline:      {partitionOnline, partitionOffline},
	partitionOffline:     {partitionOnline, partitionOffline, partitionNonexistent},
}

func (p partitionPhase) allows(next partitionPhase) bool {
	return slices.Contains(partitionMoves[p], next)
}

// advance takes, in order, each of the steps that is legal from where it then stands.
func (p *partitionPhase) advance(steps ...partitionPhase) {
	for _, next := range steps {
		if p.allows(next) {
			*p = next
		}
	}
}

// replicaPhase says what a replica's broker is sent: roles only while it is
// online, and the command to delete only while its deletion is started.
type replicaPhase uint8

const (
	replicaNonexistent replicaPhase = iota
	replicaNew
	replicaOnline
	replicaOffline
	deletionStarted
	deletionSuccessful
	deletionIneligible
)

// replicaMoves lists for each phase those that may follow it. A replica whose
// deletion has started must see it end before it can be given a role again.
var replicaMoves = [...][]replicaPhase{
	replicaNonexistent: {replicaNew},
	replicaNew:         {replicaOnline, replicaOffline},
	replicaOnline:      {replicaOffline},
	replicaOffline:     {replicaOnline, deletionStarted, deletionIneligible},
	deletionStarted:    {deletionSuccessful, deletionIneligible},
	deletionSuccessful: {replicaNonexistent},
	deletionIneligible: {replicaOnline, replicaOffline},
}

// advance takes, in order, each of the steps that is legal from where it then
// stands. It reports whether it ended anywhere new.
func (p *replicaPhase) advance(steps ...replicaPhase) bool {
	start := *p
	for _, next := range steps {
		if slices.Contains(replicaMoves[*p], next) {
			*p = next
		}
	}
	return *p != start
}

// moveToward moves a replica as far as it legally can towards where it should be. It
// reports whether the replica's broker now lacks a command.
func (p *replicaPhase) moveToward(wanted, reachable bool) bool {
	switch {
	case wanted && reachable:
		return p.advance(replicaNonexistent, replicaNew, replicaOnline)
	case reachable:
		return p.advance(replicaNew, replicaOffline, deletionStarted)
	case wanted:
		p.advance(replicaNonexistent, replicaNew, replicaOffline)
	default:
		p.advance(replicaNew, replicaOffline, deletionIneligible)
	}
	return false
}

// interrupt notes that the replica's last command failed, or was lost with its broker.
func (p *replicaPhase) interrupt() {
	switch *p {
	case deletionStarted:
		p.advance(deletionIneligible)
	case replicaOnline:
		p.advance(replicaOffline)
	default:
	}
}
