package controller

import (
	"fmt"
	"math"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/partition"
)

const (
	// sliceWhileAwaited is the most states that one slice of the backlog writes while a caller waits.
	sliceWhileAwaited = 200
	// looksPerWrite bounds a slice in which little has to be written.
	looksPerWrite = 5
)

// decision is a state to store.
type decision struct {
	*partitionInfo
	next state
}

// addToBacklog puts a partition in the backlog.
func (ac *activeController) addToBacklog(p *partitionInfo) {
	if i := int(p.index); p.unreviewed || p.topic.seen <= i && i < p.topic.inherited {
		return
	}
	p.unreviewed = true
	p.topic.unreviewed++
	if ac.cluster.liveBrokers.leads(p.state) {
		ac.backlog = append(ac.backlog, p)
	} else {
		ac.leaderless = append(ac.leaderless, p)
	}
}

func (ac *activeController) hasBacklog() bool {
	return len(ac.leaderless)+len(ac.unseen)+len(ac.backlog)+len(ac.dueTopics) > 0
}

// nextInBacklog returns nil at the end.
func (ac *activeController) nextInBacklog() *partitionInfo {
	if len(ac.leaderless) == 0 && len(ac.unseen) > 0 {
		t := ac.unseen[0]
		if t.seen, t.unreviewed = t.seen+1, t.unreviewed-1; t.seen == t.inherited {
			ac.unseen[0], ac.unseen = nil, ac.unseen[1:]
		}
		return t.partitions[t.seen-1]
	}
	queue := &ac.leaderless
	if len(*queue) == 0 {
		queue = &ac.backlog
	}
	if len(*queue) == 0 {
		ac.leaderless, ac.backlog = nil, nil
		return nil
	}
	p := (*queue)[0]
	*queue = (*queue)[1:]
	p.unreviewed = false
	p.topic.unreviewed--
	return p
}

// reviewBacklogSlice does one slice of the backlog: about one commit's worth.
func (ac *activeController) reviewBacklogSlice() {
	limit := coordinator.MaxChanges
	if len(ac.waiters) > 0 {
		limit = sliceWhileAwaited
	}
	var changing []*partitionInfo
	for looks := 0; len(changing) < limit && looks < limit*looksPerWrite; looks++ {
		p := ac.nextInBacklog()
		if p == nil {
			break
		}
		if _, changed := ac.decide(p); changed {
			changing = append(changing, p)
		} else {
			ac.alignPhases(p)
		}
	}
	_ = ac.review(changing) // what fails is stalled
	for t := range ac.dueTopics {
		delete(ac.dueTopics, t)
		// Otherwise the review of its last partition makes it due again.
		if t.behind = t.unreviewed > 0; !t.behind && ac.cluster.topics[t.name] == t {
			ac.advanceTopic(t)
			return
		}
	}
}

func (ac *activeController) advanceTopic(t *topic) {
	if t.deleting {
		ac.advanceDeletion(t)
	} else if slices.ContainsFunc(t.partitions, func(p *partitionInfo) bool { return !p.assignmentMatches() }) {
		if err := ac.put(metadata.AssignmentKey(t.name), metadata.Encode(t.assignment(nil))); err != nil {
			ac.stalledTopics[t] = none{}
			ac.retryLater("storing an assignment", t.name, err)
		}
	}
}

func (ac *activeController) electionInputOf(p *partitionInfo) electionInput {
	in := electionInput{liveBrokers: ac.cluster.liveBrokers, preferred: p.election == preferredElection, unclean: p.election == uncleanElection,
		ends: p.ends, growthReplicas: ac.cluster.growthReplicas(p), unreachable: ac.unreachable}
	if cutOff := ac.witnesses.cutOff(in.liveBrokers, p.state); len(cutOff) > 0 {
		in.unreachable = union(in.unreachable, cutOff)
	}
	if config := p.topic.config; config != nil {
		in.minISR = int32(min(config.MinInsyncReplicas, math.MaxInt32))
		in.unclean = in.unclean || config.UncleanLeaderElection && p.state.Divergence == nil && p.state.RecoveredEpoch == nil
	}
	for _, replica := range p.replicas {
		if replica.phase == deletionSuccessful {
			in.deleted = append(in.deleted, replica.broker)
		}
	}
	return in
}

func (ac *activeController) decide(p *partitionInfo) (next state, changed bool) {
	if p.topic.deleting || !p.phase.allows(partitionOnline) {
		return p.state, false
	}
	next = ac.electionInputOf(p).decide(p.state)
	return next, !sameState(next, p.state)
}

// review stores new states for the partitions until none is due, and brings their
// replicas into line. What fails is tried again later.
func (ac *activeController) review(partitions []*partitionInfo) (err error) {
	for pending := partitions; len(pending) > 0 && err == nil; {
		var decisions []decision
		var changing []*partitionInfo
		for _, p := range pending {
			if next, changed := ac.decide(p); changed {
				decisions, changing = append(decisions, decision{p, next}), append(changing, p)
			}
		}
		if pending, err = changing, ac.commitStates(decisions); err != nil {
			for _, p := range pending {
				ac.stalled[p] = none{}
			}
			ac.retryLater("storing partition states", pending[0].topic.name, err)
			ac.reelect()
		}
	}
	for _, p := range partitions {
		ac.alignPhases(p)
	}
	return err
}

