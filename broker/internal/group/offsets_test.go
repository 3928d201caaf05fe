package group

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

// hourly keeps offsets for an hour, and looks every minute.
var hourly = Config{OffsetsRetention: time.Hour, OffsetsRetentionCheckInterval: time.Minute}

func TestAZombieCannotCommitOverItsSuccessor(t *testing.T) {
	s := newScript(t, Config{})
	zombie := s.alone()
	joining := s.join("")
	require.NoError(t, s.commit(claim(zombie), orders, 50), "a member commits as it gives up its partitions")
	s.pass(session)
	successor := joining.ok()
	require.ErrorIs(t, s.commit(claim(successor), orders, 150), rillog.ErrRebalanceInProgress)
	s.sync(successor).ok()
	require.NoError(t, s.commit(claim(successor), orders, 200))

	stale := claim(successor)
	stale.Generation--
	for range 2 {
		require.ErrorIs(t, s.commit(claim(zombie), orders, 100), rillog.ErrUnknownMemberID)
		require.ErrorIs(t, s.commit(stale, orders, 100), rillog.ErrRebalanced)
		require.ErrorIs(t, s.commit(outsider, orders, 100), rillog.ErrUnknownMemberID)
		s.wantOffset(orders, 200)
		s.reload()
	}
}

func TestEachOffsetOfACommitIsJudgedAlone(t *testing.T) {
	s := newScript(t, Config{OffsetMetadataMaxBytes: 4})
	require.ErrorIs(t, s.commit(Membership{Group: "g", Generation: 1}, orders, 1), rillog.ErrRebalanced)
	good := Offset{TopicPartition: orders, Offset: 7, LeaderEpoch: 3, Metadata: "note"}
	errs := s.send(Commit{Membership: outsider, Offsets: []Offset{
		{TopicPartition: rillog.TopicPartition{Topic: "missing"}}, good, {TopicPartition: audit, Metadata: "too long"},
	}}).ok()
	require.Equal(t, []error{rillog.ErrUnknownTopicOrPartition, nil, rillog.ErrOffsetMetadataTooLarge}, errs)
	require.Equal(t, []Offset{good}, s.fetch().ok())
	require.Equal(t, []Offset{{TopicPartition: audit, Offset: -1, LeaderEpoch: -1}, good}, s.fetch(audit, orders).ok())
	s.wantState(Empty, 0)
}

func manyOffsets(n int, note string) Commit {
	req := Commit{Membership: outsider}
	for p := range n {
		req.Offsets = append(req.Offsets, Offset{TopicPartition: rillog.TopicPartition{Topic: "orders", Partition: int32(p)}, Metadata: note})
	}
	return req
}

func TestAnOversizedCommitIsRefusedWhole(t *testing.T) {
	s := newScript(t, Config{})
	require.ErrorIs(t, s.send(manyOffsets(2000, strings.Repeat("x", 4096))).failure(), rillog.ErrInvalidCommitOffsetSize)
	require.Empty(t, s.m.list())
}

func TestAFetchSeesEarlierCommitsUnlessTheyFailed(t *testing.T) {
	s := newScript(t, Config{})
	s.stalled = true
	committing, fetching := s.send(commitOf(outsider, orders, 1)), s.fetch(orders)
	require.False(t, committing.given || fetching.given)
	s.resume()
	require.EqualValues(t, 1, fetching.ok()[0].Offset)

	s.refusal = rillog.ErrDiskFull
	require.Equal(t, errcode.Of(rillog.ErrCoordinatorNotAvailable), errcode.Of(s.commit(outsider, orders, 2)))
	s.wantOffset(orders, 1)
}

func TestOffsetsOfALiveSubscriptionNeverExpire(t *testing.T) {
	s := newScript(t, hourly)
	j := s.alone()
	require.NoError(t, s.commit(claim(j), orders, 1))
	require.NoError(t, s.commit(claim(j), audit, 2))
	s.beat(2*time.Hour, claim(j))
	s.wantOffset(audit, -1)

	s.reload()
	s.beat(2*time.Hour, claim(j))
	s.wantOffset(orders, 1)
}

func TestRetentionCountsFromWhenTheGroupEmptiedEvenAcrossAFailover(t *testing.T) {
	s := newScript(t, hourly)
	j := s.alone()
	require.NoError(t, s.commit(claim(j), orders, 1))
	s.beat(2*time.Hour, claim(j))
	s.leave(claim(j).Identity).ok()
	s.pass(30 * time.Minute)
	s.reload()
	s.pass(29 * time.Minute)
	s.wantOffset(orders, 1)

	s.pass(time.Minute)
	s.wantState(Dead, 0)
	require.Empty(t, compact(s.log, false))
}

func TestNothingExpiresDuringARebalanceOrForAnUnknownSubscription(t *testing.T) {
	s := newScript(t, hourly)
	j := s.alone(func(j *Join) { j.RebalanceTimeout = day })
	require.NoError(t, s.commit(claim(j), audit, 1))
	s.join("")
	s.beat(2*time.Hour, claim(j))
	s.wantState(PreparingRebalance, 1)
	s.wantOffset(audit, 1)

	for _, opaque := range []func(*Join){
		func(j *Join) { j.ProtocolType = "connect" },
		func(j *Join) { j.Protocols[0].Metadata = []byte("garbled") },
	} {
		s = newScript(t, hourly)
		j = s.alone(opaque)
		require.NoError(t, s.commit(claim(j), audit, 1))
		s.beat(2*time.Hour, claim(j))
		s.wantOffset(audit, 1)
	}
}

