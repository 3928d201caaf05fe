package partition

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition/topicconfig"
)

// SetRole applies a new role or new settings. Calls must not overlap.
func (p *Replica) SetRole(ctx context.Context, role Role) error {
	old := p.Role()
	switch {
	case role.TopicID != p.topicID:
		return fmt.Errorf("%w: %v belongs to topic id %v, not %v", rillog.ErrInconsistentTopicID, p.name, p.topicID, role.TopicID)
	case role.LeaderEpoch < old.LeaderEpoch:
		return fmt.Errorf("%w: %v is at epoch %d, not %d", rillog.ErrFencedLeaderEpoch, p.name, old.LeaderEpoch, role.LeaderEpoch)
	case old.Leader == p.host.brokerID && role.Leader != p.host.brokerID:
		p.fence() // the append that is waited for below may be stuck on the disk
	case role.Leader != p.host.brokerID && role.Leader != NoLeader &&
		role.Leader == old.Leader && role.LeaderEpoch == old.LeaderEpoch && *role.Config == *old.Config:
		// Nothing changes that a follower's writes go by, so a long cut need not be waited
		// for. Not applyRole: that stores the watermark, which the cut may just have lowered.
		p.mu.Lock()
		p.role = role
		p.mu.Unlock()
		p.advanceAndNotify()
		return nil
	}
	// Under the append lock, each sees the log and the role agree on durability and epoch.
	if err := p.appending.Lock(ctx); err != nil {
		return err
	}
	defer p.appending.Unlock()
	if err := p.leaveAlone(ctx, old, role); err != nil {
		return err
	}
	if p.logConfigStale || logConfig(role) != logConfig(old) {
		if err := p.configureLog(ctx, role); err != nil {
			return err
		}
	}
	if role.Config.Table != old.Config.Table {
		p.log.IndexKeys(role.Config.Table != topicconfig.NoTable)
		p.log.StartIndexing()
	}
	p.mu.Lock()
	p.applyRole(role)
	p.mu.Unlock()
	p.advanceAndNotify()
	return nil
}

// applyRole needs mu, and the append lock.
func (p *Replica) applyRole(role Role) {
	offsets, old := p.advanceHighWatermark(), p.role // what the old role committed stays committed
	resignation := p.resignation()
	p.role, p.fenced = role, false
	if role.LeaderEpoch != old.LeaderEpoch {
		p.leaderWatermark = 0 // it was true of a log that this one may yet be cut back from
	}
	if role.LeaderEpoch != old.LeaderEpoch || !p.leads() || len(role.Replicas) <= 1 {
		p.detachFollowers()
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
		p.tracker.commit(role, time.Now())
	case p.leads():
		if p.tracker = newISRTracker(role, p.epochStart, time.Now()); resignationHolds(resignation, old, role) {
			p.tracker.resign(resignation)
		}
	}
	p.fenced = p.resignation() != nil
	p.log.SetWatermark(p.advanceHighWatermark().HighWatermark)
	if p.leads() {
		p.scheduleReview(true)
	}
}

func (p *Replica) leads() bool { return p.role.Leader == p.host.brokerID }

// fence stops the partition from leading until its next role.
func (p *Replica) fence() {
	p.mu.Lock()
	p.fenced = true
	p.stepDowns++
	p.detachFollowers()
	p.mu.Unlock()
	p.advanceAndNotify()
}

// configureLog needs the append lock. After an error the log may yet take the settings.
func (p *Replica) configureLog(ctx context.Context, role Role) error {
	_, err := p.host.store.Log(ctx, p.name.String(), logConfig(role))
	p.logConfigStale = err != nil
	return err
}

// Role returns the last role that was applied.
func (p *Replica) Role() Role {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.role
}
