package assign

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/test/fuzzing"
)

// Members that run Kafka's own client must reach the same plan, so these two have one right answer.
func TestRangeAndRoundRobinFollowTheirDefinitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members, counts := drawGroup(t, false)
		want, turn := map[string]map[rillog.TopicPartition]string{Range: {}, RoundRobin: {}}, 0
		for _, topic := range slices.Sorted(maps.Keys(counts)) {
			readers := slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !slices.Contains(m.Topics, topic) })
			if len(readers) == 0 {
				continue
			}
			var dealt []string
			for p := range counts[topic] {
				dealt = append(dealt, readers[p%len(readers)].ID)
				for !slices.Contains(members[turn%len(members)].Topics, topic) {
					turn++
				}
				want[RoundRobin][rillog.TopicPartition{Topic: topic, Partition: int32(p)}] = members[turn%len(members)].ID
				turn++
			}
			slices.Sort(dealt) // as many each as if dealt like cards, but side by side
			for p, id := range dealt {
				want[Range][rillog.TopicPartition{Topic: topic, Partition: int32(p)}] = id
			}
		}
		for strategy, owners := range want {
			plan, _ := Assign(strategy, members, counts)
			got := map[rillog.TopicPartition]string{}
			for id, assignment := range plan {
				for _, tp := range assignment {
					got[tp] = id
				}
			}
			require.Equal(t, owners, got, strategy)
		}
	})
}

// Whatever two members claim, the leader gives each partition to at most one, which wants it.
func FuzzSubscriptionsAndShares(f *testing.F) {
	x, y := member("x", "ab", "a0 a1 b2", 3), member("y", "a", "a1", 3)
	f.Add(x.Subscription(CooperativeSticky), y.Subscription(Range))
	f.Add(EncodeAssignment(x.Owned, nil), []byte("\x00\x00\x7f\xff\xff\xff"))
	counts := map[string]int{"a": 3, "b": 2}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var members []Member
		for id, data := range map[string][]byte{"x": first, "y": second} {
			fuzzing.Bounded(t, len(data), 200, func() {
				m, err := ReadMember(kmsg.JoinGroupResponseMember{MemberID: id, ProtocolMetadata: data})
				if members = append(members, m); err != nil {
					require.ErrorIs(t, err, rillog.ErrInconsistentGroupProtocol)
				}
				if assignment, _, err := DecodeAssignment(data); err == nil {
					again, _, err := DecodeAssignment(EncodeAssignment(assignment, nil))
					require.NoError(t, err)
					require.Equal(t, assignment, again)
				}
			})
		}
		for _, strategy := range []string{Range, RoundRobin, CooperativeSticky} {
			plan, _ := Assign(strategy, members, counts)
			given := map[rillog.TopicPartition]bool{}
			for _, m := range members {
				for _, tp := range plan[m.ID] {
					require.True(t, !given[tp] && m.wants(tp.Topic) && tp.Partition >= 0 && int(tp.Partition) < counts[tp.Topic], "%s gives %v", strategy, plan)
					given[tp] = true
				}
			}
		}
	})
}
