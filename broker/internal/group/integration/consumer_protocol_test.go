package integration_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

type heartbeatRequest = kmsg.ConsumerGroupHeartbeatRequest

// reader is a static member of group "g" on the consumer protocol, and so outlasts a reboot.
type reader struct {
	*node
	id, instance string
	epoch        int32
	assigned     []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (n *node) reader(id string) *reader { return &reader{node: n, id: id, instance: id} }

// beat says that the member owns just what it was last assigned.
func (r *reader) beat(edits ...func(*heartbeatRequest)) error {
	req := &heartbeatRequest{Group: "g", MemberID: r.id, InstanceID: &r.instance, MemberEpoch: r.epoch, RebalanceTimeoutMillis: 20_000,
		SubscribedTopicNames: []string{"orders"}, Topics: append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, r.assigned...)}
	for _, edit := range edits {
		edit(req)
	}
	resp := send[*kmsg.ConsumerGroupHeartbeatResponse](r.node, req)()
	if resp.ErrorCode != 0 {
		return errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
	}
	if r.epoch = resp.MemberEpoch; resp.Assignment != nil {
		r.assigned = nil
		for _, t := range resp.Assignment.Topics {
			r.assigned = append(r.assigned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
	return nil
}

// want sends a heartbeat, after which the member must have partitions of so many topics.
func (r *reader) want(topics int, edits ...func(*heartbeatRequest)) {
	r.t.Helper()
	require.NoError(r.t, r.beat(edits...))
	require.Len(r.t, r.assigned, topics)
}

func (r *reader) commitAt(epoch int32, offset int64) error {
	req := commitRequest("g", offset)
	req.MemberID, req.Generation = r.id, epoch
	return r.sendCommit(req)()
}

// byRange has the member with the least instance id get the one partition.
func byRange(req *heartbeatRequest) { req.ServerAssignor = new("range") }

func TestAPartitionIsHandedOnOnlyOnceItIsGivenUpAndEachStepSurvivesPowerLoss(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1)).find()
		old, next := n.reader("b"), n.reader("a")
		old.want(1, byRange)
		epoch := old.epoch
		for _, step := range []func(){
			func() { next.want(0) },
			func() { old.want(0) },
			func() { next.want(0) },
			func() { require.NoError(t, old.commitAt(epoch, 5), "it has yet to give the partition up") },
			func() { old.want(0) },
			func() { next.want(1) },
			func() { require.ErrorIs(t, old.commitAt(epoch, 6), rillog.ErrStaleMemberEpoch) },
		} {
			n.reboot(n.disk.PowerOff())
			step()
		}
		n.wantOffset("g", 5)
	})
}

func TestAnEarlierEpochCommitsWhatTheMemberHasHeldSince(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1)).find()
		owner := n.reader("a")
		owner.want(1)
		epoch := owner.epoch
		n.reader("b").want(0)
		owner.want(1)
		require.Greater(t, owner.epoch, epoch)
		n.reboot(n.disk.PowerOff())
		require.NoError(t, owner.commitAt(epoch, 1))
		require.ErrorIs(t, owner.commitAt(epoch-1, 2), rillog.ErrStaleMemberEpoch)
		require.ErrorIs(t, owner.commitAt(owner.epoch+1, 2), rillog.ErrStaleMemberEpoch)
		require.ErrorIs(t, n.commit("g", 2), rillog.ErrUnknownMemberID)
		n.wantOffset("g", 1)
	})
}

func TestAMemberThatIsSilentOrKeepsARevokedPartitionIsRemoved(t *testing.T) {
	for name, c := range map[string]struct {
		after time.Duration
		beats bool
	}{"silent": {45 * time.Second, false}, "keeps": {20 * time.Second, true}} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, func(t *testing.T, cfg broker.Config) {
				n := start(t, cfg, simdisk.New(1)).find()
				old, next := n.reader("b"), n.reader("a")
				old.want(1, byRange)
				owned := old.assigned
				keep := func(req *heartbeatRequest) { req.Topics = owned }
				for range c.after / time.Second {
					if next.want(0); c.beats {
						old.want(0, keep)
					}
					time.Sleep(time.Second + time.Millisecond)
				}
				next.want(1)
				require.Error(t, old.beat(keep))
				require.ErrorIs(t, old.commitAt(old.epoch, 1), rillog.ErrUnknownMemberID)
			})
		})
	}
}

