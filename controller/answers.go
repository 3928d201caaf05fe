package controller

import (
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
)

// answered takes a broker's answers to a parcel.
func (r *reign) answered(o *outbox, sent *parcel) {
	o.delivered++
	broker := o.broker.ID
	for i, role := range sent.roles {
		// The partition keeps its leader, which can then tell clients the cause.
		if err := sent.roleErrs[i]; lasting(err) {
			r.host.Logger.Error("a replica is offline", "partition", role.String(), "broker", broker, "error", err)
		} else if err != nil {
			if p, replica := r.replicaOf(role.TopicPartition, role.TopicID, broker); replica != nil && replica.phase == replicaOnline {
				r.orderFailed(p, replica, "starting a replica", err)
			}
		}
	}
	for i, stop := range sent.stops {
		switch p, replica := r.replicaOf(stop.TopicPartition, stop.TopicID, broker); {
		case replica == nil:
		case sent.stopErrs[i] != nil:
			r.orderFailed(p, replica, "deleting a replica", sent.stopErrs[i])
			r.endAttempt(p.topic, sent.stopErrs[i])
		case replica.phase.walk(deletionSuccessful):
			r.reconsider(p)
		}
	}
	for i, at := range sent.surveyed {
		role, roleErr := sent.roles[at], sent.roleErrs[at]
		switch p, replica := r.replicaOf(role.TopicPartition, role.TopicID, broker); {
		case replica == nil || p.state.PartitionEpoch != role.PartitionEpoch:
		case roleErr != nil && !lasting(roleErr):
			// A log that would not open may be the best one.
		case sent.surveyErr != nil:
			r.stalled[p] = none{}
			r.retryLater("asking where logs end", role.String(), sent.surveyErr)
		default:
			if p.ends == nil {
				p.ends = map[int32]log.End{}
			}
			end := sent.ends[i]
			end.Damaged, end.Closed = end.Damaged || roleErr != nil, end.Closed || roleErr != nil
			p.ends[broker] = end
			r.reconsider(p)
		}
	}
}

// lasting reports a failure that trying again cannot cure.
func lasting(err error) bool {
	return errors.Is(err, rillog.ErrCorrupt) || errors.Is(err, rillog.ErrNewerFormat)
}

// replicaOf returns nils if there is no longer such a replica.
func (r *reign) replicaOf(tp rillog.TopicPartition, id rillog.TopicID, broker int32) (*partitionInfo, *replicaInfo) {
	t := r.cluster.topics[tp.Topic]
	if t == nil || t.id != id {
		return nil, nil
	}
	p := t.partitions[tp.Partition]
	return p, p.replicaOn(broker)
}

func (r *reign) orderFailed(p *partitionInfo, replica *replicaInfo, doing string, err error) {
	replica.phase.interrupt()
	r.stalled[p] = none{}
	r.retryLater(doing, p.name().String(), err)
}
