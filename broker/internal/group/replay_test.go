package group

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/test/exhaustive"
)

func TestGroupsArePlacedByJavasHash(t *testing.T) {
	const many = 1<<31 - 1
	for id, want := range map[string]int32{
		"":                   0,
		"hello":              99162322,
		"consumer-group":     1738392088, // negative in Java
		"polygenelubricants": 0,          // the lowest int
		"😀":                  0xD83D*31 + 0xDE00,
	} {
		require.Equal(t, want, statelog.PartitionOf(id, many), id)
	}
	require.EqualValues(t, 99162322%16, statelog.PartitionOf("hello", 16))
}

func TestReplayTakesWhatCompactionAndKafkaLeave(t *testing.T) {
	s := newScript(t, Config{})
	old := kmsg.OffsetCommitValue{Version: 1, Offset: 5, Metadata: "old", CommitTimestamp: s.now.Wall, ExpireTimestamp: -1}
	s.log = []statelog.Record{
		{Key: offsetKey("gone", orders)},
		{Key: groupKey("gone")},
		{Key: offsetKey("g", orders), Value: old.AppendTo(nil)},
		{Key: []byte{0, 3, 1, 2}, Value: []byte("a newer protocol's")},
		{Key: groupKey("g"), Value: (&kmsg.GroupMetadataValue{ProtocolType: "consumer", Generation: 4}).AppendTo(nil)},
	}
	s.reload()
	require.Equal(t, []Description{{Group: "g", Type: Classic, State: Empty, ProtocolType: "consumer"}}, s.m.list())
	require.Equal(t, []Offset{{TopicPartition: orders, Offset: 5, LeaderEpoch: -1, Metadata: "old"}}, s.fetch().ok())
	require.EqualValues(t, 5, s.join("").ok().Generation)

	require.ErrorIs(t, s.m.Apply(statelog.Record{}), rillog.ErrCorrupt)
	require.ErrorIs(t, s.m.Apply(statelog.Record{Key: groupKey("g"), Value: []byte{0, 3}}), rillog.ErrCorrupt)
	require.ErrorIs(t, s.m.Apply(statelog.Record{Key: groupKey("g"), Value: []byte{0, 99}}), rillog.ErrNewerFormat)
}

func FuzzLoad(f *testing.F) {
	s := newScript(f, hourly)
	require.NoError(f, s.commit(claim(s.alone(instance("a"))), orders, 1))
	for _, r := range s.log {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		s := newScript(t, hourly)
		r := statelog.Record{Key: key, Value: value}
		if s.m.Apply(r) != nil {
			return
		}
		s.log = append(s.log, r)
		s.reload()
		joining := s.join("", instance("a"))
		s.pass(newMemberTimeout)
		require.True(t, joining.given || s.m.groups["g"].rebalanceTimeout() > newMemberTimeout)
	})
}

// TestMemoryMatchesTheLog plays random clients against a disk that stalls and fills.
func TestMemoryMatchesTheLog(t *testing.T) {
	for seed := uint64(0); seed < 100; seed += exhaustive.Step[uint64](11) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			s := newScript(t, Config{MaxSize: 4, OffsetsRetention: time.Minute, OffsetsRetentionCheckInterval: 20 * time.Second,
				InitialRebalanceDelay: time.Duration(seed%2) * time.Second})
			var answered []*bool
			for range 200 {
				if rng.IntN(50) == 0 {
					s.reload()
					answered = nil
				}
				if given := s.randomStep(rng); given != nil {
					answered = append(answered, given)
				}
				s.wantSameAsLog()
			}

			s.refusal = nil
			s.resume()
			s.pass(time.Hour)
			require.False(t, slices.ContainsFunc(answered, func(given *bool) bool { return !*given }), "a request was never answered")
			require.Empty(t, s.m.groups)
			require.Empty(t, compact(s.log, false))
		})
	}
}

// randomStep returns where to look for the answer, if it made a request.
func (s *script) randomStep(rng *rand.Rand) *bool {
	var someone Joined
	static := func(*Join) {}
	if g := s.m.groups["g"]; g != nil && len(g.members) > 0 {
		mb := g.members[rng.IntN(len(g.members))]
		someone = Joined{MemberID: mb.MemberID, Generation: g.generation, Members: g.describe(false)}
		static = func(j *Join) { j.InstanceID = mb.InstanceID }
	}
	tp := []rillog.TopicPartition{orders, audit}[rng.IntN(2)]
	protocols := offering([][]string{{"range"}, {"range"}, {"sticky", "range"}, {"sticky"}}[rng.IntN(4)]...)
	switch rng.IntN(20) {
	case 0:
		return &s.join("", protocols, func(j *Join) { j.RequireMemberID = rng.IntN(3) == 0 }).given
	case 1:
		return &s.join("", protocols, instance(fmt.Sprint(rng.IntN(2)))).given
	case 2, 3, 4:
		return &s.join(someone.MemberID, protocols, static).given
	case 5, 6, 7, 8:
		return &s.sync(someone).given
	case 9, 10:
		return &s.send(commitOf(claim(someone), tp, rng.Int64())).given
	case 11:
		return &s.send(commitOf(outsider, tp, rng.Int64())).given
	case 12:
		return &s.leave(claim(someone).Identity).given
	case 13:
		return &s.deleteGroup().given
	case 14:
		return &s.deleteOffsets(tp).given
	case 15:
		return &s.fetch().given
	case 16:
		s.stalled, s.refusal = rng.IntN(3) == 0, []error{nil, nil, nil, rillog.ErrDiskFull}[rng.IntN(4)]
		s.flush()
	case 17:
		if len(s.queue) > 0 {
			s.finishWrite()
		}
	default:
		s.beat(time.Duration(rng.IntN(15_000))*time.Millisecond, claim(someone))
	}
	return nil
}

func (s *script) wantSameAsLog() {
	live := s.m.groups["g"]
	if live == nil {
		live = newGroup("g")
	}
	for _, log := range [][]statelog.Record{s.log, compact(s.log, true), compact(s.log, false)} {
		m := s.load(log)
		loaded := m.ensure("g")
		require.Equal(s.t, live.offsets, loaded.offsets)
		require.Equal(s.t, live.stored, loaded.stored)
		if live.state == Stable {
			require.Equal(s.t, s.m.describe("g"), m.describe("g"))
			require.Equal(s.t, live.generation, loaded.generation)
			require.Equal(s.t, live.leader.MemberID, loaded.leader.MemberID)
		}
	}
}
