package integration_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// socket speaks each request in a version of the test's choice.
type socket struct {
	t    *testing.T
	conn net.Conn
	// version is used where it is served, and otherwise the nearest that is.
	version int16
	served  map[int16]kmsg.ApiVersionsResponseApiKey
	orders  rillog.TopicID
}

// fetch puts a request of the older form into that of the socket's version, and its response back.
func (s *socket) fetch(req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil {
		asked.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, t := range req.Topics {
		asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, TopicID: s.orders, Partitions: t.Partitions})
	}
	req.Groups = []kmsg.OffsetFetchRequestGroup{asked}
	resp := exchange[*kmsg.OffsetFetchResponse](s, req)
	for _, g := range resp.Groups {
		resp.ErrorCode = g.ErrorCode
		for _, t := range g.Topics {
			require.True(s.t, t.Topic == "orders" || t.TopicID == s.orders)
			resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseTopic{Topic: "orders",
				Partitions: []kmsg.OffsetFetchResponseTopicPartition{kmsg.OffsetFetchResponseTopicPartition(t.Partitions[0])}})
		}
	}
	return resp
}

func exchange[R kmsg.Response](s *socket, req kmsg.Request) R {
	served := s.served[req.Key()]
	req.SetVersion(min(max(s.version, served.MinVersion), served.MaxVersion))
	_, err := s.conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("old")).AppendRequest(nil, req, 1))
	require.NoError(s.t, err)
	var size uint32
	require.NoError(s.t, binary.Read(s.conn, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err = io.ReadFull(s.conn, frame)
	require.NoError(s.t, err)
	resp, header := req.ResponseKind(), 4
	if resp.IsFlexible() {
		header++
	}
	require.NoError(s.t, resp.ReadFrom(frame[header:]))
	return resp.(R)
}

func TestEveryAdvertisedVersionServesAGroupsWholeLife(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	start(t, broker.Config{Listener: listener}, simdisk.New(1))
	conn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	served := map[int16]kmsg.ApiVersionsResponseApiKey{}
	for _, key := range exchange[*kmsg.ApiVersionsResponse](&socket{t: t, conn: conn}, new(kmsg.ApiVersionsRequest)).ApiKeys {
		served[key.ApiKey] = key
	}

	orders := exchange[*kmsg.MetadataResponse](&socket{t: t, conn: conn, version: 12, served: served}, new(kmsg.MetadataRequest)).Topics[0].TopicID

	for version := range served[int16(kmsg.OffsetCommit)].MaxVersion + 1 {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			s := &socket{t, conn, version, served, orders}
			s.find(listener.Addr().String())
			j := s.enter()
			s.inspect(j)
			s.commit(j)
			s.transact(j)
			s.dissolve(j)
			s.refusals()
		})
	}
}

func (s *socket) wantCode(want error, code int16) {
	s.t.Helper()
	require.ErrorIs(s.t, errcode.Decode(code, nil), want)
}

func (s *socket) locate(kind int8) kmsg.FindCoordinatorResponseCoordinator {
	resp := exchange[*kmsg.FindCoordinatorResponse](s, &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: "g", CoordinatorKeys: []string{"g"}})
	if s.version >= 4 {
		return resp.Coordinators[0]
	}
	return kmsg.FindCoordinatorResponseCoordinator{ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage, Host: resp.Host, Port: resp.Port}
}

func (s *socket) find(addr string) {
	c := s.locate(0)
	require.Zero(s.t, c.ErrorCode)
	require.Equal(s.t, addr, net.JoinHostPort(c.Host, fmt.Sprint(c.Port)))
	if s.version >= 1 {
		s.wantCode(rillog.ErrInvalidRequest, s.locate(2).ErrorCode)
	}
}

