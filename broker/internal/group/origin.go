package group

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/origin"
)

// A group that starts at Latest records when it began in the metadata of its offsets. If all
// of them lose their topic, one is kept, and clients see its origin as the placeholder offset
// that they commit themselves while they have no topic. Nothing is written for that, so it
// holds from the moment of the deletion, on whichever broker coordinates the group.

var placeholder = rillog.TopicPartition{Topic: kafka.OffsetsTopic}

func (c committed) origin() origin.Origin { return origin.Decode([]byte(c.metadata)).Origin }

// originHolder returns the offset to keep, if the group has an origin and only orphaned offsets.
func (m *machine) originHolder(g *group) (holder rillog.TopicPartition, ok bool) {
	for tp, c := range g.offsets {
		if !m.orphaned(tp, c) {
			return holder, false
		}
	}
	var best origin.Origin
	for _, tp := range g.partitions(func(rillog.TopicPartition, committed) bool { return true }) {
		if o := g.offsets[tp].origin(); o.Known() && o.Supersedes(best) {
			holder, best = tp, o
		}
	}
	return holder, best.Known()
}

// placeholderOffset returns what stands for the originHolder in a list of all offsets.
func (m *machine) placeholderOffset(g *group) (Offset, bool) {
	holder, ok := m.originHolder(g)
	if !ok {
		return Offset{}, false
	}
	note := origin.Metadata{Origin: g.offsets[holder].origin(), Placeholder: true}
	return Offset{TopicPartition: placeholder, LeaderEpoch: -1, Metadata: string(note.Encode())}, true
}

// addOrphanedOrigins adds to a client's deletion the orphaned offsets that would bring the origin back.
func (m *machine) addOrphanedOrigins(g *group, toDelete map[rillog.TopicPartition]bool) {
	if len(toDelete) == 0 {
		return
	}
	for tp, c := range g.offsets {
		if m.deleted(tp, c) && c.origin().Known() {
			toDelete[tp] = true
		}
	}
}