func TestAPatternFollowsTheTopicsWhoseWholeNameItMatches(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1)).find()
		r, unchanged := n.reader("a"), func(req *heartbeatRequest) { req.SubscribedTopicNames = nil }
		r.want(1, unchanged, func(req *heartbeatRequest) { req.SubscribedTopicRegex = new("orders|audit") })
		for _, name := range []string{"audit", "orders-2", "old-audit"} {
			require.NoError(t, n.b.Controller().CreateTopic(t.Context(), controller.Topic{Name: name, Partitions: 1}))
		}
		r.want(2, unchanged)
		n.reboot(n.disk.PowerOff())
		require.NoError(t, n.b.Controller().DeleteTopic(t.Context(), "orders"))
		r.want(1, unchanged)
	})
}

func TestEachDifferentPatternCountsTowardsTheGroupsSize(t *testing.T) {
	long := func(letter string) func(*heartbeatRequest) { // 2.4 MiB
		return func(req *heartbeatRequest) { req.SubscribedTopicRegex = new(strings.Repeat(letter+"{1000}", 10)) }
	}
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1)).find()
		a, b, c := n.reader("a"), n.reader("b"), n.reader("c")
		require.NoError(t, a.beat(long("a")))
		require.NoError(t, b.beat(long("b")))
		require.ErrorIs(t, c.beat(long("c")), rillog.ErrGroupMaxSizeReached)
		n.reboot(n.disk.PowerOff())
		require.ErrorIs(t, c.beat(long("c")), rillog.ErrGroupMaxSizeReached)
		require.NoError(t, c.beat(long("a")), "a shared pattern counts once")
		require.ErrorIs(t, c.beat(long("c")), rillog.ErrGroupMaxSizeReached)
		require.NoError(t, b.beat(func(req *heartbeatRequest) { req.SubscribedTopicRegex = new("") }))
		require.NoError(t, c.beat(long("c")))
	})
}

func TestABadHeartbeatIsRefusedAndMakesNoGroup(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1)).find()
		for name, c := range map[string]struct {
			want error
			edit func(*heartbeatRequest)
		}{
			"no member id":       {rillog.ErrInvalidRequest, func(r *heartbeatRequest) { r.MemberID = "" }},
			"a long rack":        {rillog.ErrInvalidRequest, func(r *heartbeatRequest) { r.RackID = new(strings.Repeat("r", 1025)) }},
			"no subscription":    {rillog.ErrInvalidRequest, func(r *heartbeatRequest) { r.SubscribedTopicNames = nil }},
			"epoch -3":           {rillog.ErrInvalidRequest, func(r *heartbeatRequest) { r.MemberEpoch = -3 }},
			"an unknown member":  {rillog.ErrUnknownMemberID, func(r *heartbeatRequest) { r.MemberEpoch = 1 }},
			"another assignor":   {rillog.ErrUnsupportedAssignor, func(r *heartbeatRequest) { r.ServerAssignor = new("sticky") }},
			"a broken pattern":   {rillog.ErrInvalidRegularExpression, func(r *heartbeatRequest) { r.SubscribedTopicRegex = new("a)|(b") }},
			"a pattern too long": {rillog.ErrInvalidRegularExpression, func(r *heartbeatRequest) { r.SubscribedTopicRegex = new("(abcdefghijk){1000}") }},
		} {
			require.ErrorIs(t, n.reader("a").beat(c.edit), c.want, name)
		}
		require.Empty(t, send[*kmsg.ListGroupsResponse](n, new(kmsg.ListGroupsRequest))().Groups)
	})
}