func (s *socket) enter() *kmsg.JoinGroupResponse {
	req := joinRequest("g")
	j := exchange[*kmsg.JoinGroupResponse](s, req)
	if s.version >= 4 {
		s.wantCode(rillog.ErrMemberIDRequired, j.ErrorCode)
		req.MemberID = j.MemberID
		j = exchange[*kmsg.JoinGroupResponse](s, req)
	}
	require.Zero(s.t, j.ErrorCode)
	require.Equal(s.t, "range", *j.Protocol)
	require.Equal(s.t, j.MemberID, j.LeaderID)
	require.Equal(s.t, req.Protocols[0].Metadata, j.Members[0].ProtocolMetadata)
	require.Equal(s.t, "all", string(exchange[*kmsg.SyncGroupResponse](s, syncRequest(j)).MemberAssignment))
	require.Zero(s.t, exchange[*kmsg.HeartbeatResponse](s, &kmsg.HeartbeatRequest{Group: "g", MemberID: j.MemberID, Generation: j.Generation}).ErrorCode)
	return j
}

func (s *socket) inspect(j *kmsg.JoinGroupResponse) {
	described := exchange[*kmsg.DescribeGroupsResponse](s, &kmsg.DescribeGroupsRequest{Groups: []string{"g", "missing"}}).Groups
	require.Equal(s.t, []string{"Stable", "range", "Dead"}, []string{described[0].State, described[0].Protocol, described[1].State})
	require.Equal(s.t, []kmsg.DescribeGroupsResponseGroupMember{{MemberID: j.MemberID, ClientID: "old", ClientHost: "/127.0.0.1",
		ProtocolMetadata: j.Members[0].ProtocolMetadata, MemberAssignment: []byte("all")}}, described[0].Members)

	require.Equal(s.t, s.version >= 6, described[1].ErrorCode == errcode.Of(rillog.ErrGroupNotFound))

	list := func(states ...string) []kmsg.ListGroupsResponseGroup {
		return exchange[*kmsg.ListGroupsResponse](s, &kmsg.ListGroupsRequest{StatesFilter: states}).Groups
	}
	require.Equal(s.t, "consumer", list()[0].ProtocolType)
	if s.version >= 4 {
		require.Equal(s.t, "Stable", list("empty", "STABLE")[0].GroupState)
		require.Empty(s.t, list("Empty"))
	}
	if s.version >= 5 {
		ofType := func(name string) []kmsg.ListGroupsResponseGroup {
			return exchange[*kmsg.ListGroupsResponse](s, &kmsg.ListGroupsRequest{TypesFilter: []string{name}}).Groups
		}
		require.Equal(s.t, "classic", ofType("Classic")[0].GroupType)
		require.Empty(s.t, ofType("consumer"))
	}
}

func (s *socket) commit(j *kmsg.JoinGroupResponse) {
	req := commitRequest("g", 42)
	req.MemberID, req.Generation = j.MemberID, j.Generation
	req.Topics[0].TopicID = s.orders
	req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: "missing", Partitions: req.Topics[0].Partitions})
	resp := exchange[*kmsg.OffsetCommitResponse](s, req)
	require.Zero(s.t, resp.Topics[0].Partitions[0].ErrorCode)
	unknown, gone := rillog.ErrUnknownTopicOrPartition, rillog.ErrRebalanced
	if s.version >= 9 {
		gone = rillog.ErrGroupNotFound
	}
	if s.version >= 10 {
		unknown = rillog.ErrUnknownTopicID
	}
	s.wantCode(unknown, resp.Topics[1].Partitions[0].ErrorCode)
	req.Group = "missing"
	s.wantCode(gone, exchange[*kmsg.OffsetCommitResponse](s, req).Topics[0].Partitions[0].ErrorCode)

	want := kmsg.OffsetFetchResponseTopicPartition{Offset: 42, LeaderEpoch: -1, Metadata: new("note")}
	if s.version >= 6 {
		want.LeaderEpoch = 3
	}
	fetched := s.fetch(fetchRequest("g")).Topics
	require.Equal(s.t, want, fetched[0].Partitions[0])
	require.Empty(s.t, s.fetch(&kmsg.OffsetFetchRequest{Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{}}).Topics)
	if s.version >= 2 {
		require.Equal(s.t, fetched, s.fetch(&kmsg.OffsetFetchRequest{Group: "g"}).Topics)
	}
}

