package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

// The functions here and in moves.go take a partition's state and return the
// next. They keep one invariant: every member of the ISR and of the ELR holds the
// whole committed log. It rests on two things that leaders do. They commit only
// what all of the ISR holds, and nothing while the ISR is smaller than MinISR.
type state = metadata.PartitionState

// liveBrokers holds the live brokers whose data directory is the one on record.
type liveBrokers map[int32]liveBroker

type liveBroker struct {
	epoch  int64
	status metadata.BrokerStatus
}

// active reports whether the broker may be elected, and be in an ISR.
func (live liveBrokers) active(id int32) bool {
	b, alive := live[id]
	return alive && b.status != metadata.BrokerStopping && b.status != metadata.BrokerImpaired
}

// leads reports whether the leader is alive, in the session in which it was elected.
func (live liveBrokers) leads(s state) bool {
	b, alive := live[s.Leader]
	return alive && b.epoch == s.LeaderBrokerEpoch
}

// electionType is a kind of election that an operator or the rebalance timer asks for.
type electionType uint8

const (
	noElection electionType = iota
	preferredElection
	uncleanElection
)

// electionInput is all that a partition's next state depends on, besides its last.
type electionInput struct {
	liveBrokers
	// minISR is the setting, or 0 if it is not known.
	minISR int32
	// unclean allows a leader that may lack committed records.
	unclean bool
	// preferred asks that the first replica lead.
	preferred bool
	ends      map[int32]log.End
	// growthReplicas holds the replicas to grow to, and deleted the retired ones that are gone.
	growthReplicas, deleted []int32
	// unreachable holds the live brokers that the controller, or the partition's other replicas, cannot reach.
	unreachable []int32
}

// decide returns s itself, field for field, if nothing is due.
func (in electionInput) decide(s state) state {
	s = in.finishMove(in.withoutUnreachable(s).chooseLeader(s))
	s = grow(s, in.growthReplicas)
	s.Retired = without(s.Retired, in.deleted...)
	// The minimum comes last: a lower one would empty the ELR before it was consulted.
	s.MinISR = min(cmp.Or(in.minISR, s.MinISR), int32(len(s.Replicas)-len(s.Adding)))
	s.LeaderEpoch = max(s.LeaderEpoch, 0)
	return withISR(s, s.ISR)
}

// withoutUnreachable takes unreachable brokers for dead, if a leader must be found or is one
// of them, and the others can commit alone. An unreachable leader cannot change its ISR,
// but as long as it has no need to it is better than a partition that is offline.
func (in electionInput) withoutUnreachable(s state) electionInput {
	if len(in.unreachable) == 0 || in.leads(s) && in.active(s.Leader) && !slices.Contains(in.unreachable, s.Leader) {
		return in
	}
	reachable := without(keep(s.Replicas, in.active), in.unreachable...)
	if len(reachable) >= int(s.MinISR) && slices.ContainsFunc(reachable, func(id int32) bool { return eligible(s, id) }) {
		in.liveBrokers = maps.Clone(in.liveBrokers)
		for _, id := range in.unreachable {
			delete(in.liveBrokers, id)
		}
	}
	return in
}

func (in electionInput) chooseLeader(s state) state {
	inSync, leads := keep(s.ISR, in.active), in.leads(s)
	switch {
	case leads && in.active(s.Leader):
		if first := s.Replicas[0]; in.preferred && first != s.Leader && slices.Contains(without(inSync, in.unreachable...), first) && in.shortage(first) != full {
			return in.elect(s, first, inSync)
		}
		if successor, found := in.successorWithRoom(s, inSync); found {
			return in.elect(s, successor, inSync)
		}
		return withISR(s, inSync)
	case len(inSync) > 0:
		return in.elect(s, in.firstOf(s, inSync), inSync)
	case leads && (in.liveBrokers[s.Leader].status == metadata.BrokerStopping || len(s.Replicas)-len(s.Adding) == 1):
		// A stopping leader gives the others time to catch up. A lone one can tell clients what is wrong.
		return withISR(s, []int32{s.Leader})
	}
	if complete := keep(s.ELR, in.active); len(complete) > 0 {
		leader := in.firstOf(s, complete)
		return in.elect(s, leader, []int32{leader})
	}
	if leader, found := in.bestLog(s); found {
		s.ISR, s.ELR = nil, nil // they may hold records that the new leader lacks
		if in.unclean {
			s.Former = nil
		}
		return in.elect(s, leader, []int32{leader})
	}
	if s.Leader != metadata.NoBroker {
		s = clearLeader(s)
	}
	return withISR(s, nil)
}

