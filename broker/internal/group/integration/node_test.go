package integration_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// node is a whole broker on a simulated disk, with the topic "orders".
type node struct {
	t    *testing.T
	cfg  broker.Config
	disk *simdisk.Disk
	b    *broker.Broker
	link rillog.Link
}

// bothStores runs a test with offsets in the topic, and in the coordinator.
func bothStores(t *testing.T, test func(*testing.T, broker.Config)) {
	for name, inCoordinator := range map[string]bool{"topic": false, "coordinator": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, broker.Config{Groups: broker.Groups{OffsetsInCoordinator: inCoordinator, OffsetsPartitions: 2}})
			})
		})
	}
}

func start(t *testing.T, cfg broker.Config, disk *simdisk.Disk) *node {
	cfg.Dir = "/data"
	n := &node{t: t, cfg: cfg, disk: disk}
	n.open()
	t.Cleanup(func() { assert.NoError(t, n.b.Close(context.WithoutCancel(t.Context()))) })
	n.createTopic()
	return n
}

func (n *node) open() {
	var err error
	n.cfg.FS = n.disk
	n.b, err = broker.Open(n.t.Context(), n.cfg)
	require.NoError(n.t, err)
	dialer := n.b.Dialer()
	n.link, err = dialer.Dial(n.t.Context(), dialer.Seeds()[0], "test")
	require.NoError(n.t, err)
}

// reboot opens what is left of a disk that has failed under the broker.
func (n *node) reboot(disk *simdisk.Disk) {
	_ = n.b.Close(n.t.Context())
	n.disk = disk
	n.open()
}

func (n *node) createTopic() {
	require.NoError(n.t, n.b.Controller().CreateTopic(n.t.Context(), controller.Topic{Name: "orders", Partitions: 1}))
}

// send returns the wait for the response.
func send[R kmsg.Response](n *node, req kmsg.Request) func() R {
	reply, err := n.link.Send(n.t.Context(), req)
	require.NoError(n.t, err)
	return func() R {
		resp, err := reply(n.t.Context())
		require.NoError(n.t, err)
		return resp.(R)
	}
}

func (n *node) find() *node {
	resp := send[*kmsg.FindCoordinatorResponse](n, &kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{"g"}})()
	require.NoError(n.t, errcode.Decode(resp.Coordinators[0].ErrorCode, resp.Coordinators[0].ErrorMessage))
	return n
}

func commitRequest(group string, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Group: group, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 3, Metadata: new("note")}}}}}
}

func (n *node) sendCommit(req *kmsg.OffsetCommitRequest) func() error {
	wait := send[*kmsg.OffsetCommitResponse](n, req)
	return func() error { return errcode.Decode(wait().Topics[0].Partitions[0].ErrorCode, nil) }
}

func (n *node) commit(group string, offset int64) error {
	return n.sendCommit(commitRequest(group, offset))()
}

func fetchRequest(group string) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "orders", Partitions: []int32{0}}}}
}

func (n *node) fetch(group string) kmsg.OffsetFetchResponseTopicPartition {
	resp := send[*kmsg.OffsetFetchResponse](n, fetchRequest(group))()
	require.NoError(n.t, errcode.Decode(resp.ErrorCode, nil))
	return resp.Topics[0].Partitions[0]
}

func (n *node) wantOffset(group string, want int64) {
	n.t.Helper()
	require.Equal(n.t, want, n.fetch(group).Offset)
}

func joinRequest(group string) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}
	return &kmsg.JoinGroupRequest{Group: group, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 60_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}}}
}

func syncRequest(j *kmsg.JoinGroupResponse) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{Group: "g", MemberID: j.MemberID, Generation: j.Generation,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: j.MemberID, MemberAssignment: []byte("all")}}}
}

func (n *node) sendJoin(instance string) func() *kmsg.JoinGroupResponse {
	req := joinRequest("g")
	req.InstanceID = &instance
	return send[*kmsg.JoinGroupResponse](n, req)
}

// enter makes a static member the only one of group "g".
func (n *node) enter() *kmsg.JoinGroupResponse {
	j := n.sendJoin("a")()
	require.Zero(n.t, j.ErrorCode)
	require.Zero(n.t, send[*kmsg.SyncGroupResponse](n, syncRequest(j))().ErrorCode)
	return j
}

func (n *node) commitAs(j *kmsg.JoinGroupResponse, offset int64) error {
	req := commitRequest("g", offset)
	req.MemberID, req.Generation, req.InstanceID = j.MemberID, j.Generation, new("a")
	return n.sendCommit(req)()
}

func (n *node) describe(group string) kmsg.DescribeGroupsResponseGroup {
	return send[*kmsg.DescribeGroupsResponse](n, &kmsg.DescribeGroupsRequest{Groups: []string{group}})().Groups[0]
}
