package compat_test

import (
	"slices"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/client"
)

// The group audit is on the consumer protocol. Its static member reads payments from another process, and so outlives the brokers.
const (
	memberID          = "member"
	firstMemberOffset = 2
)

func (s *deployment) heartbeat(conn rillog.Conn, epoch int32, owned []kmsg.ConsumerGroupHeartbeatRequestTopic) *kmsg.ConsumerGroupHeartbeatResponse {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, req.MemberID, req.MemberEpoch, req.InstanceID, req.Topics = "audit", memberID, epoch, new("auditor"), owned
	if epoch == 0 {
		req.RebalanceTimeoutMillis, req.SubscribedTopicNames, req.RackID, req.ServerAssignor = 60_000, []string{"payments"}, new("rack"), new("range")
	}
	return callAs(s, conn, "auditor", client.Group("audit"), req, func(r *kmsg.ConsumerGroupHeartbeatResponse) int16 { return r.ErrorCode })
}

func (s *deployment) commitAsMember(conn rillog.Conn, offset int64) {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation, req.InstanceID = "audit", memberID, s.generatedIDs.MemberEpoch, new("auditor")
	req.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: "payments", TopicID: s.topicID("payments"), Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
	}}
	callAs(s, conn, "auditor", client.Group("audit"), req, func(r *kmsg.OffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
}

func (s *deployment) leaveMember() {
	conn := s.dial(brokerLogin)
	s.generatedIDs.MemberEpoch = s.heartbeat(conn, 0, []kmsg.ConsumerGroupHeartbeatRequestTopic{}).MemberEpoch
	s.commitAsMember(conn, firstMemberOffset)
	s.checkMember()
}

func (s *deployment) checkMember() {
	group, err := s.admin.DescribeGroup(s.Context(), "audit")
	require.NoError(s, err)
	require.Equal(s, []string{"Stable", "consumer", "range"}, []string{group.State, group.Type, group.Assignor})
	require.Len(s, group.Members, 1)
	require.Equal(s, admin.Member{ID: memberID, InstanceID: "auditor", ClientID: "auditor", Host: group.Members[0].Host, Type: "consumer"}, group.Members[0])
	require.Len(s, group.Partitions, 1)
	require.Equal(s, memberID, group.Partitions[0].Member)
}

func (s *deployment) checkMemberOffset(want *v2Contents) {
	group, err := s.admin.DescribeGroup(s.Context(), "audit")
	require.NoError(s, err)
	require.Len(s, group.Partitions, 1)
	require.Equal(s, "payments", group.Partitions[0].Topic)
	require.Equal(s, want.memberOffset, group.Partitions[0].Committed)
}

// resumeMember has the member go on in its epoch, and then hand over to a successor.
func (s *deployment) resumeMember(want *contents) {
	s.checkMember()
	conn, owned := s.dial(brokerLogin), []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: s.topicID("payments"), Partitions: []int32{0}}}
	require.Equal(s, s.generatedIDs.MemberEpoch, s.heartbeat(conn, s.generatedIDs.MemberEpoch, owned).MemberEpoch)
	s.commitAsMember(conn, firstMemberOffset+1)
	const staticLeave = -2
	s.heartbeat(conn, staticLeave, nil)

	rest := want.recordsOf("payments", firstMemberOffset+1)
	s.requireRecords(rest, consumer.Config{Topics: []string{"payments"}, Group: "audit", InstanceID: "auditor", Protocol: consumer.ConsumerProtocol})
	want.v2.memberOffset = rest[len(rest)-1].Offset + 1
}

// beginAtLatest leaves in a group's offsets when it began: after unsynced was created, and before deposits.
func (s *deployment) beginAtLatest() {
	s.requireRecords(nil, consumer.Config{Topics: []string{"payments"}, Group: "newcomer", Start: consumer.Latest()})
}

func (s *deployment) resumeAtLatest(want *contents) {
	s.requireRecords(slices.Concat(want.recordsOf("payments", paymentCount/2), want.recordsOf("deposits", 0)),
		consumer.Config{Topics: []string{"payments", "unsynced", "deposits"}, Group: "newcomer", Start: consumer.Latest()})
}
