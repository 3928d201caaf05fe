package group

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
)

// The records of offsets and of classic groups are Kafka's. A key's version says what kind of record it is.
const (
	offsetKeyVersion = 1 // and 0, which is the same
	groupKeyVersion  = 2

	offsetValueVersion = 4 // the first with a topic id
	groupValueVersion  = 3
	newestValueVersion = 4

	// expiresTag holds the expiry that a client chose. Kafka has a field for it
	// only in version 1, which has no topic id, and skips tags that it does not know.
	expiresTag = 10000
	orderTag   = 10001
)

func offsetKey(group string, tp rillog.TopicPartition) []byte {
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: group, Topic: tp.Topic, Partition: tp.Partition}
	return key.AppendTo(nil)
}

func groupKey(group string) []byte {
	key := kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: group}
	return key.AppendTo(nil)
}

// version is that of a key or value, or -1 if it is too short to have one.
func version(b []byte) int16 {
	if len(b) < 2 {
		return -1
	}
	return int16(binary.BigEndian.Uint16(b))
}

func isOffset(r statelog.Record) bool {
	v := version(r.Key)
	return v >= 0 && v <= offsetKeyVersion
}

func (c committed) encode() []byte {
	value := kmsg.OffsetCommitValue{Version: offsetValueVersion,
		Offset: c.offset, LeaderEpoch: c.leaderEpoch, Metadata: c.metadata, CommitTimestamp: c.at, TopicID: c.topicID}
	if c.expires > 0 {
		value.UnknownTags.Set(expiresTag, binary.BigEndian.AppendUint64(nil, uint64(c.expires)))
	}
	if c.order > 0 {
		value.UnknownTags.Set(orderTag, binary.BigEndian.AppendUint64(nil, uint64(c.order)))
	}
	return value.AppendTo(nil)
}

// decodeOffset gives a nil offset for a tombstone.
func decodeOffset(r statelog.Record) (group string, tp rillog.TopicPartition, c *committed, err error) {
	var (
		key   kmsg.OffsetCommitKey
		value kmsg.OffsetCommitValue
	)
	if err := decode(r, &key, &value); err != nil {
		return "", tp, nil, err
	}
	if r.Value != nil {
		c = &committed{offset: value.Offset, leaderEpoch: value.LeaderEpoch, metadata: value.Metadata,
			topicID: value.TopicID, at: value.CommitTimestamp, expires: max(value.ExpireTimestamp, 0)}
		if value.Version < 3 {
			c.leaderEpoch = -1
		}
		value.UnknownTags.Each(func(tag uint32, field []byte) {
			switch {
			case len(field) != 8:
			case tag == expiresTag:
				c.expires = int64(binary.BigEndian.Uint64(field))
			case tag == orderTag:
				c.order = int64(binary.BigEndian.Uint64(field))
			}
		})
	}
	return key.Group, rillog.TopicPartition{Topic: key.Topic, Partition: key.Partition}, c, nil
}

func decode(r statelog.Record, key, value interface{ ReadFrom([]byte) error }) error {
	if err := key.ReadFrom(r.Key); err != nil {
		return fmt.Errorf("%w: key of a group record: %w", rillog.ErrCorrupt, err)
	}
	if r.Value == nil {
		return nil
	}
	if v := version(r.Value); v > newestValueVersion {
		return fmt.Errorf("%w: a group record has version %d", rillog.ErrNewerFormat, v)
	}
	if err := value.ReadFrom(r.Value); err != nil {
		return fmt.Errorf("%w: value of a group record: %w", rillog.ErrCorrupt, err)
	}
	return nil
}

