package group

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/partition"
)

// pending is an offset in a transaction that has not ended.
type pending struct {
	committed
	producer int64
	// superseded says that a commit later in the log has taken effect. That one
	// wins whenever the markers come, as it does under compaction.
	superseded bool
}

// openTransaction is a producer's transaction, as one partition of the offsets topic sees it.
type openTransaction struct {
	epoch  int16
	groups map[string]*group
}

func (m *machine) applyPending(g *group, tp rillog.TopicPartition, c committed, in statelog.Transaction) {
	open := m.transactions[in.ProducerID]
	if open.groups == nil {
		open.groups = map[string]*group{}
	}
	open.epoch, open.groups[g.id] = in.ProducerEpoch, g
	m.transactions[in.ProducerID] = open
	others := slices.DeleteFunc(g.pending[tp], func(p pending) bool { return p.producer == in.ProducerID })
	g.pending[tp] = append(others, pending{committed: c, producer: in.ProducerID, superseded: g.offsets[tp].order > c.order})
}

// supersede marks the pending offsets that a commit with this order number replaces.
func supersede(list []pending, order int64) {
	for i := range list {
		list[i].superseded = list[i].superseded || list[i].order <= order
	}
}

func (m *machine) applyMarker(end partition.MarkerRequest) {
	for _, g := range m.transactions[end.ProducerID].groups {
		for tp, list := range g.pending {
			i := slices.IndexFunc(list, func(p pending) bool { return p.producer == end.ProducerID })
			if i < 0 {
				continue
			}
			// Offsets that are kept in the coordinator were written there before the marker.
			if end.Commit && !list[i].superseded && !m.OffsetsInCoordinator {
				g.offsets[tp] = list[i].committed
				supersede(list[:i], list[i].order)
			}
			if g.pending[tp] = slices.Delete(list, i, i+1); len(list) == 1 {
				delete(g.pending, tp)
			}
		}
	}
	delete(m.transactions, end.ProducerID)
}

// end writes a transaction's marker, which makes its offsets count or drops them.
// Its errors are those of the partition, for the transaction's coordinator.
func (m *machine) end(end partition.MarkerRequest, reply func(struct{}, error)) {
	mark := func(err error) {
		if err != nil {
			fail(reply, err)
			return
		}
		var groups []*group
		m.enqueue(nil, func(error) { groups = slices.Collect(maps.Values(m.transactions[end.ProducerID].groups)) })
		m.enqueue([]statelog.Record{{Ending: &end}}, func(err error) {
			for _, g := range groups {
				m.reschedule(g)
			}
			fail(reply, err)
		})
	}
	if !m.OffsetsInCoordinator || !end.Commit {
		mark(nil)
		return
	}
	m.enqueue(nil, func(error) { m.publish(end, mark) })
}

// publish copies a committed transaction's offsets to the coordinator. Its marker is
// sent until it is stored, so a crash between the two only repeats this.
func (m *machine) publish(end partition.MarkerRequest, done func(error)) {
	open, ok := m.transactions[end.ProducerID]
	if ok && (end.ProducerEpoch < open.epoch || end.Bumped && end.ProducerEpoch == open.epoch) {
		done(fmt.Errorf("%w: the marker is for an earlier transaction of producer %d", rillog.ErrInvalidProducerEpoch, end.ProducerID))
		return
	}
	var records []statelog.Record
	for _, g := range open.groups {
		for tp, list := range g.pending {
			for _, p := range list {
				if p.producer == end.ProducerID && !p.superseded && !m.orphaned(tp, p.committed) {
					records = append(records, statelog.Record{Key: offsetKey(g.id, tp), Value: p.encode()})
				}
			}
		}
	}
	// Whether a commit that is under way supersedes these is known only when it has ended.
	if slices.ContainsFunc(records, func(r statelog.Record) bool { return m.keysUnderWay[string(r.Key)] > 0 }) {
		m.enqueue(nil, func(error) { m.publish(end, done) })
		return
	}
	m.enqueue(records, func(err error) { done(statelog.CoordinatorError(err)) })
}
