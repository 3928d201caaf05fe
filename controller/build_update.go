package controller

import (
	"maps"
	"math"
	"slices"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// updateSize is the number of partitions past which an update takes no further topic that can wait.
const updateSize = 1000

func (ac *activeController) stampFor(b metadata.Broker, sequence int64) Stamp {
	return Stamp{ClusterID: ac.cluster.identity.ID, ControllerID: ac.host.Self.ID, ControllerEpoch: ac.term.Epoch(), BrokerEpoch: b.Epoch,
		Sequence: sequence, Level: ac.cluster.level}
}

// buildUpdate returns nil if there is nothing to send yet.
func (ac *activeController) buildUpdate(q *sendQueue) *brokerUpdate {
	c := ac.cluster
	sameCluster := q.level == c.level && slices.Equal(q.brokers, c.announced)
	if q.idle() && q.shared == c.shared() && sameCluster {
		return nil
	}
	u := &brokerUpdate{
		stamp: ac.stampFor(q.broker, q.built),
		delta: metadata.Delta{Full: q.built == 0, ClusterID: c.identity.ID, Brokers: c.announced, Level: c.level,
			Topics: map[string]*metadata.Topic{}, Partitions: map[string]map[int32]partition.State{}},
	}
	size := 0
	for _, name := range q.urgent {
		size += ac.addTopic(q, u, name)
	}
	if q.urgentOnly = size > 0 && !q.urgentOnly; !q.urgentOnly {
		size += ac.addWaitingTopics(q, u)
	}
	q.urgent = nil
	if q.shared != c.shared() {
		u.delta.Shared = c.shared()
	}
	if size == 0 && q.awaited <= q.built && u.delta.Shared == nil && sameCluster {
		return nil
	}
	q.brokers, q.shared, q.level = c.announced, c.shared(), c.level
	if u.delta.Full {
		for name := range q.pending {
			if t := c.topics[name]; t != nil && !t.deleting {
				u.delta.Pending = append(u.delta.Pending, name)
			}
		}
	}
	return u
}

// addWaitingTopics holds a whole topic back while the backlog may still change it, so
// that a broker which has just joined is not first told of leaders that are gone.
func (ac *activeController) addWaitingTopics(q *sendQueue, u *brokerUpdate) (size int) {
	for looks := len(q.order); looks > 0 && size < updateSize; looks-- {
		name := q.order[0]
		q.order = q.order[1:]
		if pending, t := q.pending[name], ac.cluster.topics[name]; pending != nil && pending.whole && t != nil && t.unreviewed > 0 {
			q.order = append(q.order, name)
		} else {
			size += ac.addTopic(q, u, name)
		}
	}
	return size
}

// addTopic adds what the broker lacks of a topic, and returns about how many partitions that is.
func (ac *activeController) addTopic(q *sendQueue, to *brokerUpdate, name string) int {
	pending, t := q.pending[name], ac.cluster.topics[name]
	if pending == nil {
		return 0
	}
	delete(q.pending, name)
	size := 1 + len(pending.partitions)
	switch {
	case t == nil:
		to.delta.Topics[name] = nil
		return 1
	case t.deleting:
		to.delta.Topics[name] = nil
	case pending.whole:
		to.delta.Topics[name], size = ac.cluster.describe(t), len(t.partitions)
	default:
		to.delta.Partitions[name] = make(map[int32]partition.State, len(pending.partitions))
	}
	for _, i := range slices.Sorted(maps.Keys(pending.partitions)) {
		if int(i) >= len(t.partitions) {
			break // it was of an earlier topic with this name
		}
		p := t.partitions[i]
		d := ac.cluster.describePartition(p)
		if changed := to.delta.Partitions[name]; changed != nil {
			changed[i] = d
		}
		switch replica := p.replicaOn(q.broker.ID); {
		case replica == nil:
		case replica.phase == deletionStarted:
			stop := partition.Stop{TopicPartition: p.name(), TopicID: t.id, Delete: true, PartitionEpoch: d.PartitionEpoch}
			if t.deleting {
				stop.PartitionEpoch = math.MaxInt32
			}
			to.stops = append(to.stops, stop)
		case replica.phase == replicaOnline && t.config != nil:
			if _, answered := p.ends[q.broker.ID]; pending.partitions[i] && !answered && d.Leader == metadata.NoBroker {
				to.queried = append(to.queried, len(to.roles))
			}
			to.roles = append(to.roles, partition.Role{TopicPartition: p.name(), TopicID: t.id, Config: t.configForBrokers(),
				Leader: d.Leader, LeaderEpoch: d.LeaderEpoch, PartitionEpoch: d.PartitionEpoch, MinISR: d.MinISR,
				Replicas: d.Replicas, ISR: d.ISR, ELR: d.ELR, Adding: d.Adding, Removing: d.Removing, LossyEpoch: p.state.LossyEpoch})
		}
	}
	return size
}