func (s *socket) dissolve(j *kmsg.JoinGroupResponse) {
	deleteOffset := func() int16 {
		return exchange[*kmsg.OffsetDeleteResponse](s, &kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: "orders", Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)}}}).Topics[0].Partitions[0].ErrorCode
	}
	deleteGroup := func() int16 {
		return exchange[*kmsg.DeleteGroupsResponse](s, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}}).Groups[0].ErrorCode
	}
	leave := func() int16 {
		resp := exchange[*kmsg.LeaveGroupResponse](s, &kmsg.LeaveGroupRequest{Group: "g", MemberID: j.MemberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: j.MemberID}}})
		if s.version >= 3 {
			return resp.Members[0].ErrorCode
		}
		return resp.ErrorCode
	}
	s.wantCode(rillog.ErrGroupSubscribedToTopic, deleteOffset())
	s.wantCode(rillog.ErrGroupNotEmpty, deleteGroup())
	require.Zero(s.t, leave())
	s.wantCode(rillog.ErrUnknownMemberID, leave())
	require.Zero(s.t, deleteOffset())
	require.EqualValues(s.t, -1, s.fetch(fetchRequest("g")).Topics[0].Partitions[0].Offset)
	require.Zero(s.t, deleteGroup())
	s.wantCode(rillog.ErrGroupNotFound, deleteGroup())
}

func (s *socket) refusals() {
	s.wantCode(rillog.ErrInvalidGroupID, exchange[*kmsg.JoinGroupResponse](s, joinRequest("")).ErrorCode)
	long := strings.Repeat("g", 2000)
	commit := commitRequest(long, 1)
	commit.Topics[0].TopicID = s.orders
	s.wantCode(rillog.ErrInvalidGroupID, exchange[*kmsg.OffsetCommitResponse](s, commit).Topics[0].Partitions[0].ErrorCode)
	if resp := s.fetch(fetchRequest(long)); s.version >= 2 {
		s.wantCode(rillog.ErrInvalidGroupID, resp.ErrorCode)
	} else {
		s.wantCode(rillog.ErrInvalidGroupID, resp.Topics[0].Partitions[0].ErrorCode)
	}
}

// transact commits a member's offset in a transaction, and then fences the producer.
func (s *socket) transact(j *kmsg.JoinGroupResponse) {
	require.Zero(s.t, (&socket{s.t, s.conn, max(s.version, 1), s.served, s.orders}).locate(1).ErrorCode)
	start := &kmsg.InitProducerIDRequest{TransactionalID: new("g"), TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1}
	p := exchange[*kmsg.InitProducerIDResponse](s, start)
	require.Zero(s.t, p.ErrorCode)

	add := &kmsg.AddPartitionsToTxnRequest{TransactionalID: "g", ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "orders", Partitions: []int32{0, 1}}}}
	if s.version < 4 {
		refused := exchange[*kmsg.AddPartitionsToTxnResponse](s, add).Topics[0].Partitions
		s.wantCode(rillog.ErrOperationNotAttempted, refused[0].ErrorCode)
		s.wantCode(rillog.ErrUnknownTopicOrPartition, refused[1].ErrorCode)
	}
	addOffsets := &kmsg.AddOffsetsToTxnRequest{TransactionalID: "g", ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, Group: "g"}
	require.Zero(s.t, exchange[*kmsg.AddOffsetsToTxnResponse](s, addOffsets).ErrorCode)
	require.Zero(s.t, exchange[*kmsg.TxnOffsetCommitResponse](s, &kmsg.TxnOffsetCommitRequest{
		TransactionalID: "g", Group: "g", ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, MemberID: j.MemberID, Generation: j.Generation,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "orders", TopicID: s.orders, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 77}}}},
	}).Topics[0].Partitions[0].ErrorCode)
	end := &kmsg.EndTxnRequest{TransactionalID: "g", ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, Commit: true}
	require.Zero(s.t, exchange[*kmsg.EndTxnResponse](s, end).ErrorCode)

	require.Zero(s.t, exchange[*kmsg.InitProducerIDResponse](s, start).ErrorCode)
	require.EqualValues(s.t, 77, s.fetch(fetchRequest("g")).Topics[0].Partitions[0].Offset)
	fenced := rillog.ErrProducerFenced
	if s.version < 2 {
		fenced = rillog.ErrInvalidProducerEpoch
	}
	s.wantCode(fenced, exchange[*kmsg.AddOffsetsToTxnResponse](s, addOffsets).ErrorCode)
	s.wantCode(fenced, exchange[*kmsg.EndTxnResponse](s, end).ErrorCode)
}