func TestNothingExpiresWhileTheEmptyingIsNotStored(t *testing.T) {
	s := newScript(t, hourly)
	j := s.alone()
	require.NoError(t, s.commit(claim(j), orders, 1))
	s.beat(2*time.Hour-time.Second, claim(j))
	s.refusal = rillog.ErrDiskFull
	s.leave(claim(j).Identity).ok()
	s.refusal = nil
	s.pass(time.Minute)
	s.wantOffset(orders, 1)
}

func TestOffsetsWithoutMembersExpireOneByOne(t *testing.T) {
	s := newScript(t, hourly)
	require.NoError(t, s.commit(outsider, orders, 1))
	chosen := commitOf(outsider, audit, 2)
	chosen.RetentionMs = (2 * time.Hour).Milliseconds()
	s.send(chosen).ok()
	s.reload()
	s.pass(time.Hour)
	s.wantOffset(orders, -1)
	s.wantOffset(audit, 2)
	s.pass(time.Hour)
	s.wantState(Dead, 0)
}

func TestExpiryDoesNotOvertakeACommitUnderWay(t *testing.T) {
	s := newScript(t, hourly)
	require.NoError(t, s.commit(outsider, orders, 1))
	s.pass(time.Hour - time.Second)
	s.stalled = true
	s.send(commitOf(outsider, orders, 2))
	s.pass(time.Second)
	s.resume()
	s.wantOffset(orders, 2)
}

func TestAJumpOfTheClockExpiresNothing(t *testing.T) {
	s := newScript(t, hourly)
	require.NoError(t, s.commit(outsider, orders, 1))
	s.now.Wall -= (365 * day).Milliseconds()
	s.pass(time.Minute)
	require.NoError(t, s.commit(outsider, audit, 2))
	s.now.Wall += (2 * 365 * day).Milliseconds()
	s.pass(30 * time.Minute)
	s.wantOffset(orders, 1)
	s.wantOffset(audit, 2)
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	s := newScript(t, hourly)
	j := s.alone()
	require.NoError(t, s.commit(claim(j), orders, 1))
	require.NoError(t, s.commit(claim(j), audit, 2))
	s.topics = map[string]rillog.TopicID{"orders": {9}}
	for range 2 {
		s.wantOffset(orders, -1)
		require.Empty(t, s.fetch().ok())
		s.reload()
	}
	s.beat(time.Minute, claim(j))
	require.Len(t, compact(s.log, false), 1, "only the group is left")
}

func TestOffsetsAreKeptWhileTheBrokerKnowsNoTopics(t *testing.T) {
	s := newScript(t, hourly)
	require.NoError(t, s.commit(outsider, orders, 1))
	s.topics = nil
	s.pass(10 * time.Minute)
	s.wantOffset(orders, 1)
}

func TestOnlyAnEmptyGroupIsDeleted(t *testing.T) {
	s := newScript(t, Config{})
	require.ErrorIs(t, s.deleteGroup().failure(), rillog.ErrGroupNotFound)
	j := s.alone()
	require.ErrorIs(t, s.deleteGroup().failure(), rillog.ErrGroupNotEmpty)
	s.leave(claim(j).Identity).ok()
	s.refusal = rillog.ErrDiskFull
	require.ErrorIs(t, s.deleteGroup().failure(), rillog.ErrCoordinatorNotAvailable)
	s.wantState(Empty, 0)

	s.stalled, s.refusal = true, nil
	s.send(manyOffsets(2*tombstonesPerWrite+1, ""))
	deleting, joining := s.deleteGroup(), s.join("")
	s.resume()
	deleting.ok()
	require.Empty(t, compact(s.log, false))
	require.EqualValues(t, 1, joining.ok().Generation, "a later join finds a new group")
}

func TestOnlyOffsetsThatNoMemberReadsAreDeleted(t *testing.T) {
	s := newScript(t, Config{})
	require.ErrorIs(t, s.deleteOffsets(orders).failure(), rillog.ErrGroupNotFound)
	j := s.alone()
	require.NoError(t, s.commit(claim(j), orders, 1))
	require.NoError(t, s.commit(claim(j), audit, 2))
	require.Equal(t, []error{rillog.ErrGroupSubscribedToTopic, nil, rillog.ErrUnknownTopicOrPartition},
		s.deleteOffsets(orders, audit, rillog.TopicPartition{Topic: "missing"}).ok())
	s.reload()
	s.wantOffset(orders, 1)
	s.wantOffset(audit, -1)

	s = newScript(t, Config{})
	s.alone(func(j *Join) { j.ProtocolType = "connect" })
	require.ErrorIs(t, s.deleteOffsets(orders).failure(), rillog.ErrGroupNotEmpty)
}
