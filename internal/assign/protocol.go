package assign

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// ProtocolType is what consumers call themselves when they join a group.
const ProtocolType = "consumer"

// protocolVersion is the first that carries the generation of owned partitions.
const protocolVersion = 2

// Subscription encodes m's request, as JoinGroup carries it for one strategy.
func (m *Member) Subscription(strategy string) []byte {
	s := kmsg.NewConsumerMemberMetadata()
	s.Version, s.Topics, s.Generation = protocolVersion, m.Topics, m.Generation
	for _, t := range byTopic(m.Owned) {
		s.OwnedPartitions = append(s.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition(t))
	}
	if strategy == CooperativeSticky { // where Java clients older than this version look for it
		s.UserData = binary.BigEndian.AppendUint32(nil, uint32(m.Generation))
	}
	return s.AppendTo(nil)
}

// ReadMember decodes a member as the group's leader is told of it.
func ReadMember(joined kmsg.JoinGroupResponseMember) (Member, error) {
	s := kmsg.NewConsumerMemberMetadata()
	if err := s.ReadFrom(joined.ProtocolMetadata); err != nil {
		return Member{ID: joined.MemberID}, fmt.Errorf("%w: subscription of member %q: %w", rillog.ErrInconsistentGroupProtocol, joined.MemberID, err)
	}
	slices.Sort(s.Topics)
	m := Member{ID: joined.MemberID, Topics: slices.Compact(s.Topics), Generation: s.Generation}
	if joined.InstanceID != nil {
		m.InstanceID = *joined.InstanceID
	}
	if s.Version < protocolVersion && len(s.UserData) == 4 {
		m.Generation = int32(binary.BigEndian.Uint32(s.UserData))
	}
	for _, t := range s.OwnedPartitions {
		m.Owned = kafka.AppendPartitions(m.Owned, t.Topic, t.Partitions)
	}
	return m, nil
}

// EncodeAssignment encodes sorted partitions as SyncGroup carries them.
func EncodeAssignment(assignment []rillog.TopicPartition, userData []byte) []byte {
	a := kmsg.ConsumerMemberAssignment{Version: protocolVersion, Topics: byTopic(assignment), UserData: userData}
	return a.AppendTo(nil)
}

// DecodeAssignment returns sorted partitions. No bytes mean none.
func DecodeAssignment(encoded []byte) (assignment []rillog.TopicPartition, userData []byte, err error) {
	if len(encoded) == 0 {
		return nil, nil, nil
	}
	var a kmsg.ConsumerMemberAssignment
	if err := a.ReadFrom(encoded); err != nil {
		return nil, nil, fmt.Errorf("%w: assignment: %w", rillog.ErrInconsistentGroupProtocol, err)
	}
	for _, t := range a.Topics {
		assignment = kafka.AppendPartitions(assignment, t.Topic, t.Partitions)
	}
	slices.SortFunc(assignment, kafka.ComparePartitions)
	return slices.Compact(assignment), a.UserData, nil
}

func byTopic(sorted []rillog.TopicPartition) []kmsg.ConsumerMemberAssignmentTopic {
	var topics []kmsg.ConsumerMemberAssignmentTopic
	for topic, numbers := range kafka.ByTopic(sorted) {
		topics = append(topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: numbers})
	}
	return topics
}
