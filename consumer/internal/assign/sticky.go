package assign

import (
	"cmp"

	"slices"

	"github.com/rillog/rillog"
)

// nobody holds a partition that two members claim with equal right.
const nobody = -1

// sticky leaves partitions where they are as far as balance allows. One that
// must move is given to no one: its holder gives it up and joins again, and the
// next round hands it out.
func sticky(members []Member, counts map[string]int) [][]rillog.TopicPartition {
	holders := holdersOf(members)
	topics := audiences(members, counts)
	// Topics with the fewest takers choose first.
	slices.SortStableFunc(topics, func(a, b audience) int { return cmp.Compare(len(a.members), len(b.members)) })

	// In each share the kept partitions come first, so they are the last to move.
	shares := make([][]rillog.TopicPartition, len(members))
	free := make([][]rillog.TopicPartition, len(topics))
	for t, a := range topics {
		for p := range a.partitions {
			if i, held := holders[a.at(p)]; held && i != nobody && members[i].wants(a.topic) {
				shares[i] = append(shares[i], a.at(p))
			} else {
				free[t] = append(free[t], a.at(p))
			}
		}
	}
	byLoad := func(i, j int) int { return cmp.Or(cmp.Compare(len(shares[i]), len(shares[j])), cmp.Compare(i, j)) }
	for t, a := range topics {
		for _, tp := range free[t] {
			i := slices.MinFunc(a.members, byLoad)
			shares[i] = append(shares[i], tp)
		}
	}

	ranked := make([]int, len(members))
	for i := range ranked {
		ranked[i] = i
	}
	for moved := true; moved; {
		slices.SortFunc(ranked, byLoad)
		moved = moveOne(members, shares, ranked)
	}

	for i := range shares {
		shares[i] = slices.DeleteFunc(shares[i], func(tp rillog.TopicPartition) bool {
			holder, held := holders[tp]
			return held && holder != i
		})
	}
	return shares
}

// holdersOf settles rival claims in favour of the later generation.
func holdersOf(members []Member) map[rillog.TopicPartition]int {
	holders, generations := map[rillog.TopicPartition]int{}, map[rillog.TopicPartition]int32{}
	for i, m := range members {
		for _, tp := range m.Owned {
			latest, claimed := generations[tp]
			switch {
			case !claimed || m.Generation > latest:
				holders[tp], generations[tp] = i, m.Generation
			case m.Generation == latest && holders[tp] != i:
				holders[tp] = nobody
			}
		}
	}
	return holders
}

// moveOne narrows the widest gap that it can, among members ordered by load.
// Each move lowers the sum of the squared loads, so repeating it ends.
func moveOne(members []Member, shares [][]rillog.TopicPartition, ranked []int) bool {
	for _, from := range slices.Backward(ranked) {
		for _, to := range ranked {
			if len(shares[from]) <= len(shares[to])+1 {
				break
			}
			for k, tp := range slices.Backward(shares[from]) {
				if members[to].wants(tp.Topic) {
					shares[from] = slices.Delete(shares[from], k, k+1)
					shares[to] = append(shares[to], tp)
					return true
				}
			}
		}
	}
	return false
}
