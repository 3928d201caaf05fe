package group

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestAStaticMemberReturnsWithoutARebalance(t *testing.T) {
	s := newScript(t, Config{})
	first := s.alone(instance("a"), requireID)

	second := s.join("", instance("a")).ok()
	require.Equal(t, first.Generation, second.Generation)
	require.NotEqual(t, second.MemberID, second.Leader, "an old client must not assign again")
	require.Equal(t, first.MemberID, string(s.sync(second).ok().Assignment))

	third := s.join("", instance("a"), func(j *Join) { j.CanSkipAssignment = true }).ok()
	require.Equal(t, third.MemberID, third.Leader)
	require.True(t, third.SkipAssignment)
	require.Len(t, third.Members, 1)
	require.Equal(t, first.MemberID, string(s.sync(third).ok().Assignment))
}

func TestAStaticMemberThatReturnsChangedRebalances(t *testing.T) {
	for name, edit := range map[string]func(*Join){
		"protocol": offering("sticky"),
		"topics":   func(j *Join) { j.Protocols[0].Metadata = subscription("audit") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, Config{})
			first := s.alone(instance("a"))
			require.Equal(t, first.Generation+1, s.join("", instance("a"), edit).ok().Generation)
		})
	}
}

func TestAReplacedStaticMemberStaysFencedAfterAFailover(t *testing.T) {
	for name, rebalancing := range map[string]bool{"stable": false, "rebalancing": true} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, Config{})
			old := s.alone(instance("a"))
			if rebalancing {
				s.join("")
			}
			s.stalled = true
			joining := s.join("", instance("a"))
			require.False(t, joining.given, "the new id is not stored yet")
			s.resume()
			successor := joining.ok()

			for range 2 {
				zombie := staticMembership(old, "a")
				require.ErrorIs(t, s.commit(zombie, orders, 100), rillog.ErrFencedInstanceID)
				require.ErrorIs(t, s.m.heartbeat(zombie), rillog.ErrFencedInstanceID)
				require.ErrorIs(t, s.join(old.MemberID, instance("a")).failure(), rillog.ErrFencedInstanceID)
				require.Equal(t, []error{rillog.ErrFencedInstanceID}, s.leave(zombie.Identity).ok())
				s.reload()
			}
			require.Equal(t, successor.MemberID, s.join(successor.MemberID, instance("a")).ok().MemberID)
		})
	}
}

func TestAStaticMemberThatWasRemovedAndCameBackIsNotFencedByAFailover(t *testing.T) {
	s := newScript(t, Config{})
	old := s.alone(instance("a"))
	s.join("", instance("b")) // so the group never empties, and no generation is stored without the old member
	require.Equal(t, []error{nil}, s.leave(Identity{InstanceID: new("a")}).ok())
	joining := s.join("", instance("a"))
	s.join("", instance("b"))
	back := joining.ok()

	s.reload()
	require.ErrorIs(t, s.m.heartbeat(staticMembership(old, "a")), rillog.ErrFencedInstanceID)
	require.Equal(t, back.MemberID, s.join(back.MemberID, instance("a")).ok().MemberID)
}

func TestAReplacementThatCannotBeStoredChangesNothing(t *testing.T) {
	s := newScript(t, Config{})
	old := s.alone(instance("a"))
	s.refusal = rillog.ErrDiskFull
	require.ErrorIs(t, s.join("", instance("a")).failure(), rillog.ErrCoordinatorNotAvailable)
	require.NoError(t, s.m.heartbeat(staticMembership(old, "a")))
}

func TestAParkedJoinOfAReplacedMemberIsFenced(t *testing.T) {
	s := newScript(t, Config{})
	s.alone()
	isWaiting := s.join("", instance("a"))
	s.join("", instance("a"))
	require.ErrorIs(t, isWaiting.failure(), rillog.ErrFencedInstanceID)
}

func TestAnAbsentStaticMemberKeepsItsPlaceUntilItsSessionEnds(t *testing.T) {
	s := newScript(t, Config{})
	s.alone(instance("a"), func(j *Join) { j.SessionTimeout = 2 * rebalance })
	joining := s.join("")
	s.pass(rebalance)
	j := joining.ok()
	require.Equal(t, j.MemberID, j.Leader)
	require.Len(t, j.Members, 2)
	s.sync(j).ok()
	s.beat(rebalance, claim(j))
	s.wantState(PreparingRebalance, 1)
}

func TestAStaticMemberCanBeRemovedByItsInstanceID(t *testing.T) {
	s := newScript(t, Config{})
	s.alone(instance("a"))
	require.Equal(t, []error{rillog.ErrUnknownMemberID, nil}, s.leave(Identity{InstanceID: new("b")}, Identity{InstanceID: new("a")}).ok())
	s.wantState(Empty, 0)
}

func TestNoGenerationBeginsWithOnlyAbsentStaticMembers(t *testing.T) {
	s := newScript(t, Config{})
	first := s.alone(instance("a"), func(j *Join) { j.SessionTimeout = 3 * rebalance })
	s.join("", instance("b"))
	s.leave(Identity{InstanceID: new("b")}).ok()
	s.pass(2 * rebalance)
	s.wantState(PreparingRebalance, 1)
	require.Equal(t, first.Generation+1, s.join("", instance("a")).ok().Generation)
}