// firstOf picks by free space, and then by the order of the replicas. A leader that
// has restarted comes last, since it has yet to check its log.
func (live liveBrokers) firstOf(s state, candidates []int32) int32 {
	others := keep(s.Replicas, func(id int32) bool { return id != s.Leader && slices.Contains(candidates, id) })
	if len(others) == 0 {
		return candidates[0]
	}
	return live.roomiest(others)
}

func (in electionInput) elect(s state, leader int32, isr []int32) state {
	s.Leader, s.LeaderBrokerEpoch, s.Divergence, s.RecoveredEpoch = leader, in.liveBrokers[leader].epoch, nil, nil
	s.LeaderEpoch++
	return withISR(s, isr)
}

func clearLeader(s state) state {
	s.Leader, s.LeaderBrokerEpoch = metadata.NoBroker, 0
	s.LeaderEpoch++
	return s
}

// withISR keeps those that leave eligible for as long as nothing can be committed without them.
func withISR(s state, isr []int32) state {
	if len(isr) >= int(s.MinISR) {
		s.ELR, s.Former = nil, nil
	} else {
		s.ELR, s.Former = without(union(s.ELR, without(s.ISR, isr...)), isr...), without(s.Former, isr...)
	}
	s.ISR = isr
	return s
}

func eligible(s state, broker int32) bool {
	return slices.Contains(s.ISR, broker) || slices.Contains(s.ELR, broker)
}

// revokeEligibility takes a replica out of the ISR and the ELR. The new leader
// epoch voids the progress that the leader remembers of it.
func revokeEligibility(s state, broker int32) state {
	if eligible(s, broker) {
		s.Former = union(s.Former, []int32{broker})
	}
	s.ISR, s.ELR = without(s.ISR, broker), without(s.ELR, broker)
	if s = withISR(s, s.ISR); s.Leader == broker {
		return clearLeader(s)
	}
	s.LeaderEpoch++
	return s
}

// propose checks a leader's proposal.
func (live liveBrokers) propose(s state, from partition.BrokerSession, p partition.Proposal) (state, error) {
	switch {
	case p.LeaderEpoch != s.LeaderEpoch:
		return s, rillog.ErrFencedLeaderEpoch
	case from != partition.BrokerSession{ID: s.Leader, Epoch: s.LeaderBrokerEpoch}:
		return s, rillog.ErrNotLeader
	case p.Resignation != nil:
		return resign(s, *p.Resignation)
	case p.PartitionEpoch != s.PartitionEpoch:
		return s, rillog.ErrInvalidUpdateVersion
	}
	var isr []int32
	for _, m := range p.ISR {
		switch {
		case !slices.Contains(s.Replicas, m.ID) || slices.Contains(isr, m.ID):
			return s, fmt.Errorf("%w: broker %d is named twice, or is not a replica", rillog.ErrInvalidRequest, m.ID)
		case !slices.Contains(s.ISR, m.ID) && (!live.active(m.ID) || live[m.ID].epoch != m.Epoch):
			return s, rillog.ErrIneligibleReplica
		}
		isr = append(isr, m.ID)
	}
	if !slices.Contains(isr, s.Leader) {
		return s, fmt.Errorf("%w: the leader is not in its own ISR", rillog.ErrInvalidRequest)
	}
	return withISR(s, isr), nil
}

// ledAloneBefore reports whether an earlier session of the broker led, with no other replica in sync.
func ledAloneBefore(s state, b partition.BrokerSession) bool {
	return s.Leader == b.ID && s.LeaderBrokerEpoch < b.Epoch && len(s.ISR) == 1
}

func reelected(s state, v metadata.Reelection) state {
	if s.LeaderEpoch < v.LeaderEpoch && ledAloneBefore(s, partition.BrokerSession{ID: v.Broker, Epoch: v.BrokerEpoch}) {
		s.LeaderEpoch, s.LeaderBrokerEpoch = v.LeaderEpoch, v.BrokerEpoch
	}
	return s
}

func sameState(a, b state) bool {
	return a.Leader == b.Leader && a.LeaderEpoch == b.LeaderEpoch && a.MinISR == b.MinISR && a.Grows == b.Grows &&
		slices.Equal(a.ISR, b.ISR) && slices.Equal(a.ELR, b.ELR) && slices.Equal(a.Former, b.Former) && slices.Equal(a.Replicas, b.Replicas) &&
		slices.Equal(a.Adding, b.Adding) && slices.Equal(a.Target, b.Target) && slices.Equal(a.Retired, b.Retired)
}
