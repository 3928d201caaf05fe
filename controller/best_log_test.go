package controller

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/log"
)

func TestAfterARecoveryTheBestLogMayBeOneThatTheMetadataThinksOutOfSync(t *testing.T) {
	// Each log has 10 records of epoch 1, and then its own.
	tail := func(epoch int32, end int64) log.End {
		return log.End{LastEpoch: epoch, End: end, Epochs: []log.EpochStart{{Epoch: 1}, {Epoch: epoch, Offset: 10}}}
	}
	for name, c := range map[string]struct {
		inSync, other log.End
		want          int32
	}{
		"it caught up, and got one record more":         {tail(5, 12), tail(5, 13), 2},
		"it followed a leader that the survivor missed": {tail(5, 12), tail(6, 11), 2},
		"it has the last leader's first record":         {tail(3, 12), tail(5, 11), 2},
		"it lags":                                       {tail(5, 12), tail(5, 11), 1},
		"it has the tail of a deposed leader":           {tail(3, 12), tail(4, 20), 1},
	} {
		s := state{Leader: metadata.NoBroker, LeaderEpoch: 1 << 16, Replicas: []int32{3, 2, 1}, MinISR: 2, Former: []int32{1, 3}, RecoveredEpoch: new(int32(5))}
		in := electionInput{liveBrokers: liveBrokers{1: {}, 3: {}}, ends: map[int32]log.End{1: c.inSync, 2: c.other, 3: {LastEpoch: -1}}}
		require.EqualValues(t, metadata.NoBroker, in.decide(s).Leader, "a replica has yet to start")
		in.liveBrokers[2] = liveBroker{}
		s = in.decide(s)
		require.Equal(t, c.want, s.Leader, name)
		require.Nil(t, s.RecoveredEpoch)
	}
}
