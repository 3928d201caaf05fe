package controller

import (
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
)

// answered takes a broker's answers to an update.
func (ac *activeController) answered(q *sendQueue, sent *brokerUpdate) {
	q.delivered++
	broker := q.broker.ID
	for i, role := range sent.roles {
		// The partition keeps its leader, which can then tell clients the cause.
		if err := sent.roleErrs[i]; isPermanent(err) {
			ac.cfg.Logger.Error("a replica is offline", "partition", role.String(), "broker", broker, "error", err)
		} else if err != nil {
			if p, replica := ac.replicaOf(role.TopicPartition, role.TopicID, broker); replica != nil && replica.phase == replicaOnline {
				ac.commandFailed(p, replica, "starting a replica", err)
			}
		}
	}
	for i, stop := range sent.stops {
		switch p, replica := ac.replicaOf(stop.TopicPartition, stop.TopicID, broker); {
		case replica == nil:
		case sent.stopErrs[i] != nil:
			ac.commandFailed(p, replica, "deleting a replica", sent.stopErrs[i])
			ac.endAttempt(p.topic, sent.stopErrs[i])
		case replica.phase.advance(deletionSuccessful):
			ac.addToBacklog(p)
		}
	}
	for i, at := range sent.queried {
		role, roleErr := sent.roles[at], sent.roleErrs[at]
		switch p, replica := ac.replicaOf(role.TopicPartition, role.TopicID, broker); {
		case replica == nil || p.state.PartitionEpoch != role.PartitionEpoch:
		case roleErr != nil && !isPermanent(roleErr):
			// A log that would not open may be the best one.
		case sent.endsErr != nil:
			ac.stalled[p] = none{}
			ac.retryLater("asking where logs end", role.String(), sent.endsErr)
		default:
			if p.ends == nil {
				p.ends = map[int32]log.End{}
			}
			end := sent.ends[i]
			end.Damaged, end.Closed = end.Damaged || roleErr != nil, end.Closed || roleErr != nil
			p.ends[broker] = end
			ac.addToBacklog(p)
		}
	}
}

// isPermanent reports a failure that trying again cannot cure.
func isPermanent(err error) bool {
	return errors.Is(err, rillog.ErrCorrupt) || errors.Is(err, rillog.ErrNewerFormat)
}

// replicaOf returns nils if there is no longer such a replica.
func (ac *activeController) replicaOf(tp rillog.TopicPartition, id rillog.TopicID, broker int32) (*partitionInfo, *replicaInfo) {
	t := ac.cluster.topics[tp.Topic]
	if t == nil || t.id != id {
		return nil, nil
	}
	p := t.partitions[tp.Partition]
	return p, p.replicaOn(broker)
}

func (ac *activeController) commandFailed(p *partitionInfo, replica *replicaInfo, doing string, err error) {
	replica.phase.interrupt()
	ac.stalled[p] = none{}
	ac.retryLater(doing, p.name().String(), err)
}
