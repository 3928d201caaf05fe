package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
)

// SetRole applies a new role or new settings. Calls must not overlap.
func (p *Replica) SetRole(ctx context.Context, role Role) error {
	old := p.Role()
	switch {
	case role.TopicID != p.topicID:
		return fmt.Errorf("%w: %v belongs to topic id %v, not %v", rillog.ErrInconsistentTopicID, p.name, p.topicID, role.TopicID)
	case role.LeaderEpoch < old.LeaderEpoch:
		return fmt.Errorf("%w: %v is at epoch %d, not %d", rillog.ErrFencedLeaderEpoch, p.name, old.LeaderEpoch, role.LeaderEpoch)
	case old.Leader == p.brokerID && role.Leader != p.brokerID:
		p.fence() // the append that is waited for below may be stuck on the disk
	case role.Leader != p.brokerID && role.Leader != NoLeader &&
		role.Leader == old.Leader && role.LeaderEpoch == old.LeaderEpoch && *role.Config == *old.Config:
		// Nothing changes that a follower's writes go by, so a long cut need not be waited
		// for. Not adopt: that stores the watermark, which the cut may just have lowered.
		p.mu.Lock()
		p.role = role
		p.mu.Unlock()
		p.wake()
		return nil
	}
	// With appends held off, each sees the log and the role agree on durability and epoch.
	if err := p.lockAppends(ctx); err != nil {
		return err
	}
	defer p.unlockAppends()
	if p.unsettled || logConfig(role) != logConfig(old) {
		if err := p.configureLog(ctx, role); err != nil {
			return err
		}
	}
	p.mu.Lock()
	p.adopt(role)
	p.mu.Unlock()
	p.wake()
	return nil
}

// adopt needs mu, and appends held off.
func (p *Replica) adopt(role Role) {
	offsets, old := p.offsets(), p.role // what the old role committed stays committed
	resignation := p.resignation()
	p.role, p.fenced = role, false
	if role.LeaderEpoch != old.LeaderEpoch {
		p.leaderWatermark = 0 // it was true of a log that this one may yet be cut back from
	}
	if role.LeaderEpoch != old.LeaderEpoch || !p.leads() || len(role.Replicas) <= 1 {
		p.dropFeeds()
	}
	if p.ledEpoch != role.LeaderEpoch || len(role.Replicas) <= 1 {
		p.tracker = nil // within an epoch it outlasts a pause, since its proposal may
	}
	if p.leads() && p.ledEpoch != role.LeaderEpoch {
		// Nobody can have seen a higher watermark than that of a leader who stays on.
		if p.epochStart = offsets.End; p.ledEpoch < 0 || role.LeaderEpoch != p.ledEpoch+1 {
			p.trustedFrom = offsets.End
		}
		p.ledEpoch = role.LeaderEpoch
	}
	if len(role.Replicas) <= 1 {
		return
	}
	switch {
	case p.tracker != nil:
		p.tracker.Commit(role, time.Now())
	case p.leads():
		if p.tracker = newISRTracker(role, p.epochStart, time.Now()); outlasts(resignation, old, role) {
			p.tracker.Resign(resignation)
		}
	}
	p.fenced = p.resignation() != nil
	p.log.SetWatermark(p.offsets().HighWatermark)
	if p.leads() {
		p.attend(true)
	}
}

func (p *Replica) leads() bool { return p.role.Leader == p.brokerID }

// fence stops the partition from leading until its next role.
func (p *Replica) fence() {
	p.mu.Lock()
	p.fenced = true
	p.dropFeeds()
	p.mu.Unlock()
	p.wake()
}

// configureLog needs appends held off. After an error the log may yet take the settings.
func (p *Replica) configureLog(ctx context.Context, role Role) error {
	_, err := p.store.Log(ctx, p.name.String(), logConfig(role))
	p.unsettled = err != nil
	return err
}

// Role returns the last role that was applied.
func (p *Replica) Role() Role {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.role
}

// Retire fails every later call and releases those who wait.
func (p *Replica) Retire(r Retirement) {
	p.mu.Lock()
	p.retired = r.Reason
	p.dropFeeds()
	p.mu.Unlock()
	p.wake()
}

// Drain is Retire, and also waits for an append that is under way.
func (p *Replica) Drain(ctx context.Context, r Retirement) error {
	p.Retire(r)
	if err := p.lockAppends(ctx); err != nil {
		return err
	}
	p.unlockAppends()
	return nil
}

func (p *Replica) Start() int64 { return p.Offsets().Start }

// Supervise is called once, before the first role that has a leader.
func (p *Replica) Supervise(s Supervisor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.supervisor = s
}

// Log is the partition's log.
func (p *Replica) Log() *log.Log { return p.log }

// Flaw is the damage that was found at opening, or nil.
func (p *Replica) Flaw() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unwritable
}

// Lag is how far the log ends below the leader's high watermark, as last heard.
func (p *Replica) Lag() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(0, p.leaderWatermark-p.log.Offsets().End)
}

// LogEnd answers a survey.
func (p *Replica) LogEnd() log.End {
	end := p.log.End()
	end.Damaged = p.Flaw() != nil || p.log.Condemned()
	return end
}

// inspect looks at the error of a read. If that is damage and another replica
// has the records, this one stops leading, and its caller is sent elsewhere.
func (p *Replica) inspect(err error) error {
	if !errors.Is(err, rillog.ErrCorrupt) {
		return err
	}
	p.mu.Lock()
	role, supervisor := p.role, p.supervisor
	if p.retired != nil {
		supervisor = nil
	}
	p.mu.Unlock()
	if supervisor == nil || len(role.Replicas) <= 1 {
		return err
	}
	defer supervisor.Damaged(Ref{TopicPartition: p.name, TopicID: p.topicID}, err)
	if OnlyCopy(role, p.brokerID) {
		return err
	}
	p.fence()
	return fmt.Errorf("%v: %w: its copy is damaged", p.name, rillog.ErrNotLeader)
}

// ReplicaEnds gives the end offset of each assigned replica, by broker id. A
// leader knows what each follower last told it, and a follower only its own.
// What is not known is -1.
func (p *Replica) ReplicaEnds() map[int32]int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	ends := map[int32]int64{}
	for _, id := range p.role.Replicas {
		if ends[id] = -1; p.tracker != nil && p.leads() {
			ends[id] = p.tracker.End(id)
		}
	}
	ends[p.brokerID] = p.log.Offsets().End
	return ends
}
