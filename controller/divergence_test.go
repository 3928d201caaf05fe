package controller

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

func TestLossyEpochIsRecordedFromLevel2(t *testing.T) {
	three := []int32{1, 2, 3}
	unrecorded := state{Leader: 1, LeaderEpoch: 5, Replicas: three, ISR: []int32{1}, ELR: []int32{2}}
	recorded := unrecorded
	recorded.LossyEpoch = new(int32(2))
	lone := state{Leader: 1, LeaderEpoch: 5, Replicas: []int32{1}, ISR: []int32{1}, LossyEpoch: new(int32(2))}
	for name, c := range map[string]struct {
		level  metadata.Level
		before state
		leader int32
		want   *int32
	}{
		"an unclean election at Level1":    {metadata.Level1, unrecorded, 3, nil},
		"the first state after an upgrade": {metadata.Level2, unrecorded, 2, new(int32(5))},
		"a new partition":                  {metadata.Level2, metadata.InitialState(three, false), 1, nil},
		"its second epoch":                 {metadata.Level2, state{Leader: 1, Replicas: three, ISR: three}, 2, new(int32(0))},
		"an eligible leader":               {metadata.Level2, recorded, 2, new(int32(2))},
		"no leader":                        {metadata.Level2, recorded, metadata.NoBroker, new(int32(2))},
		"an unclean election":              {metadata.Level2, recorded, 3, new(int32(6))},
		"a lone replica gains others":      {metadata.Level2, lone, 1, new(int32(5))},
	} {
		next := c.before
		next.Leader, next.LeaderEpoch, next.Replicas = c.leader, c.before.LeaderEpoch+1, three
		require.Equal(t, c.want, withLossyEpoch(c.before, next, c.level).LossyEpoch, name)
	}
}

func TestResignationPassesOverFollowersThatAgreeWithTheLeader(t *testing.T) {
	s := state{Leader: 1, LeaderEpoch: 5, Replicas: []int32{1, 2, 3}, ISR: []int32{1, 2, 3}, MinISR: 2, LossyEpoch: new(int32(0))}
	s, err := resign(s, partition.Resignation{Divergence: partition.Divergence{Leader: 1, Follower: 3}, Agreeing: []int32{2}, LastEpoch: 4})
	require.NoError(t, err)
	s = electionInput{liveBrokers: liveBrokers{1: {}, 2: {}, 3: {}}}.decide(s)
	require.EqualValues(t, 3, s.Leader)
	require.Equal(t, []int32{3}, s.ISR)
	require.Empty(t, s.ELR)
}
