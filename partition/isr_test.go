package partition

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

const maxLag = 10 * time.Second

// script is broker 1 leading replicas 1, 2 and 3, with everything it writes synced at once.
type script struct {
	*isrTracker
	t              *testing.T
	role           Role
	review         ISRReview
	watermark, end int64
	asked          Proposal
}

func lead(t *testing.T, watermark, end int64, minISR int32, members ...int32) *script {
	s := &script{t: t, watermark: watermark, end: end, role: Role{Leader: 1, Replicas: []int32{1, 2, 3}, ISR: members, MinISR: minISR}}
	s.review = ISRReview{Now: time.Unix(1e9, 0), MaxLag: maxLag, Followers: map[int32]FetchTimes{}}
	s.isrTracker = newISRTracker(s.role, end, s.review.Now)
	return s
}

func (s *script) pass(d time.Duration) { s.review.Now = s.review.Now.Add(d) }

func (s *script) write(n int64) {
	s.appended(s.end, s.review.Now)
	s.end += n
}

func (s *script) hear(id int32) { s.review.Followers[id] = FetchTimes{LastFetch: s.review.Now} }

func (s *script) synced(id int32, offset int64) {
	s.hear(id)
	s.report(BrokerSession{ID: id, Epoch: 100 + int64(id)}, Position{PartitionEpoch: s.role.PartitionEpoch, Synced: offset, End: offset}, s.end, s.review.Now)
	s.committed()
}

func (s *script) committed() int64 {
	s.watermark = max(s.watermark, s.isrTracker.watermark(s.end))
	return s.watermark
}

func (s *script) wantProposal(want ...int32) {
	s.t.Helper()
	members, _ := s.isrTracker.review(s.review, s.committed(), s.end)
	var got []int32
	for _, m := range members {
		got = append(got, m.ID)
	}
	if require.Equal(s.t, want, got); got != nil {
		s.asked = Proposal{PartitionEpoch: s.role.PartitionEpoch, ISR: members}
	}
}

func (s *script) commit(members ...int32) {
	s.role.ISR = members
	s.role.PartitionEpoch++
	s.isrTracker.commit(s.role, s.review.Now)
}

func (s *script) answer(err error, partitionEpoch int32) {
	s.handleResult(s.asked, ProposalResult{Code: errcode.Of(err), Partition: State{PartitionEpoch: partitionEpoch}}, s.review)
}

func TestTheWatermarkIsTheLowestSyncedOffsetInTheISR(t *testing.T) {
	s := lead(t, 0, 0, 2, 1, 2, 3)
	s.write(10)
	s.synced(2, 10)
	require.Zero(t, s.committed(), "broker 3 has not reported")
	s.report(BrokerSession{ID: 3}, Position{Synced: 4, End: 10}, s.end, s.review.Now)
	require.EqualValues(t, 4, s.committed(), "what is fetched does not count")
	require.EqualValues(t, 10, s.endOf(3))
	s.synced(3, 10)
	require.EqualValues(t, 7, s.isrTracker.watermark(7), "nor does what the leader has not synced")
}

func TestTheWatermarkStandsStillBelowTheMinimum(t *testing.T) {
	s := lead(t, 0, 0, 2, 1)
	s.write(5)
	s.synced(2, 5)
	s.wantProposal(1, 2)
	require.False(t, s.hasMinISR())
	require.Zero(t, s.committed())
	s.commit(1, 2)
	require.EqualValues(t, 5, s.committed())
}

func TestAFollowerLeavesOnlyWhenItHasBeenBehindForTooLong(t *testing.T) {
	s := lead(t, 0, 0, 2, 1, 2, 3)
	s.synced(2, 0)
	s.synced(3, 0)
	s.pass(time.Hour)
	s.wantProposal()
	_, again := s.isrTracker.review(s.review, 0, 0)
	require.False(t, again, "an idle partition needs no review")

	s.hear(2)
	s.hear(3)
	s.write(1)
	for range 10 {
		s.pass(time.Second)
		before := s.end
		s.write(1000)
		s.synced(2, before) // always one fetch behind
		s.hear(3)
		s.wantProposal()
	}
	s.pass(time.Millisecond)
	s.wantProposal(1, 2)
	require.Zero(t, s.committed(), "the controller has not agreed")
	s.answer(nil, 1)
	s.wantProposal()
	require.Zero(t, s.committed())
	s.commit(1, 2)
	require.Equal(t, s.end-1000, s.committed())
}

