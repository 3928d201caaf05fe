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
	// hurriedSlice is the most states that one slice of the backlog writes while a caller waits.
	hurriedSlice = 200
	// looksPerWrite bounds a slice in which little has to be written.
	looksPerWrite = 5
)

// decision is a state to store.
type decision struct {
	*partitionInfo
	next state
}

// reconsider puts a partition in the backlog.
func (r *reign) reconsider(p *partitionInfo) {
	if i := int(p.index); p.unreviewed || p.topic.seen <= i && i < p.topic.inherited {
		return
	}
	p.unreviewed = true
	p.topic.unreviewed++
	if r.cluster.roster.leads(p.state) {
		r.backlog = append(r.backlog, p)
	} else {
		r.leaderless = append(r.leaderless, p)
	}
}

func (r *reign) hasBacklog() bool {
	return len(r.leaderless)+len(r.unseen)+len(r.backlog)+len(r.due) > 0
}

// nextInBacklog returns nil at the end.
func (r *reign) nextInBacklog() *partitionInfo {
	if len(r.leaderless) == 0 && len(r.unseen) > 0 {
		t := r.unseen[0]
		if t.seen, t.unreviewed = t.seen+1, t.unreviewed-1; t.seen == t.inherited {
			r.unseen[0], r.unseen = nil, r.unseen[1:]
		}
		return t.partitions[t.seen-1]
	}
	queue := &r.leaderless
	if len(*queue) == 0 {
		queue = &r.backlog
	}
	if len(*queue) == 0 {
		r.leaderless, r.backlog = nil, nil
		return nil
	}
	p := (*queue)[0]
	*queue = (*queue)[1:]
	p.unreviewed = false
	p.topic.unreviewed--
	return p
}

// work does one slice of the backlog: about one commit's worth.
func (r *reign) work() {
	limit := coordinator.MaxChanges
	if len(r.waiters) > 0 {
		limit = hurriedSlice
	}
	var changing []*partitionInfo
	for looks := 0; len(changing) < limit && looks < limit*looksPerWrite; looks++ {
		p := r.nextInBacklog()
		if p == nil {
			break
		}
		if _, changed := r.decide(p); changed {
			changing = append(changing, p)
		} else {
			r.align(p)
		}
	}
	_ = r.review(changing) // what fails is stalled
	for t := range r.due {
		delete(r.due, t)
		// Otherwise the review of its last partition makes it due again.
		if t.behind = t.unreviewed > 0; !t.behind && r.cluster.topics[t.name] == t {
			r.advanceTopic(t)
			return
		}
	}
}

func (r *reign) advanceTopic(t *topic) {
	if t.deleting {
		r.advanceDeletion(t)
	} else if slices.ContainsFunc(t.partitions, func(p *partitionInfo) bool { return !p.listedRightly() }) {
		if err := r.put(metadata.AssignmentKey(t.name), metadata.Encode(t.assignment(nil))); err != nil {
			r.stalledTopics[t] = none{}
			r.retryLater("storing an assignment", t.name, err)
		}
	}
}

func (r *reign) factsOf(p *partitionInfo) facts {
	f := facts{roster: r.cluster.roster, preferred: p.wish == preferredWish, unclean: p.wish == uncleanWish,
		ends: p.ends, recruits: r.cluster.recruits(p), silent: r.silent}
	if config := p.topic.config; config != nil {
		f.minISR = int32(min(config.MinInsyncReplicas, math.MaxInt32))
		f.unclean = f.unclean || config.UncleanLeaderElection && p.state.Divergence == nil
	}
	for _, replica := range p.replicas {
		if replica.phase == deletionSuccessful {
			f.deleted = append(f.deleted, replica.broker)
		}
	}
	return f
}

func (r *reign) decide(p *partitionInfo) (next state, changed bool) {
	if p.topic.deleting || !p.phase.allows(partitionOnline) {
		return p.state, false
	}
	next = r.factsOf(p).decide(p.state)
	return next, !sameState(next, p.state)
}

// review stores new states for the partitions until none is due, and brings their
// replicas into line. What fails is tried again later.
func (r *reign) review(partitions []*partitionInfo) (err error) {
	for pending := partitions; len(pending) > 0 && err == nil; {
		var decisions []decision
		var changing []*partitionInfo
		for _, p := range pending {
			if next, changed := r.decide(p); changed {
				decisions, changing = append(decisions, decision{p, next}), append(changing, p)
			}
		}
		if pending, err = changing, r.store(decisions); err != nil {
			for _, p := range pending {
				r.stalled[p] = none{}
			}
			r.retryLater("storing partition states", pending[0].topic.name, err)
			r.reelect()
		}
	}
	for _, p := range partitions {
		r.align(p)
	}
	return err
}

