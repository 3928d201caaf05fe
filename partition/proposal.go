package partition

import (
	"fmt"

	"github.com/rillog/rillog"
)

// Divergence says that a leader lacks records which a follower knows to be
// committed, though no election gave them up.
type Divergence struct {
	Leader   int32 `json:"leader"`
	Follower int32 `json:"follower"`
	// The leader lacks the follower's records from Offset up to HighWatermark, and perhaps more.
	Offset        int64 `json:"offset"`
	HighWatermark int64 `json:"high_watermark"`
}

// OfflineReason explains a partition whose state holds the divergence.
func (d Divergence) OfflineReason() string {
	return fmt.Sprintf("the logs of brokers %d and %d have diverged: %[1]d lacks offsets %[3]d to %d, which are committed on %[2]d, "+
		"and has committed other records in their place; choose the log to keep with 'rillog elect --election-type unclean --leader ID'",
		d.Leader, d.Follower, d.Offset, d.HighWatermark-1)
}

// Resignation is a leader's request to be deposed for a Divergence. It needs feature level 2.
type Resignation struct {
	Divergence Divergence `json:"Divergence"`
	// Committed says that the leader's log may have committed records that the follower's lacks.
	Committed bool `json:"Committed"`
	// Agreeing lists the followers whose logs are a prefix of the leader's, and so lack the same records.
	Agreeing []int32 `json:"Agreeing"`
	// LastEpoch is the leader epoch of the follower's last record.
	LastEpoch int32 `json:"LastEpoch"`
}

// BrokerSession is one session of one broker.
type BrokerSession struct {
	ID    int32 `json:"ID"`
	Epoch int64 `json:"Epoch"`
}

// Ref names a partition of one incarnation of a topic.
type Ref struct {
	rillog.TopicPartition
	TopicID rillog.TopicID `json:"TopicID"`
}

// Proposal asks for a new ISR, if the partition is still in these epochs.
type Proposal struct {
	Ref
	LeaderEpoch    int32 `json:"LeaderEpoch"`
	PartitionEpoch int32 `json:"PartitionEpoch"`
	// ISR gives each member with the broker epoch in which it last fetched, or epoch -1
	// for one that is in the committed ISR already.
	ISR []BrokerSession `json:"ISR"`
	// Resignation takes the place of ISR, and holds in any partition epoch.
	Resignation *Resignation `json:"Resignation,omitempty"`
}

// ProposalResult answers a Proposal, with the partition as it is committed now.
type ProposalResult struct {
	// Code is Kafka's error code. Any but 0 is a definite refusal of this copy
	// of the proposal, though an earlier copy may be what moved the epochs on.
	Code      int16 `json:"Code"`
	Partition State `json:"Partition"`
}

// scheduleReview asks the broker for a call of ReviewISR. It needs mu.
func (p *Replica) scheduleReview(urgent bool) {
	if urgent || !p.reviewScheduled {
		p.reviewScheduled = true
		p.host.hooks.ScheduleReview(p.name, urgent)
	}
}

// ReviewISR returns a change of ISR to ask for, if any, and whether to review again soon.
func (p *Replica) ReviewISR(r ISRReview) (proposal *Proposal, again bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reviewScheduled = false
	if resignation := p.resignation(); resignation != nil && p.leads() && p.closeErr == nil {
		proposal = p.proposal(nil)
		proposal.Resignation = resignation
		return proposal, true
	}
	if p.tracker == nil || p.checkLeader(AnyEpoch) != nil {
		return nil, false
	}
	o := p.offsets()
	members, again := p.tracker.review(r, o.HighWatermark, o.End)
	if p.reviewScheduled = again; p.advanceHighWatermark().HighWatermark > o.HighWatermark {
		p.notify()
	}
	if members == nil {
		return nil, again
	}
	return p.proposal(members), again
}

// proposal needs mu.
func (p *Replica) proposal(members []BrokerSession) *Proposal {
	return &Proposal{
		Ref:         Ref{TopicPartition: p.name, TopicID: p.topicID},
		LeaderEpoch: p.role.LeaderEpoch, PartitionEpoch: p.role.PartitionEpoch, ISR: members,
	}
}

// HandleResult takes the controller's result on a proposal.
func (p *Replica) HandleResult(asked Proposal, v ProposalResult, r ISRReview) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tracker != nil && asked.TopicID == p.topicID && asked.LeaderEpoch == p.ledEpoch {
		p.tracker.handleResult(asked, v, r)
		p.advanceHighWatermark()
		p.notify()
	}
}
