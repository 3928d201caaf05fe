package assign

import (
	"cmp"

	"slices"

	"github.com/rillog/rillog"
)

// noOwner stands for the owner of a partition that two members claim in the same generation.
const noOwner = -1

// sticky leaves partitions where they are as far as balance allows.
func sticky(members []Member, counts map[string]int, owners map[rillog.TopicPartition]int) [][]rillog.TopicPartition {
	topics := subscribersByTopic(members, counts)
	// Topics with the fewest subscribers are assigned first.
	slices.SortStableFunc(topics, func(a, b subscribers) int { return cmp.Compare(len(a.members), len(b.members)) })

	// In each assignment the kept partitions come first, so they are the last to move.
	assignments := make([][]rillog.TopicPartition, len(members))
	free := make([][]rillog.TopicPartition, len(topics))
	for t, a := range topics {
		for p := range a.partitions {
			if i, held := owners[a.at(p)]; held && i != noOwner && members[i].wants(a.topic) {
				assignments[i] = append(assignments[i], a.at(p))
			} else {
				free[t] = append(free[t], a.at(p))
			}
		}
	}
	byLoad := func(i, j int) int {
		return cmp.Or(cmp.Compare(len(assignments[i]), len(assignments[j])), cmp.Compare(i, j))
	}
	for t, a := range topics {
		for _, tp := range free[t] {
			i := slices.MinFunc(a.members, byLoad)
			assignments[i] = append(assignments[i], tp)
		}
	}

	ranked := make([]int, len(members))
	for i := range ranked {
		ranked[i] = i
	}
	for moved := true; moved; {
		slices.SortFunc(ranked, byLoad)
		moved = moveOne(members, assignments, ranked)
	}
	return assignments
}

// withoutMoving gives a partition that must move to no one: its holder gives it up
// and joins again, and the next round hands it out.
func withoutMoving(assignments [][]rillog.TopicPartition, owners map[rillog.TopicPartition]int) [][]rillog.TopicPartition {
	for i := range assignments {
		assignments[i] = slices.DeleteFunc(assignments[i], func(tp rillog.TopicPartition) bool {
			holder, held := owners[tp]
			return held && holder != i
		})
	}
	return assignments
}

// ownersOf gives a partition that several members claim to the one of the latest generation.
func ownersOf(members []Member) map[rillog.TopicPartition]int {
	owners, generations := map[rillog.TopicPartition]int{}, map[rillog.TopicPartition]int32{}
	for i, m := range members {
		for _, tp := range m.Owned {
			latest, claimed := generations[tp]
			switch {
			case !claimed || m.Generation > latest:
				owners[tp], generations[tp] = i, m.Generation
			case m.Generation == latest && owners[tp] != i:
				owners[tp] = noOwner
			}
		}
	}
	return owners
}

// moveOne narrows the widest gap that it can, among members ordered by load.
// Each move lowers the sum of the squared loads, so repeating it ends.
func moveOne(members []Member, assignments [][]rillog.TopicPartition, ranked []int) bool {
	for _, from := range slices.Backward(ranked) {
		for _, to := range ranked {
			if len(assignments[from]) <= len(assignments[to])+1 {
				break
			}
			for k, tp := range slices.Backward(assignments[from]) {
				if members[to].wants(tp.Topic) {
					assignments[from] = slices.Delete(assignments[from], k, k+1)
					assignments[to] = append(assignments[to], tp)
					return true
				}
			}
		}
	}
	return false
}