func TestAFollowerThatFellSilentWhileIdleIsNotWaitedForAgain(t *testing.T) {
	s := lead(t, 0, 0, 2, 1, 2, 3)
	s.synced(2, 0)
	s.synced(3, 0)
	s.pass(time.Minute)
	s.hear(2)
	s.write(1)
	s.wantProposal(1, 2)
}

func TestAFollowerLeavesWhenTooManyRecordsBehind(t *testing.T) {
	s := lead(t, 0, 0, 1, 1, 2, 3)
	s.review.MaxLagRecords = 4000
	s.write(10_000)
	s.wantProposal()
	s.synced(2, 6000)
	s.synced(3, 3000)
	s.wantProposal(1, 2)
	s.commit(1, 2)
	s.write(1)
	s.synced(3, 6000)
	s.synced(2, 6001)
	s.wantProposal()
}

func TestTheLeadersOwnDelaysAreNotHeldAgainstFollowers(t *testing.T) {
	s := lead(t, 0, 0, 2, 1, 2, 3)
	s.write(1)
	s.pass(time.Minute)
	s.review.ResumedAt = s.review.Now
	s.wantProposal()
	s.pass(time.Minute)
	s.review.Followers[2] = FetchTimes{LastDelayed: s.review.Now}
	s.wantProposal(1, 2)
}

func TestAFollowerJoinsOnlyAtTheWatermarkAndTheEpochsStart(t *testing.T) {
	s := lead(t, 5, 10, 2, 1, 2)
	s.synced(3, 5)
	s.wantProposal()
	s.synced(3, 10)
	s.wantProposal(1, 2, 3)
	require.Equal(t, []BrokerSession{{ID: 1, Epoch: -1}, {ID: 2, Epoch: -1}, {ID: 3, Epoch: 103}}, s.asked.ISR)
}

func TestARemovedFollowerMustReportAgainToJoin(t *testing.T) {
	s := lead(t, 0, 0, 2, 1, 2, 3)
	s.synced(2, 0)
	s.synced(3, 0)
	s.commit(1, 2)
	s.wantProposal()
	s.synced(3, 0)
	s.detach(3, false)
	s.wantProposal()
	s.synced(3, 0)
	s.wantProposal(1, 2, 3)
}

func TestAProposedMemberHoldsTheWatermarkUntilNoCopyOfTheProposalCanSucceed(t *testing.T) {
	s := lead(t, 0, 0, 1, 1)
	s.synced(3, 0)
	s.wantProposal(1, 3)
	s.write(5)
	s.synced(2, 5)
	s.wantProposal(1, 3) // one at a time, and repeated while unanswered
	require.Zero(t, s.committed())

	s.answer(rillog.ErrIneligibleReplica, 0)
	require.Zero(t, s.committed())
	s.wantProposal(1)
	s.answer(nil, 1)
	s.commit(1)
	require.EqualValues(t, 5, s.committed())

	s.synced(3, 5)
	s.wantProposal(1, 2)
	s.commit(1, 2)
	s.pass(time.Second)
	s.wantProposal(1, 2, 3)
}

func TestARefusalThatComesAfterItsRoleStillDelaysTheNextAttempt(t *testing.T) {
	s := lead(t, 0, 0, 1, 1)
	s.synced(3, 0)
	s.wantProposal(1, 3)
	s.commit(1)
	s.answer(rillog.ErrIneligibleReplica, 1)
	s.synced(3, 0)
	s.wantProposal()
}

func TestAFollowerCanJoinUnderSteadyLoadAndCannotStallIt(t *testing.T) {
	chase := func() *script {
		s := lead(t, 0, 0, 1, 1)
		for range 3 {
			before := s.end
			s.write(10)
			s.committed()
			s.synced(2, before)
		}
		s.wantProposal()
		s.write(10)
		require.EqualValues(t, 30, s.committed())
		return s
	}
	s := chase()
	s.synced(2, 30)
	s.wantProposal(1, 2)

	s = chase()
	s.pass(2 * time.Second)
	s.wantProposal()
	require.EqualValues(t, 40, s.committed())
}

func TestAFollowerThatGivesUpLeavesAtOnceAndReturnsByMakingProgress(t *testing.T) {
	s := lead(t, 0, 0, 1, 1, 2)
	s.synced(2, 0)
	s.write(5)
	s.detach(2, true)
	s.synced(2, 0)
	s.wantProposal(1)
	s.commit(1)
	s.synced(2, 5)
	s.wantProposal(1, 2)
}
