package controller

import (
	"maps"
	"math"
	"slices"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// parcelSize is the number of partitions past which a parcel takes no further topic that can wait.
const parcelSize = 1000

func (r *reign) stampFor(b metadata.Broker, sequence int64) metadata.Stamp {
	return metadata.Stamp{ClusterID: r.cluster.identity.ID, ControllerID: r.host.Self.ID, ControllerEpoch: r.term.Epoch(), BrokerEpoch: b.Epoch,
		Sequence: sequence, Level: r.cluster.level}
}

func (r *reign) pack(o *outbox) *parcel {
	c := r.cluster
	sameCluster := o.level == c.level && slices.Equal(o.brokers, c.announced)
	if o.idle() && o.shared == c.shared() && sameCluster {
		return nil
	}
	p := &parcel{
		stamp: r.stampFor(o.broker, o.packed),
		delta: metadata.Delta{Full: o.packed == 0, ClusterID: c.identity.ID, Brokers: c.announced, Level: c.level,
			Topics: map[string]*metadata.Topic{}, Partitions: map[string]map[int32]partition.State{}},
	}
	size := 0
	for _, name := range o.urgent {
		size += r.packTopic(o, p, name)
	}
	if o.passedOver = size > 0 && !o.passedOver; !o.passedOver {
		size += r.packWaiting(o, p)
	}
	o.urgent = nil
	if o.shared != c.shared() {
		p.delta.Shared = c.shared()
	}
	if size == 0 && o.awaited <= o.packed && p.delta.Shared == nil && sameCluster {
		return nil
	}
	o.brokers, o.shared, o.level = c.announced, c.shared(), c.level
	if p.delta.Full {
		for name := range o.lacks {
			if t := c.topics[name]; t != nil && !t.deleting {
				p.delta.Pending = append(p.delta.Pending, name)
			}
		}
	}
	return p
}

// packWaiting holds a whole topic back while the backlog may still change it, so
// that a broker which has just joined is not first told of leaders that are gone.
func (r *reign) packWaiting(o *outbox, p *parcel) (size int) {
	for looks := len(o.order); looks > 0 && size < parcelSize; looks-- {
		name := o.order[0]
		o.order = o.order[1:]
		if l, t := o.lacks[name], r.cluster.topics[name]; l != nil && l.whole && t != nil && t.unreviewed > 0 {
			o.order = append(o.order, name)
		} else {
			size += r.packTopic(o, p, name)
		}
	}
	return size
}

// packTopic counts what it packed.
func (r *reign) packTopic(o *outbox, to *parcel, name string) int {
	l, t := o.lacks[name], r.cluster.topics[name]
	if l == nil {
		return 0
	}
	delete(o.lacks, name)
	size := 1 + len(l.partitions)
	switch {
	case t == nil:
		to.delta.Topics[name] = nil
		return 1
	case t.deleting:
		to.delta.Topics[name] = nil
	case l.whole:
		to.delta.Topics[name], size = r.cluster.describe(t), len(t.partitions)
	default:
		to.delta.Partitions[name] = make(map[int32]partition.State, len(l.partitions))
	}
	for _, i := range slices.Sorted(maps.Keys(l.partitions)) {
		if int(i) >= len(t.partitions) {
			break // it was of an earlier topic with this name
		}
		p := t.partitions[i]
		d := r.cluster.describePartition(p)
		if changed := to.delta.Partitions[name]; changed != nil {
			changed[i] = d
		}
		switch replica := p.replicaOn(o.broker.ID); {
		case replica == nil:
		case replica.phase == deletionStarted:
			stop := partition.Stop{TopicPartition: p.name(), TopicID: t.id, Delete: true, PartitionEpoch: d.PartitionEpoch}
			if t.deleting {
				stop.PartitionEpoch = math.MaxInt32
			}
			to.stops = append(to.stops, stop)
		case replica.phase == replicaOnline && t.config != nil:
			if _, answered := p.ends[o.broker.ID]; l.partitions[i] && !answered && d.Leader == metadata.NoBroker {
				to.surveyed = append(to.surveyed, len(to.roles))
			}
			to.roles = append(to.roles, partition.Role{TopicPartition: p.name(), TopicID: t.id, Config: t.config,
				Leader: d.Leader, LeaderEpoch: d.LeaderEpoch, PartitionEpoch: d.PartitionEpoch, MinISR: d.MinISR,
				Replicas: d.Replicas, ISR: d.ISR, ELR: d.ELR, Adding: d.Adding, Removing: d.Removing, LossyEpoch: p.state.LossyEpoch})
		}
	}
	return size
}