// commitAndReview stores what a request has decided, and then what follows from it.
func (ac *activeController) commitAndReview(decisions []decision) error {
	partitions := make([]*partitionInfo, len(decisions))
	for i, d := range decisions {
		partitions[i] = d.partitionInfo
	}
	err := ac.commitStates(decisions)
	_ = ac.review(partitions) // the request is stored, and what fails here is stalled
	return err
}

// commitStates commits states to the coordinator, each in a new partition epoch, and queues them for every broker.
func (ac *activeController) commitStates(decisions []decision) error {
	changes, before := make([]coordinator.Change, len(decisions)), make([]state, len(decisions))
	for i, d := range decisions {
		if !d.phase.allows(phaseOf(ac.cluster.liveBrokers, d.next)) {
			return fmt.Errorf("%w: %s no longer exists", rillog.ErrUnknownTopicOrPartition, d.name())
		}
		s := withLossyEpoch(d.state, d.next, ac.cluster.level)
		s.ControllerEpoch, s.PartitionEpoch, s.LeaderEpoch = ac.term.Epoch(), d.state.PartitionEpoch+1, max(s.LeaderEpoch, 0)
		if s.ISR == nil {
			s.ISR = []int32{}
		}
		changes[i], before[i] = ac.cluster.keys.write(metadata.StateKey(d.name()), metadata.Encode(s)), d.state
	}
	done, err := ac.commitPrefix(changes)
	for i, d := range decisions[:done] {
		ac.count(d.partitionInfo, before[i])
		ac.announce(d.partitionInfo)
	}
	return err
}

func phaseOf(live liveBrokers, s state) partitionPhase {
	if live.leads(s) {
		return partitionOnline
	}
	return partitionOffline
}

// reelect does in one small write what review does with a write for each
// partition, as far as the leader stays the same. It lets a broker restart on a
// full disk, and so serve reads and run the retention that makes room.
func (ac *activeController) reelect() {
	for id, b := range ac.cluster.liveBrokers {
		session, leaderEpoch := partition.BrokerSession{ID: id, Epoch: b.epoch}, int32(0)
		var led []*partitionInfo
		for p := range ac.cluster.partitionsOn[id] {
			if ledAloneBefore(p.state, session) {
				led, leaderEpoch = append(led, p), max(leaderEpoch, p.state.LeaderEpoch+1)
			}
		}
		if len(led) > 0 && ac.put(metadata.ReelectionKey(id), metadata.Encode(metadata.NewReelection(session, leaderEpoch))) == nil {
			for _, p := range led {
				ac.announce(p)
			}
		}
	}
}

// alignPhases moves a partition and its replicas to the phases (see phases.go) that its state
// calls for, and queues the commands that those moves need.
func (ac *activeController) alignPhases(p *partitionInfo) {
	t := p.topic
	if !p.phase.allows(partitionOffline) {
		return
	}
	was := p.phase
	if t.deleting {
		p.phase.advance(partitionOffline)
	} else if p.hasState() {
		p.phase.advance(phaseOf(ac.cluster.liveBrokers, p.state))
	}
	if was == partitionNew {
		ac.logDivergence(p) // once in each term
	}
	if was == partitionOnline && p.phase == partitionOffline {
		ac.announce(p) // also if no new state could be stored
	}
	for i := range p.replicas {
		replica := &p.replicas[i]
		q, wanted := ac.sendQueues[replica.broker], !t.deleting && slices.Contains(p.state.Replicas, replica.broker)
		if replica.phase.moveToward(wanted, q != nil && (!wanted || p.hasState() && t.config != nil)) {
			q.postPartition(p)
		}
	}
	if t.deleting || !p.assignmentMatches() {
		t.behind = true
	}
	if t.behind && t.unreviewed == 0 {
		t.behind, ac.dueTopics[t] = false, none{}
	}
	ac.queryLogEnds(p)
}

// queryLogEnds asks for the answers that a partition without a leader still needs.
func (ac *activeController) queryLogEnds(p *partitionInfo) {
	var asked []int32
	if p.state.Leader == metadata.NoBroker && !p.topic.deleting && p.topic.config != nil {
		in := ac.electionInputOf(p)
		if asked = in.replicasToQuery(p.state); in.queried(p.state) {
			// A log may yet open, or be repaired or removed, so the question is put again.
			p.ends, asked, ac.stalled[p] = nil, nil, none{}
			ac.retryLater("finding a log that can lead", p.name().String(),
				fmt.Errorf("%w: one that is damaged or will not open may have records that the others lack; an unclean election gives those up", rillog.ErrEligibleLeadersNotAvailable))
		}
	}
	if len(asked) == 0 {
		p.election = noElection
	}
	for _, id := range asked {
		if _, answered := p.ends[id]; !answered && ac.sendQueues[id] != nil {
			ac.sendQueues[id].postLogEndQuery(p)
		}
	}
}