// enact stores what a request has decided, and then what follows from it.
func (r *reign) enact(decisions []decision) error {
	partitions := make([]*partitionInfo, len(decisions))
	for i, d := range decisions {
		partitions[i] = d.partitionInfo
	}
	err := r.store(decisions)
	_ = r.review(partitions) // the request is stored, and what fails here is stalled
	return err
}

// store commits states, each in a new partition epoch, and announces them.
func (r *reign) store(decisions []decision) error {
	changes, before := make([]coordinator.Change, len(decisions)), make([]state, len(decisions))
	for i, d := range decisions {
		if !d.phase.allows(phaseOf(r.cluster.roster, d.next)) {
			return fmt.Errorf("%w: %s no longer exists", rillog.ErrUnknownTopicOrPartition, d.name())
		}
		s := withLossyEpoch(d.state, d.next, r.cluster.level)
		s.ControllerEpoch, s.PartitionEpoch, s.LeaderEpoch = r.term.Epoch(), d.state.PartitionEpoch+1, max(s.LeaderEpoch, 0)
		if s.ISR == nil {
			s.ISR = []int32{}
		}
		changes[i], before[i] = r.cluster.keys.write(metadata.StateKey(d.name()), metadata.Encode(s)), d.state
	}
	done, err := r.commitLeading(changes)
	for i, d := range decisions[:done] {
		r.count(d.partitionInfo, before[i])
		r.announce(d.partitionInfo)
	}
	return err
}

func phaseOf(r roster, s state) partitionPhase {
	if r.leads(s) {
		return partitionOnline
	}
	return partitionOffline
}

// reelect does in one small write what review does with a write for each
// partition, as far as the leader stays the same. It lets a broker restart on a
// full disk, and so serve reads and run the retention that makes room.
func (r *reign) reelect() {
	for id, b := range r.cluster.roster {
		life, leaderEpoch := partition.BrokerSession{ID: id, Epoch: b.epoch}, int32(0)
		var led []*partitionInfo
		for p := range r.cluster.held[id] {
			if ledAloneBefore(p.state, life) {
				led, leaderEpoch = append(led, p), max(leaderEpoch, p.state.LeaderEpoch+1)
			}
		}
		if len(led) > 0 && r.put(metadata.ReelectionKey(id), metadata.Encode(metadata.NewReelection(life, leaderEpoch))) == nil {
			for _, p := range led {
				r.announce(p)
			}
		}
	}
}

// align moves a partition and its replicas to the phases that its state calls
// for, and posts the orders that those moves need.
func (r *reign) align(p *partitionInfo) {
	t := p.topic
	if !p.phase.allows(partitionOffline) {
		return
	}
	was := p.phase
	if t.deleting {
		p.phase.walk(partitionOffline)
	} else if p.born() {
		p.phase.walk(phaseOf(r.cluster.roster, p.state))
	}
	if was == partitionNew {
		r.logDivergence(p) // once in each reign
	}
	if was == partitionOnline && p.phase == partitionOffline {
		r.announce(p) // also if no new state could be stored
	}
	for i := range p.replicas {
		replica := &p.replicas[i]
		o, wanted := r.outboxes[replica.broker], !t.deleting && slices.Contains(p.state.Replicas, replica.broker)
		if replica.phase.aim(wanted, o != nil && (!wanted || p.born() && t.config != nil)) {
			o.postPartition(p)
		}
	}
	if t.deleting || !p.listedRightly() {
		t.behind = true
	}
	if t.behind && t.unreviewed == 0 {
		t.behind, r.due[t] = false, none{}
	}
	r.alignSurvey(p)
}

// alignSurvey asks for the answers that a partition without a leader still needs.
func (r *reign) alignSurvey(p *partitionInfo) {
	var asked []int32
	if p.state.Leader == metadata.NoBroker && !p.topic.deleting && p.topic.config != nil {
		f := r.factsOf(p)
		if asked = f.toSurvey(p.state); f.surveyed(p.state) {
			// A log may yet open, or be mended or removed, so the question is put again.
			p.ends, asked, r.stalled[p] = nil, nil, none{}
			r.retryLater("finding a log that can lead", p.name().String(),
				fmt.Errorf("%w: one that is damaged or will not open may have records that the others lack; an unclean election gives those up", rillog.ErrEligibleLeadersNotAvailable))
		}
	}
	if len(asked) == 0 {
		p.wish = noWish
	}
	for _, id := range asked {
		if _, answered := p.ends[id]; !answered && r.outboxes[id] != nil {
			r.outboxes[id].postSurvey(p)
		}
	}
}
