package group

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

func requireID(j *Join) { j.RequireMemberID = true }

func TestALoneMemberStartsAtOnce(t *testing.T) {
	s := newScript(t, Config{})
	require.ErrorIs(t, s.join("", requireID).failure(), rillog.ErrMemberIDRequired) // and is never heard of again

	first := s.join("", requireID)
	require.ErrorIs(t, first.failure(), rillog.ErrMemberIDRequired)
	j := s.join(first.value.MemberID, requireID).ok()
	require.Equal(t, first.value.MemberID, j.Leader)
	require.EqualValues(t, 1, j.Generation)
	require.Equal(t, subscription("orders"), j.Members[0].Metadata)
	require.Equal(t, j.MemberID, string(s.sync(j).ok().Assignment))
	s.wantState(Stable, 1)
}

func TestAnUnusedMemberIDLapsesAndLeavesNothing(t *testing.T) {
	s := newScript(t, Config{})
	id := s.join("", requireID).value.MemberID
	s.pass(session)
	require.ErrorIs(t, s.join(id).failure(), rillog.ErrUnknownMemberID)
	require.Empty(t, s.m.list())
	require.Empty(t, s.log)
	require.Zero(t, s.m.Deadline())
}

func TestTheInitialDelayGathersMembersIntoOneGeneration(t *testing.T) {
	s := newScript(t, Config{InitialRebalanceDelay: 3 * time.Second})
	first := s.join("")
	s.pass(2 * time.Second)
	second := s.join("")
	s.pass(2 * time.Second)
	require.False(t, first.given)
	s.pass(time.Second)
	require.Len(t, first.ok().Members, 2)
	require.EqualValues(t, 1, second.ok().Generation)
}

func TestANewMemberRebalancesTheGroup(t *testing.T) {
	s := newScript(t, Config{})
	first := s.alone()
	joining := s.join("")
	require.False(t, joining.given)
	require.ErrorIs(t, s.m.heartbeat(claim(first)), rillog.ErrRebalanceInProgress)
	require.ErrorIs(t, s.sync(first).failure(), rillog.ErrRebalanceInProgress)

	leader, follower := s.join(first.MemberID).ok(), joining.ok()
	require.Len(t, leader.Members, 2)
	require.Empty(t, follower.Members)
	require.NoError(t, s.m.heartbeat(claim(follower)))
	require.ErrorIs(t, s.m.heartbeat(claim(first)), rillog.ErrRebalanced)

	syncing := s.sync(follower)
	require.False(t, syncing.given)
	s.sync(leader).ok()
	require.Equal(t, follower.MemberID, string(syncing.ok().Assignment))
}

func TestOnlyALeaderOrAChangeRebalancesAStableGroup(t *testing.T) {
	s := newScript(t, Config{})
	leader, follower := s.pair()
	require.Equal(t, follower, s.join(follower.MemberID).ok())
	s.wantState(Stable, 2)
	s.join(leader.MemberID)
	s.wantState(PreparingRebalance, 2)

	s = newScript(t, Config{})
	_, follower = s.pair()
	s.join(follower.MemberID, offering("range", "sticky"))
	s.wantState(PreparingRebalance, 2)
}

func TestTheProtocolIsTheFavouriteOfThoseThatAllOffer(t *testing.T) {
	s := newScript(t, Config{InitialRebalanceDelay: time.Second})
	first := s.join("", offering("own", "range", "sticky"))
	s.join("", offering("sticky", "range"))
	s.join("", offering("other", "sticky", "range"))
	require.ErrorIs(t, s.join("", offering("own")).failure(), rillog.ErrInconsistentGroupProtocol)
	require.ErrorIs(t, s.join("", func(j *Join) { j.ProtocolType = "connect" }).failure(), rillog.ErrInconsistentGroupProtocol)
	s.pass(time.Second)
	require.Equal(t, "sticky", first.ok().Protocol)

	wrong := Sync{Membership: claim(first.value), Protocol: new("range")}
	require.ErrorIs(t, ask(s, func(reply func(Synced, error)) { s.m.sync(wrong, reply) }).failure(), rillog.ErrInconsistentGroupProtocol)
}