// Apply takes records in any order that compaction can leave: a tombstone may
// come alone, and offsets before their group or without one.
func (m *machine) Apply(r statelog.Record) error {
	switch {
	case r.Ending != nil:
		m.applyMarker(*r.Ending)
	case isOffset(r):
		id, tp, c, err := decodeOffset(r)
		if err != nil {
			return err
		}
		if c != nil {
			if !m.OffsetsInCoordinator {
				c.order = 0 // it is from before the setting changed
			}
			m.order = max(m.order, c.order)
		}
		switch g := m.groups[id]; {
		case c != nil && r.Within != nil:
			m.applyPending(m.ensure(id), tp, *c, *r.Within)
		case c != nil:
			g = m.ensure(id)
			g.offsets[tp] = *c
			supersede(g.pending[tp], c.order)
		case g != nil:
			delete(g.offsets, tp)
			supersede(g.pending[tp], m.order)
		}
	case version(r.Key) == groupKeyVersion:
		var (
			key   kmsg.GroupMetadataKey
			value kmsg.GroupMetadataValue
		)
		// The decoded members point into the value.
		if err := decode(statelog.Record{Key: r.Key, Value: bytes.Clone(r.Value)}, &key, &value); err != nil {
			return err
		}
		if r.Value != nil {
			m.ensure(key.Group).stored = &value
		} else if g := m.groups[key.Group]; g != nil {
			g.stored = nil
		}
	case version(r.Key) == consumerGroupKeyVersion, version(r.Key) == consumerKeyVersion:
		return m.applyConsumerRecord(r)
	case version(r.Key) < 0:
		return fmt.Errorf("%w: a group record has no kind", rillog.ErrCorrupt)
	}
	// Other kinds are Kafka's, for groups that are not classic.
	return nil
}

// store writes a group's record, and keeps the group frozen meanwhile.
func (m *machine) store(g *group, record kmsg.GroupMetadataValue, done func(error)) {
	record.Version = groupValueVersion
	m.write(g, []statelog.Record{{Key: groupKey(g.id), Value: record.AppendTo(nil)}}, m.freeze(g, done))
}

func (g *group) record(now int64, assignments map[string][]byte) kmsg.GroupMetadataValue {
	record := kmsg.GroupMetadataValue{ProtocolType: g.protocolType, Generation: g.generation, CurrentStateTimestamp: now}
	if len(g.members) > 0 {
		record.Protocol, record.Leader = new(g.protocol), new(g.leader.MemberID)
	}
	for _, mb := range g.members {
		record.Members = append(record.Members, mb.record(g.protocol, assignments[mb.MemberID]))
	}
	return record
}

func (mb *member) record(protocol string, assignment []byte) kmsg.GroupMetadataValueMember {
	subscription, _ := mb.offer(protocol)
	return kmsg.GroupMetadataValueMember{
		MemberID: mb.MemberID, InstanceID: mb.InstanceID, ClientID: mb.clientID, ClientHost: mb.clientHost,
		RebalanceTimeoutMillis: int32(mb.rebalanceTimeout.Milliseconds()),
		SessionTimeoutMillis:   int32(mb.sessionTimeout.Milliseconds()),
		Subscription:           subscription, Assignment: assignment,
	}
}

// restore builds the membership of a group that has just been loaded.
func (g *group) restore(now time.Time) {
	if g.stored == nil {
		return
	}
	g.protocolType, g.generation, g.protocol = g.stored.ProtocolType, g.stored.Generation, valueOf(g.stored.Protocol)
	for _, stored := range g.stored.Members {
		mb := &member{
			Identity: Identity{MemberID: stored.MemberID, InstanceID: stored.InstanceID},
			clientID: stored.ClientID, clientHost: stored.ClientHost,
			sessionTimeout:   time.Duration(stored.SessionTimeoutMillis) * time.Millisecond,
			rebalanceTimeout: time.Duration(stored.RebalanceTimeoutMillis) * time.Millisecond,
			protocols:        []Protocol{{Name: g.protocol, Metadata: stored.Subscription}},
			assignment:       stored.Assignment,
			synced:           true,
		}
		if mb.rebalanceTimeout <= 0 {
			mb.rebalanceTimeout = max(mb.sessionTimeout, time.Millisecond)
		}
		mb.expires = now.Add(mb.sessionTimeout)
		g.add(mb)
		g.state = Stable
		if mb.MemberID == valueOf(g.stored.Leader) {
			g.leader = mb
		}
	}
}

func valueOf(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
