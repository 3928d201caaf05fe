package group

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
)

// A consumer group has a record, and so has each member, so a write holds only the members that change.
// These kinds are Rillog's own, and Kafka's tools skip them.
//
//	key:   kind (2 bytes) | length of the group id (2 bytes) | group id | member id, for a member
//	value: version (2 bytes) | JSON
const (
	consumerGroupKeyVersion = 10000
	consumerKeyVersion      = 10001
	consumerValueVersion    = 0

	// maxConsumerGroupBytes bounds the records of one change.
	maxConsumerGroupBytes = 2 * maxGroupBytes
)

func consumerKey(kind uint16, group, memberID string) []byte {
	key := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, kind), uint16(len(group)))
	return append(append(key, group...), memberID...)
}

func consumerRecord[V consumerGroupValue | *consumer](key []byte, value V) statelog.Record {
	encoded, _ := json.Marshal(value) // neither type has a field that can fail
	return statelog.Record{Key: key, Value: append(binary.BigEndian.AppendUint16(nil, consumerValueVersion), encoded...)}
}

func decodeConsumerValue[V consumerGroupValue | consumer](encoded []byte, value *V) error {
	switch v := version(encoded); {
	case v < 0:
		return fmt.Errorf("%w: a consumer group's record has no version", rillog.ErrCorrupt)
	case v > consumerValueVersion:
		return fmt.Errorf("%w: a consumer group's record has version %d", rillog.ErrNewerFormat, v)
	}
	if err := json.Unmarshal(encoded[2:], value); err != nil {
		return fmt.Errorf("%w: value of a consumer group's record: %w", rillog.ErrCorrupt, err)
	}
	return nil
}

// applyConsumerRecord takes a member before its group too, as compaction may leave them.
func (m *machine) applyConsumerRecord(r statelog.Record) error {
	length := int(version(r.Key[2:]))
	if length < 0 || length > len(r.Key)-4 {
		return fmt.Errorf("%w: key of a consumer group's record", rillog.ErrCorrupt)
	}
	id, memberID, ofMember := string(r.Key[4:4+length]), string(r.Key[4+length:]), version(r.Key) == consumerKeyVersion
	if r.Value == nil {
		switch g := m.groups[id]; {
		case g == nil || g.consumers == nil:
		case ofMember:
			delete(g.consumers.members, memberID)
		default:
			g.consumers = nil
		}
		return nil
	}
	g := m.ensure(id)
	if g.consumers == nil {
		g.consumers = newConsumerGroup()
	}
	if !ofMember {
		g.consumers.consumerGroupValue, g.consumers.checked = consumerGroupValue{}, nil
		return decodeConsumerValue(r.Value, &g.consumers.consumerGroupValue)
	}
	mb := &consumer{ID: memberID}
	g.consumers.members[memberID] = mb
	return decodeConsumerValue(r.Value, mb)
}

// consumerRecords turn a group's consumer state into next, which is nil to remove it.
func (g *group) consumerRecords(next *consumerGroup) (records []statelog.Record) {
	var before, after map[string]*consumer
	if g.consumers != nil {
		before = g.consumers.members
	}
	if next != nil {
		after = next.members
	}
	for _, id := range slices.Sorted(maps.Keys(before)) {
		if after[id] == nil {
			records = append(records, statelog.Record{Key: consumerKey(consumerKeyVersion, g.id, id)})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(after)) {
		if after[id] != before[id] {
			records = append(records, consumerRecord(consumerKey(consumerKeyVersion, g.id, id), after[id]))
		}
	}
	switch key := consumerKey(consumerGroupKeyVersion, g.id, ""); {
	case next == nil && g.consumers != nil:
		records = append(records, statelog.Record{Key: key})
	case next != nil && (g.consumers == nil || next.consumerGroupValue != g.consumers.consumerGroupValue):
		records = append(records, consumerRecord(key, next.consumerGroupValue))
	}
	return records
}

// save makes next the group's state, in one write, and keeps the group frozen meanwhile.
// That may change the group's protocol, either way.
func (m *machine) save(g *group, next *consumerGroup, done func(error)) {
	if g.consumers != nil && next.equal(g.consumers) {
		done(nil)
		return
	}
	if protocol, ok := next.classicProtocol(); ok {
		m.downgrade(g, next, protocol, done)
		return
	}
	if len(next.members) == 0 {
		next.Emptied = m.timestamp()
	}
	records, size := g.consumerRecords(next), 0
	for _, r := range records {
		size += len(r.Key) + len(r.Value)
	}
	if size > maxConsumerGroupBytes {
		done(fmt.Errorf("%w: the limit is %d bytes of members with their assignments", rillog.ErrGroupMaxSizeReached, maxConsumerGroupBytes))
		return
	}
	if g.stored != nil {
		records = append(records, statelog.Record{Key: groupKey(g.id)})
	}
	upgrades := g.consumers == nil
	m.write(g, records, m.freeze(g, func(err error) {
		if err == nil {
			if upgrades {
				m.finishUpgrade(g)
			}
			m.trackSessions(g)
			if g.consumers.state() == Stable {
				m.logger.Info("group is stable", "group", g.id, "epoch", next.Epoch, "members", len(next.members))
			}
		}
		done(err)
	}))
}