func TestBadJoinsAreRefusedAndLeaveNoGroup(t *testing.T) {
	long := strings.Repeat("x", maxName+1)
	for name, c := range map[string]struct {
		edit func(*Join)
		want error
	}{
		"short session":  {func(j *Join) { j.SessionTimeout = time.Second }, rillog.ErrInvalidSessionTimeout},
		"long session":   {func(j *Join) { j.SessionTimeout = time.Hour }, rillog.ErrInvalidSessionTimeout},
		"no protocols":   {offering(), rillog.ErrInconsistentGroupProtocol},
		"no type":        {func(j *Join) { j.ProtocolType = "" }, rillog.ErrInconsistentGroupProtocol},
		"many protocols": {offering(make([]string, maxProtocols+1)...), rillog.ErrInvalidRequest},
		"long protocol":  {offering(long), rillog.ErrInvalidRequest},
		"long instance":  {instance(long), rillog.ErrInvalidRequest},
		"unknown member": {func(j *Join) { j.MemberID = "stranger" }, rillog.ErrUnknownMemberID},
		"huge metadata":  {func(j *Join) { j.Protocols[0].Metadata = make([]byte, maxGroupBytes) }, rillog.ErrGroupMaxSizeReached},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, Config{})
			require.ErrorIs(t, s.join("", c.edit).failure(), c.want)
			require.Empty(t, s.m.list())
		})
	}
}

func TestAFullGroupRefusesNewMembersWithoutARebalance(t *testing.T) {
	s := newScript(t, Config{MaxSize: 2})
	leader, follower := s.pair()
	require.ErrorIs(t, s.join("").failure(), rillog.ErrGroupMaxSizeReached)
	s.wantState(Stable, 2)

	s.env.MaxSize = 1
	s.reload()
	first := s.join(follower.MemberID)
	require.ErrorIs(t, s.join(leader.MemberID).failure(), rillog.ErrGroupMaxSizeReached)
	require.Len(t, first.ok().Members, 1)
}

func TestASilentMemberIsRemovedWhenItsSessionEnds(t *testing.T) {
	s := newScript(t, Config{})
	leader, follower := s.pair()
	s.beat(session-time.Millisecond, claim(follower))
	s.wantState(Stable, 2)
	s.pass(time.Millisecond)
	require.ErrorIs(t, s.m.heartbeat(claim(leader)), rillog.ErrUnknownMemberID)
	require.Equal(t, follower.MemberID, s.join(follower.MemberID).ok().Leader)
}

func TestLeavingRebalancesAndTheLastLeaverWaitsForTheLog(t *testing.T) {
	s := newScript(t, Config{})
	leader, follower := s.pair()
	require.Equal(t, []error{nil, rillog.ErrUnknownMemberID}, s.leave(claim(leader).Identity, Identity{MemberID: "stranger"}).ok())
	s.wantState(PreparingRebalance, 1)

	s.stalled = true
	left := s.leave(claim(follower).Identity)
	require.False(t, left.given)
	s.resume()
	left.ok()
	s.reload()
	s.wantState(Empty, 0)
}

func TestHeartbeatsDoNotExtendTheWaitForAJoin(t *testing.T) {
	s := newScript(t, Config{})
	idler := s.alone()
	joining := s.join("")
	s.beat(rebalance, claim(idler))
	require.Len(t, joining.ok().Members, 1)
	require.ErrorIs(t, s.m.heartbeat(claim(idler)), rillog.ErrUnknownMemberID)
}

func TestHeartbeatsDoNotExtendTheWaitForASync(t *testing.T) {
	s := newScript(t, Config{})
	leader, follower := s.joinPair()
	syncing := s.sync(follower)
	s.beat(rebalance, claim(leader))
	require.ErrorIs(t, syncing.failure(), rillog.ErrRebalanceInProgress)
	require.Equal(t, follower.MemberID, s.join(follower.MemberID).ok().Leader)

	s = newScript(t, Config{})
	leader, follower = s.joinPair()
	s.sync(leader).ok()
	s.beat(rebalance, claim(leader), claim(follower))
	require.ErrorIs(t, s.m.heartbeat(claim(follower)), rillog.ErrUnknownMemberID)
}

func TestAMemberThatVanishesMidJoinHoldsNobodyUpForGood(t *testing.T) {
	s := newScript(t, Config{})
	first := s.alone()
	s.join("", requireID)
	rejoining := s.join(first.MemberID)
	require.False(t, rejoining.given)
	s.pass(session)
	require.Len(t, rejoining.ok().Members, 1)

	s = newScript(t, Config{})
	slow := s.alone(func(j *Join) { j.RebalanceTimeout = day })
	isNew := s.join("")
	s.beat(newMemberTimeout, claim(slow))
	require.ErrorIs(t, isNew.failure(), rillog.ErrUnknownMemberID)
}

