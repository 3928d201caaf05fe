package assign

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/rillog/rillog"
)

// parts reads "a0 b1" as partition 0 of topic a and partition 1 of topic b.
func parts(text string) (all []rillog.TopicPartition) {
	for word := range strings.FieldsSeq(text) {
		all = append(all, rillog.TopicPartition{Topic: word[:1], Partition: int32(word[1] - '0')})
	}
	return all
}

func member(id, topics, owned string, generation int32) Member {
	return Member{ID: id, Topics: strings.Split(topics, ""), Owned: parts(owned), Generation: generation}
}

func TestEachAssignorGivesTheExpectedPlan(t *testing.T) {
	counts := map[string]int{"a": 3, "b": 3, "c": 1}
	pair := []Member{member("y", "ab", "", -1), member("x", "ab", "", -1)}
	for name, tc := range map[string]struct {
		strategy string
		members  []Member
		want     Plan
	}{
		"range favours the first in each topic": {Range, pair, Plan{"x": parts("a0 a1 b0 b1"), "y": parts("a2 b2")}},
		"round-robin carries on across topics":  {RoundRobin, pair, Plan{"x": parts("a0 a2 b1"), "y": parts("a1 b0 b2")}},
		"round-robin passes over the unsubscribed": {
			RoundRobin, []Member{member("x", "a", "", -1), member("y", "ab", "", -1), member("z", "bcd", "", -1)},
			Plan{"x": parts("a0 a2"), "y": parts("a1 b0 b2"), "z": parts("b1 c0")},
		},
		"static members go first, by instance": {
			Range, []Member{member("x", "a", "", -1), {ID: "y", InstanceID: "2", Topics: []string{"a"}}, {ID: "z", InstanceID: "1", Topics: []string{"a"}}},
			Plan{"z": parts("a0"), "y": parts("a1"), "x": parts("a2")},
		},
		"what must move is withheld": {
			CooperativeSticky, []Member{member("x", "a", "a0 a1 a2", 1), member("y", "a", "", -1)},
			Plan{"x": parts("a0 a1"), "y": nil},
		},
		"so is a topic that its holder dropped": {
			CooperativeSticky, []Member{member("x", "a", "a0 a1 a2 c0", 1), member("y", "c", "", -1)},
			Plan{"x": parts("a0 a1 a2"), "y": nil},
		},
		"the later generation's claim wins": {
			CooperativeSticky, []Member{member("x", "c", "c0", 1), member("y", "c", "c0", 2)},
			Plan{"x": nil, "y": parts("c0")},
		},
		"equal claims both lose": {
			CooperativeSticky, []Member{member("x", "c", "c0 c5", 2), member("y", "c", "c0", 2)},
			Plan{"x": nil, "y": nil},
		},
	} {
		plan, known := Assign(tc.strategy, tc.members, counts)
		require.True(t, known)
		assert.Equal(t, fmt.Sprint(tc.want), fmt.Sprint(plan), name)
	}
	_, known := Assign("other", pair, counts)
	assert.False(t, known)
}

func drawGroup(t *rapid.T, uniform bool) ([]Member, map[string]int) {
	counts := map[string]int{}
	for _, topic := range []string{"a", "b", "c", "d"} {
		counts[topic] = rapid.IntRange(0, 9).Draw(t, "partitions")
	}
	topics := slices.Sorted(maps.Keys(counts))
	members := make([]Member, rapid.IntRange(1, 6).Draw(t, "members"))
	for i := range members {
		members[i] = Member{ID: fmt.Sprint(i), Topics: slices.DeleteFunc(slices.Clone(topics), func(string) bool {
			return !uniform && rapid.Bool().Draw(t, "unsubscribed")
		})}
	}
	return members, counts
}

// scatter gives most partitions a holder, whatever it subscribes to.
func scatter(t *rapid.T, members []Member, counts map[string]int) {
	for _, a := range subscribersByTopic(members, counts) {
		for p := range a.partitions {
			if i := rapid.IntRange(0, len(members)).Draw(t, "holder"); i < len(members) {
				members[i].Owned = append(members[i].Owned, a.at(p))
			}
		}
	}
}

func requireComplete(t *rapid.T, members []Member, counts map[string]int, plan Plan) {
	var want, got []rillog.TopicPartition
	for _, a := range subscribersByTopic(members, counts) {
		for p := range a.partitions {
			want = append(want, a.at(p))
		}
	}
	for _, m := range members {
		for _, tp := range plan[m.ID] {
			require.Contains(t, m.Topics, tp.Topic)
			got = append(got, tp)
		}
	}
	require.ElementsMatch(t, want, got)
}

