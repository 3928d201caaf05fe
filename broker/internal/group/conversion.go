package group

import (
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/assign"
	"github.com/rillog/rillog/internal/origin"
)

// A classic group becomes a consumer group when the first member of that protocol joins, and
// goes back when the last has left. Its other members keep their ids and partitions throughout.

// upgraded is a classic group as a consumer group. Kafka's error for one that cannot be converted is ErrGroupNotFound.
func (g *group) upgraded(image *metadata.Image) (*consumerGroup, error) {
	refuse := func(reason string) error {
		return fmt.Errorf("%w: %q is a classic group, and cannot change protocol while it has members, since %s", rillog.ErrGroupNotFound, g.id, reason)
	}
	if len(g.members) > 0 && g.protocolType != consumerProtocol {
		return nil, refuse("they are not consumers")
	}
	cg := newConsumerGroup()
	cg.AssignmentEpoch = g.generation
	cg.outdateAssignment()
	assigned, claimed := partitionSet{}, map[*consumer]partitionSet{}
	take := func(mb *consumer, partitions partitionSet) {
		_, partitions = partitions.split(assigned)
		maps.Copy(mb.Assigned, partitions)
		maps.Copy(assigned, partitions)
		for p, info := range partitions {
			mb.Target[p] = partitionInfo{topic: info.topic}
		}
	}
	for _, classic := range g.members {
		if classic.isNew { // it has no partitions, and may not know its id
			continue
		}
		mb := &consumer{ID: classic.MemberID, Epoch: g.generation, PreviousEpoch: g.generation, Target: partitionSet{}, Assigned: partitionSet{}}
		owned, err := mb.adopt(classic)
		if err != nil {
			return nil, refuse(err.Error())
		}
		partitions, userData, err := assign.DecodeAssignment(classic.assignment)
		if err != nil || len(userData) > 0 && !origin.Decode(userData).Known() {
			return nil, refuse("their assignor hands out data of its own")
		}
		take(mb, setOf(image, partitions, g.generation))
		cg.members[mb.ID], claimed[mb] = mb, setOf(image, owned, g.generation)
	}
	// A cooperative member reads what it last claimed until it joins again, whatever it has been assigned since.
	for _, mb := range cg.sortedMembers() {
		take(mb, claimed[mb])
	}
	return cg, nil
}

// adopt takes on the settings and topics of a classic member, and returns the partitions that this claims.
func (mb *consumer) adopt(classic *member) (owned []rillog.TopicPartition, err error) {
	valid := utf8.ValidString(valueOf(classic.InstanceID))
	for _, p := range classic.protocols {
		valid = valid && utf8.ValidString(p.Name)
	}
	if !valid {
		return nil, fmt.Errorf("%w: an instance id or protocol name is not UTF-8", rillog.ErrInvalidRequest)
	}
	subscriber, err := assign.ReadMember(kmsg.JoinGroupResponseMember{MemberID: mb.ID, ProtocolMetadata: classic.protocols[0].Metadata})
	mb.consumerSettings = consumerSettings{InstanceID: valueOf(classic.InstanceID), ClientID: classic.clientID, ClientHost: classic.clientHost,
		RebalanceTimeoutMs: classic.rebalanceTimeout.Milliseconds()}
	mb.Topics, mb.Matched = legalTopics(subscriber.Topics), nil
	mb.Classic = &classicSettings{SessionTimeoutMs: classic.sessionTimeout.Milliseconds(), Protocols: classic.protocols}
	return subscriber.Owned, err
}

// finishUpgrade drops the classic membership, once the log holds a consumer group in its place.
func (m *machine) finishUpgrade(g *group) {
	if len(g.members) > 0 {
		m.logger.Info("group has changed to the consumer protocol", "group", g.id)
	}
	for _, mb := range g.members {
		if !mb.isNew {
			mb.failWaiting(rillog.ErrRebalanceInProgress)
		}
	}
	g.removeIf(func(*member) bool { return true })
	g.state, g.protocolType, g.protocol = Empty, "", ""
	g.deadline, g.initialDelayEnd, g.retryAt = time.Time{}, time.Time{}, time.Time{}
}

// classicProtocol reports whether the group is to be classic again, and with which protocol. That is once it has
// only classic members, all at one epoch, since a classic group has one generation for all.
func (cg *consumerGroup) classicProtocol() (string, bool) {
	for _, mb := range cg.members {
		if mb.Classic == nil || mb.Epoch != cg.AssignmentEpoch {
			return "", false
		}
	}
	if len(cg.members) == 0 {
		return "", false
	}
	return cg.sharedProtocol(cg.sortedMembers()[0].Classic.Protocols, nil)
}

// sharedProtocol finds the first of these that every classic member but one offers.
func (cg *consumerGroup) sharedProtocol(protocols []Protocol, except *consumer) (string, bool) {
	shared := slices.Clone(protocols)
	for _, mb := range cg.members {
		if mb.Classic != nil && mb != except {
			shared = slices.DeleteFunc(shared, func(p Protocol) bool { return mb.Classic.offer(p.Name) == nil })
		}
	}
	if len(shared) == 0 {
		return "", false
	}
	return shared[0].Name, true
}

func (c *classicSettings) offer(name string) *Protocol {
	if i := slices.IndexFunc(c.Protocols, func(p Protocol) bool { return p.Name == name }); i >= 0 {
		return &c.Protocols[i]
	}
	return nil
}

// downgrade stores next as a classic group. It names no leader, so that it rebalances, also after a load.
func (m *machine) downgrade(g *group, next *consumerGroup, protocol string, done func(error)) {
	record := kmsg.GroupMetadataValue{Version: groupValueVersion, ProtocolType: consumerProtocol, Protocol: &protocol,
		Generation: next.AssignmentEpoch, CurrentStateTimestamp: m.timestamp()}
	for _, mb := range next.sortedMembers() {
		record.Members = append(record.Members, kmsg.GroupMetadataValueMember{
			MemberID: mb.ID, InstanceID: mb.identity().InstanceID, ClientID: mb.ClientID, ClientHost: mb.ClientHost,
			RebalanceTimeoutMillis: int32(mb.RebalanceTimeoutMs), SessionTimeoutMillis: int32(mb.Classic.SessionTimeoutMs),
			Subscription: mb.Classic.offer(protocol).Metadata, Assignment: assign.EncodeAssignment(mb.Assigned.named(m.image()), nil),
		})
	}
	records := append(g.consumerRecords(nil), statelog.Record{Key: groupKey(g.id), Value: record.AppendTo(nil)})
	m.write(g, records, m.freeze(g, func(err error) {
		if err == nil {
			g.sessions, g.matchers, g.retryAt = nil, nil, time.Time{}
			if g.restore(m.now.Mono); len(g.members) > 0 {
				m.logger.Info("group has changed to the classic protocol", "group", g.id)
				m.rebalance(g, "the group changed protocol")
			}
		}
		done(err)
	}))
}