func TestARepeatedRequestReleasesTheOneBefore(t *testing.T) {
	s := newScript(t, Config{})
	leader, follower := s.joinPair()
	first, second := s.sync(follower), s.sync(follower)
	require.ErrorIs(t, first.failure(), rillog.ErrRebalanceInProgress)
	s.sync(leader).ok()
	second.ok()

	early, late := s.join(leader.MemberID), s.join(leader.MemberID)
	require.ErrorIs(t, early.failure(), rillog.ErrRebalanceInProgress)
	s.join(follower.MemberID).ok()
	late.ok()
}

func TestAssignmentsAreHandedOutOnlyOnceStored(t *testing.T) {
	s := newScript(t, Config{})
	leader, follower := s.joinPair()
	s.stalled, s.refusal = true, rillog.ErrDiskFull
	before, leading, after := s.sync(follower), s.sync(leader), s.sync(follower)
	s.pass(2 * session)
	require.False(t, before.given || leading.given || after.given)
	s.resume()
	require.Equal(t, errcode.Of(rillog.ErrCoordinatorNotAvailable), errcode.Of(leading.failure()))
	require.ErrorIs(t, before.failure(), rillog.ErrDiskFull)
	require.ErrorIs(t, after.failure(), rillog.ErrRebalanceInProgress)

	s.refusal = nil
	s.join(follower.MemberID)
	leader = s.join(leader.MemberID).ok()
	s.sync(leader).ok()
	want := s.m.describe("g")
	s.reload()
	require.Equal(t, want, s.m.describe("g"))
	require.NoError(t, s.m.heartbeat(claim(leader)))
}

func TestOversizedAssignmentsAreRefused(t *testing.T) {
	s := newScript(t, Config{})
	j := s.join("").ok()
	req := Sync{Membership: claim(j), Assignments: map[string][]byte{j.MemberID: make([]byte, maxGroupBytes+1)}}
	require.ErrorIs(t, ask(s, func(reply func(Synced, error)) { s.m.sync(req, reply) }).failure(), rillog.ErrGroupMaxSizeReached)
	require.Empty(t, s.log)
}

func TestAnEmptyGroupIsStoredOnceThereIsRoom(t *testing.T) {
	s := newScript(t, Config{})
	j := s.alone()
	s.refusal = rillog.ErrDiskFull
	s.leave(claim(j).Identity).ok()
	s.pass(time.Minute)
	s.refusal = nil
	s.pass(storeRetry)
	s.reload()
	s.wantState(Empty, 0)
}

func TestMembersThatDiedWithTheBrokersProcessAreNotWaitedFor(t *testing.T) {
	inProcess := func(j *Join) { j.ClientHost = "" }
	s := newScript(t, Config{})
	s.alone(inProcess)
	s.reload()
	s.wantState(Stable, 1)
	s.env.process = newProcess(2)
	s.reload()
	s.wantState(Stable, 1)

	s.env.process = newProcess(1)
	s.reload()
	require.Len(t, s.join("", inProcess).ok().Members, 1)
}

func TestUnusedMemberIDsAreBoundedAndCanBeGivenBack(t *testing.T) {
	s := newScript(t, Config{MaxSize: 1})
	id := s.join("", requireID).value.MemberID
	require.ErrorIs(t, s.join("", requireID).failure(), rillog.ErrCoordinatorNotAvailable)
	require.Equal(t, []error{nil}, s.leave(Identity{MemberID: id}).ok())
	require.ErrorIs(t, s.join("", requireID).failure(), rillog.ErrMemberIDRequired)
}

func TestRequestsThatWaitForAGroupsWriteAreBounded(t *testing.T) {
	s := newScript(t, Config{})
	j := s.join("").ok()
	s.stalled = true
	s.sync(j)
	for range maxDeferred {
		require.False(t, s.fetch().given)
	}
	require.ErrorIs(t, s.fetch().failure(), rillog.ErrCoordinatorNotAvailable)
	require.NoError(t, s.m.heartbeat(claim(j)))
}

func TestSettingsOutOfRangeAreNamed(t *testing.T) {
	require.NoError(t, Config{}.Validate())
	for name, cfg := range map[string]Config{
		"group.max.session.timeout.ms": {MaxSessionTimeout: time.Second},
		"offset.metadata.max.bytes":    {OffsetMetadataMaxBytes: 1 << 15},
		"offsets.retention.minutes":    {OffsetsRetention: -1},
	} {
		require.ErrorIs(t, cfg.Validate(), rillog.ErrInvalidConfig)
		require.ErrorContains(t, cfg.Validate(), name)
	}
}