func spread(plan Plan) int {
	var sizes []int
	for _, assignment := range plan {
		sizes = append(sizes, len(assignment))
	}
	return slices.Max(sizes) - slices.Min(sizes)
}

func TestEveryPartitionGoesToOneSubscriberWhateverTheOrderOfMembers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		uniform := rapid.Bool().Draw(t, "uniform")
		members, counts := drawGroup(t, uniform)
		for _, strategy := range []string{Range, RoundRobin, CooperativeSticky} {
			plan, _ := Assign(strategy, members, counts)
			requireComplete(t, members, counts, plan)
			shuffled, _ := Assign(strategy, rapid.Permutation(members).Draw(t, "order"), counts)
			require.Equal(t, plan, shuffled)
			if uniform && strategy != Range {
				require.LessOrEqual(t, spread(plan), 1)
			}
		}
	})
}

// rebalanceUntilStable runs cooperative rounds until one revokes nothing.
func rebalanceUntilStable(t *rapid.T, members []Member, counts map[string]int) (plan Plan, rounds, revoked int) {
	for before := -1; revoked > before; rounds++ {
		require.Less(t, rounds, 6, "the group never settles")
		before = revoked
		owners := ownersOf(members)
		plan, _ = Assign(CooperativeSticky, members, counts)
		for i := range members {
			m := &members[i]
			revoked += len(m.Owned)
			for _, tp := range plan[m.ID] {
				if holder, held := owners[tp]; held {
					require.Equal(t, i, holder, "%v is handed over while it is held", tp)
					revoked--
				}
			}
			m.Owned = plan[m.ID]
		}
	}
	return plan, rounds, revoked
}

func TestCooperativeRoundsSettleAndNeverGiveAPartitionTwoReaders(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members, counts := drawGroup(t, false)
		scatter(t, members, counts)
		plan, _, _ := rebalanceUntilStable(t, members, counts)
		requireComplete(t, members, counts, plan)
		for _, from := range members {
			for _, to := range members {
				movable := slices.ContainsFunc(plan[from.ID], func(tp rillog.TopicPartition) bool { return to.wants(tp.Topic) })
				require.False(t, movable && len(plan[from.ID]) > len(plan[to.ID])+1, "%s should pass one to %s", from.ID, to.ID)
			}
		}
	})
}

func TestEqualSubscriptionsSettleInTwoRoundsWithTheFewestMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members, counts := drawGroup(t, true)
		scatter(t, members, counts)
		total, fewest := 0, 0
		for _, n := range counts {
			total += n
		}
		byLoad := slices.SortedFunc(slices.Values(members), func(a, b Member) int { return len(b.Owned) - len(a.Owned) })
		for rank, m := range byLoad {
			quota := (total + len(members) - 1 - rank) / len(members)
			fewest += max(len(m.Owned)-quota, 0)
		}
		plan, rounds, revoked := rebalanceUntilStable(t, members, counts)
		require.LessOrEqual(t, spread(plan), 1)
		require.LessOrEqual(t, rounds, 2)
		require.Equal(t, fewest, revoked)
	})
}

func TestEncodingsAreKafkas(t *testing.T) {
	const (
		topics     = "\x00\x00\x00\x01\x00\x01a"
		generation = "\x00\x00\x00\x07"
		userData   = "\x00\x00\x00\x04" + generation
		null       = "\xff\xff\xff\xff"
		owned      = topics + "\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x02"
	)
	m := member("x", "a", "a0 a2", 7)
	assert.Equal(t, "\x00\x02"+topics+userData+owned+generation, string(m.Subscription(CooperativeSticky)))
	assert.Equal(t, "\x00\x02"+topics+null+owned+generation, string(m.Subscription(Range)))
	assert.Equal(t, "\x00\x02"+owned+null, string(EncodeAssignment(m.Owned, nil)))

	for encoded, want := range map[string]Member{
		"\x00\x00" + topics + null:                                           member("x", "a", "", -1),
		"\x00\x01" + topics + userData + owned:                               m,
		"\x00\x09" + topics + null + owned + generation + "\xff\xff" + "new": m,
	} {
		got, err := ReadMember(kmsg.JoinGroupResponseMember{MemberID: "x", ProtocolMetadata: []byte(encoded)})
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	assignment, _, err := DecodeAssignment([]byte("\x00\x03" + owned + null))
	require.NoError(t, err)
	assert.Equal(t, m.Owned, assignment)

	_, _, err = DecodeAssignment([]byte("\x00\x00\x7f"))
	require.Error(t, err)
	_, err = ReadMember(kmsg.JoinGroupResponseMember{ProtocolMetadata: []byte("\x00\x00\x7f")})
	require.Error(t, err)
}
