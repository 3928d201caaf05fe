package controller

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/partition"
)

// setMembers makes a new roster, and leaves the old one as it was.
func (c *cluster) setMembers(members []metadata.Broker) {
	c.members, c.announced, c.roster = members, nil, roster{}
	for _, b := range members {
		known, ok := c.known[b.ID]
		recorded := ok && known.Directory == b.Directory
		if recorded && known.MaxLevel.OrFirst() < c.level {
			continue
		}
		if c.announced = append(c.announced, b); recorded {
			p := presence{epoch: b.Epoch}
			if known.BrokerEpoch == b.Epoch {
				p.standing = known.Standing
			}
			c.roster[b.ID] = p
		}
	}
}

func (c *cluster) member(id int32) (metadata.Broker, bool) {
	image := metadata.Image{Brokers: c.members}
	return image.Broker(id)
}

func (r *reign) onRoster(id int32) bool {
	_, ok := r.cluster.roster[id]
	return ok
}

// admit records the brokers that are new, or have a new rack, feature level or data directory.
// One with a new directory holds nothing, so it first leaves every ISR and ELR.
// Until it is recorded it counts as dead, and that waits until it has answered
// a greeting: a directory of another cluster is refused, and must change nothing.
func (r *reign) admit() error {
	c := r.cluster
	var changes []coordinator.Change
	var strangers []int32
	for _, b := range c.members {
		known, returning := c.known[b.ID]
		level, answered := r.levelOf(b)
		if !answered {
			level = known.MaxLevel.OrFirst()
		}
		switch recorded := returning && known.Directory == b.Directory; {
		case recorded && known.Rack == b.Rack && known.MaxLevel.OrFirst() == level, !recorded && !r.supportsLevel(b):
			continue
		case !recorded:
			if strangers = append(strangers, b.ID); returning {
				known.ReplacedIn = r.term.Epoch()
			}
		}
		changes = append(changes, c.keys.write(metadata.RegistrationKey(b.ID), metadata.Encode(metadata.NewRegistration(b, c.roster[b.ID].standing, known.ReplacedIn, level))))
	}
	err := r.disown(strangers, func(state, int32) bool { return true })
	if err == nil {
		err = r.commitInParts(changes)
	}
	if err != nil {
		r.retryLater("recording brokers", fmt.Sprint(strangers), err)
	}
	return err
}

// disownReplaced does what admit could not for topics that were unreadable at the
// time. It must come before any other write of their states, which would hide their age.
func (r *reign) disownReplaced() error {
	c := r.cluster
	replaced := keep(slices.Sorted(maps.Keys(c.known)), func(id int32) bool { return c.known[id].ReplacedIn > 0 })
	return r.disown(replaced, func(s state, id int32) bool { return s.ControllerEpoch < c.known[id].ReplacedIn })
}

// disown takes brokers out of the ISRs and ELRs in which they stand for a directory that is gone.
func (r *reign) disown(brokers []int32, outdated func(s state, broker int32) bool) error {
	next := map[*partitionInfo]state{}
	for _, id := range brokers {
		count := 0
		for p := range r.cluster.held[id] {
			if !p.born() || p.topic.deleting || !eligible(p.state, id) || !outdated(p.state, id) {
				continue
			}
			s, changed := next[p]
			if count++; !changed {
				s = p.state
			}
			next[p] = forfeit(s, id)
		}
		if count > 0 {
			r.host.Logger.Warn("broker has a new data directory, so its replicas are no longer in sync", "broker", id, "partitions", count)
		}
	}
	decisions := make([]decision, 0, len(next))
	for p, s := range next {
		decisions = append(decisions, decision{p, s})
	}
	return r.store(decisions)
}

// brokersChanged compares epochs, not ids: a broker that bounced has died and
// been born. Its cost is that of the partitions on the brokers that changed.
func (r *reign) brokersChanged() {
	r.keepInTouch()
	_ = r.admit() // it is tried again
	c, before := r.cluster, r.roster
	r.roster = c.roster
	for id, o := range r.outboxes {
		if b, alive := c.roster[id]; alive && b.epoch == o.broker.Epoch {
			continue
		}
		r.host.Logger.Info("broker left", "broker", id, "epoch", o.broker.Epoch)
		o.close()
		delete(r.outboxes, id)
		for p := range c.held[id] {
			p.replicaOn(id).phase.interrupt()
			delete(p.ends, id)
			r.reconsider(p)
		}
	}
	for id, b := range c.roster {
		if old, was := before[id]; was && old == b {
			continue
		}
		for p := range c.held[id] {
			r.reconsider(p)
		}
		for p := range c.growing {
			r.reconsider(p)
		}
	}
	r.weighSilence()
	r.openOutboxes()
	// Brokers should hear of a death together with the first new leaders.
	r.work()
}

// checkLife refuses a report from any life but the broker's present one.
func (r *reign) checkLife(from partition.BrokerSession) error {
	b, alive := r.cluster.member(from.ID)
	switch {
	case alive && b.Epoch == from.Epoch && r.onRoster(from.ID):
		return nil
	case alive && b.Epoch > from.Epoch || !alive && slices.ContainsFunc(r.cluster.members, func(b metadata.Broker) bool { return b.Epoch > from.Epoch }):
		return fmt.Errorf("%w: life %d of broker %d is over", rillog.ErrStaleBrokerEpoch, from.Epoch, from.ID)
	}
	return fmt.Errorf("%w: life %d of broker %d is over, or the controller has yet to see it", rillog.ErrBrokerNotAvailable, from.Epoch, from.ID)
}
