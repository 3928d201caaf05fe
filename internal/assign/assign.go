// Package assign shares partitions among the members of a group, and encodes
// what members tell each other as Kafka's consumer protocol does.
package assign

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// Kafka's names for the strategies.
const (
	Range             = "range"
	RoundRobin        = "roundrobin"
	CooperativeSticky = "cooperative-sticky"
	// Uniform is CooperativeSticky for a broker, which itself sees to it that a partition is given up before it is handed out.
	Uniform = "uniform"
)

// Member is what one member asks for.
type Member struct {
	ID         string
	InstanceID string   // empty unless static
	Topics     []string // sorted
	// Owned lists what the member still reads, as of Generation.
	Owned      []rillog.TopicPartition
	Generation int32
}

func (m *Member) wants(topic string) bool {
	_, found := slices.BinarySearch(m.Topics, topic)
	return found
}

// Plan has each member's partitions, sorted, by member id.
type Plan map[string][]rillog.TopicPartition

// Assign runs a strategy over topics with these partition counts. It reports
// false for a strategy that it does not know.
func Assign(strategy string, members []Member, counts map[string]int) (Plan, bool) {
	members = slices.SortedFunc(slices.Values(members), compareMembers)
	var assignments [][]rillog.TopicPartition
	switch strategy {
	case Range:
		assignments = byRange(members, counts)
	case RoundRobin:
		assignments = roundRobin(members, counts)
	case CooperativeSticky:
		owners := ownersOf(members)
		assignments = withoutMoving(sticky(members, counts, owners), owners)
	case Uniform:
		assignments = sticky(members, counts, ownersOf(members))
	default:
		return nil, false
	}
	plan := make(Plan, len(members))
	for i, m := range members {
		slices.SortFunc(assignments[i], kafka.ComparePartitions)
		plan[m.ID] = assignments[i]
	}
	return plan, true
}

// compareMembers puts static members first, by instance id, so that their assignments outlast a change of member id.
func compareMembers(a, b Member) int {
	if (a.InstanceID == "") != (b.InstanceID == "") {
		return cmp.Compare(b.InstanceID, a.InstanceID)
	}
	return cmp.Or(cmp.Compare(a.InstanceID, b.InstanceID), cmp.Compare(a.ID, b.ID))
}

// subscribers is a topic and the indexes of the members, at least one, that want it.
type subscribers struct {
	topic      string
	partitions int
	members    []int
}

func (a subscribers) at(p int) rillog.TopicPartition {
	return rillog.TopicPartition{Topic: a.topic, Partition: int32(p)}
}

func subscribersByTopic(members []Member, counts map[string]int) []subscribers {
	var all []subscribers
	for _, topic := range slices.Sorted(maps.Keys(counts)) {
		a := subscribers{topic: topic, partitions: counts[topic]}
		for i := range members {
			if members[i].wants(topic) {
				a.members = append(a.members, i)
			}
		}
		if len(a.members) > 0 {
			all = append(all, a)
		}
	}
	return all
}

func byRange(members []Member, counts map[string]int) [][]rillog.TopicPartition {
	assignments := make([][]rillog.TopicPartition, len(members))
	for _, a := range subscribersByTopic(members, counts) {
		next := 0
		for rank, i := range a.members {
			size := a.partitions / len(a.members)
			if rank < a.partitions%len(a.members) {
				size++
			}
			for range size {
				assignments[i] = append(assignments[i], a.at(next))
				next++
			}
		}
	}
	return assignments
}

func roundRobin(members []Member, counts map[string]int) [][]rillog.TopicPartition {
	assignments := make([][]rillog.TopicPartition, len(members))
	turn := 0
	for _, a := range subscribersByTopic(members, counts) {
		for p := range a.partitions {
			rank, _ := slices.BinarySearch(a.members, turn)
			i := a.members[rank%len(a.members)]
			assignments[i] = append(assignments[i], a.at(p))
			turn = i + 1
		}
	}
	return assignments
}
