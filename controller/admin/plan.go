package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// Plan proposes where the partitions in current should live if brokers are to
// hold them, each with replicationFactor replicas, or with as many as it has if
// that is 0. It returns the assignments that change, for [Client.Reassign]. It
// does no I/O, and the same input gives the same plan.
//
// Its aims, in order: each partition spread evenly over the racks; as many
// replicas on each broker; few replicas copied; each topic spread over the
// brokers; as many preferred leaders on each. It counts replicas, not bytes.
// Either every broker has a rack or none does.
func Plan(current []Assignment, brokers []Broker, replicationFactor int) ([]Assignment, error) {
	p, err := newPlanner(current, brokers, replicationFactor)
	if err != nil {
		return nil, fmt.Errorf("plan a reassignment: %w", err)
	}
	for _, part := range p.parts {
		p.trim(part)
	}
	for _, part := range p.parts {
		p.fill(part)
	}
	for p.balance(freeMoves) || p.balance(anyMoves) {
	}
	p.balanceLeaders()

	var plan []Assignment
	for _, part := range p.parts {
		if !slices.Equal(part.next, part.Replicas) {
			plan = append(plan, Assignment{part.Topic, part.Partition, part.next})
		}
	}
	return plan, nil
}

// placement is a partition with its present replicas, and those planned so far.
type placement struct {
	Assignment
	factor int
	next   []int32
}

type topicOn struct {
	topic  string
	broker int32
}

type planner struct {
	parts   []*placement
	brokers []int32 // sorted
	racks   racks
	// load and topicLoad count the replicas in every next.
	load      map[int32]int
	topicLoad map[topicOn]int
}

func newPlanner(current []Assignment, brokers []Broker, factor int) (*planner, error) {
	racks, err := racksOf(brokers)
	if err != nil {
		return nil, err
	}
	if err := checkAssignments(current); err != nil {
		return nil, err
	}
	p := &planner{brokers: slices.Sorted(maps.Keys(racks.of)), racks: racks, load: map[int32]int{}, topicLoad: map[topicOn]int{}}
	for _, a := range current {
		part := &placement{Assignment: a, factor: cmp.Or(factor, len(a.Replicas))}
		if part.factor < 1 || part.factor > len(brokers) {
			return nil, fmt.Errorf("%w: %s cannot have %d replicas on %d brokers", rillog.ErrInvalidReplicationFactor, a.partition(), part.factor, len(brokers))
		}
		for _, id := range a.Replicas {
			if _, stays := racks.of[id]; stays {
				part.next = append(part.next, id)
				p.count(part, id, 1)
			}
		}
		p.parts = append(p.parts, part)
	}
	slices.SortFunc(p.parts, func(a, b *placement) int { return kafka.ComparePartitions(a.partition(), b.partition()) })
	return p, nil
}

func (p *planner) count(part *placement, broker int32, change int) {
	p.load[broker] += change
	p.topicLoad[topicOn{part.Topic, broker}] += change
}

// compareLoad orders brokers by how much they should hold this partition.
func (p *planner) compareLoad(part *placement) func(a, b int32) int {
	return func(a, b int32) int {
		return cmp.Or(cmp.Compare(p.load[a], p.load[b]), cmp.Compare(p.topicLoad[topicOn{part.Topic, a}], p.topicLoad[topicOn{part.Topic, b}]))
	}
}

// trim drops the replicas that are too many, for the partition or for a rack.
func (p *planner) trim(part *placement) {
	var kept []int32
	for _, id := range slices.SortedStableFunc(slices.Values(part.next), p.compareLoad(part)) {
		if p.racks.allow(append(kept, id), part.factor) {
			kept = append(kept, id)
		} else {
			p.count(part, id, -1)
		}
	}
	part.next = slices.DeleteFunc(part.next, func(id int32) bool { return !slices.Contains(kept, id) })
}

func (p *planner) fill(part *placement) {
	if len(part.next) == part.factor {
		return
	}
	for _, id := range slices.SortedStableFunc(slices.Values(p.brokers), p.compareLoad(part)) {
		if !slices.Contains(part.next, id) && p.racks.allow(append(part.next, id), part.factor) {
			part.next = append(part.next, id)
			p.count(part, id, 1)
		}
	}
}

// moveKind is a class of moves of one replica.
type moveKind struct {
	// free admits only moves that add no copying: those of a replica that is
	// to be copied anyway, or back to a broker that has the data.
	free bool
	// topicGap, unless 0, is how many more of the topic's replicas the source broker must have than the destination.
	topicGap int
}

// The kinds of move, the most preferred first.
var (
	freeMoves = []moveKind{{true, 2}, {true, 1}, {true, 0}}
	anyMoves  = []moveKind{{true, 0}, {false, 2}, {false, 1}, {false, 0}}
)

// search is one pass over a broker's partitions. It never goes back, which keeps
// the work linear in their number.
type search struct {
	from, to int32
	kind     moveKind
}

// balance moves replicas from the fullest brokers to the emptiest, and reports
// whether it moved any. Each move lowers the sum of the squared loads, so it ends.
func (p *planner) balance(kinds []moveKind) (moved bool) {
	held, passed := map[int32][]*placement{}, map[search]int{}
	for _, part := range p.parts {
		for _, id := range part.next {
			held[id] = append(held[id], part)
		}
	}
	moveOne := func(from, to int32) bool {
		for _, kind := range kinds {
			s := search{from, to, kind}
			rest := held[from][passed[s]:]
			i := slices.IndexFunc(rest, func(part *placement) bool { return p.admits(s, part) })
			if i < 0 {
				passed[s] += len(rest)
				continue
			}
			passed[s] += i + 1
			part := rest[i]
			part.next[slices.Index(part.next, from)] = to
			p.count(part, from, -1)
			p.count(part, to, 1)
			held[to] = append(held[to], part)
			return true
		}
		return false
	}
	for p.widestGap(moveOne) {
		moved = true
	}
	return moved
}

// widestGap calls try with each pair of unevenly loaded brokers, the extremes first, until it returns true.
func (p *planner) widestGap(try func(from, to int32) bool) bool {
	byLoad := slices.SortedStableFunc(slices.Values(p.brokers), func(a, b int32) int { return cmp.Compare(p.load[a], p.load[b]) })
	for _, from := range slices.Backward(byLoad) {
		for _, to := range byLoad {
			if p.load[from]-p.load[to] < 2 {
				break
			}
			if try(from, to) {
				return true
			}
		}
	}
	return false
}

func (p *planner) admits(s search, part *placement) bool {
	i := slices.Index(part.next, s.from)
	switch {
	case i < 0 || slices.Contains(part.next, s.to),
		s.kind.free && slices.Contains(part.Replicas, s.from) && !slices.Contains(part.Replicas, s.to),
		s.kind.topicGap > 0 && p.topicLoad[topicOn{part.Topic, s.from}]-p.topicLoad[topicOn{part.Topic, s.to}] < s.kind.topicGap:
		return false
	}
	after := slices.Clone(part.next)
	after[i] = s.to
	return p.racks.allow(after, part.factor)
}

// balanceLeaders only reorders replicas, which copies nothing.
func (p *planner) balanceLeaders() {
	leads := map[int32]int{}
	for _, part := range p.parts {
		leads[part.next[0]]++
	}
	for changed := true; changed; {
		changed = false
		for _, part := range p.parts {
			first, idlest := part.next[0], slices.MinFunc(part.next, func(a, b int32) int { return cmp.Compare(leads[a], leads[b]) })
			if leads[first]-leads[idlest] >= 2 {
				part.next[slices.Index(part.next, idlest)] = first
				part.next[0], changed = idlest, true
				leads[first]--
				leads[idlest]++
			}
		}
	}
}

// racks numbers the racks. Brokers without any count as one rack.
type racks struct {
	of    map[int32]int
	sizes []int
}

func racksOf(brokers []Broker) (racks, error) {
	r := racks{of: map[int32]int{}}
	var names []string
	for _, b := range brokers {
		if _, twice := r.of[b.ID]; twice || b.ID < 0 {
			return r, fmt.Errorf("%w: broker id %d is negative or listed twice", rillog.ErrInvalidReplicaAssignment, b.ID)
		}
		if (b.Rack == "") != (brokers[0].Rack == "") {
			return r, fmt.Errorf("%w: of brokers %d and %d, only one has a rack", rillog.ErrInvalidReplicaAssignment, brokers[0].ID, b.ID)
		}
		if !slices.Contains(names, b.Rack) {
			names, r.sizes = append(names, b.Rack), append(r.sizes, 0)
		}
		r.of[b.ID] = slices.Index(names, b.Rack)
		r.sizes[r.of[b.ID]]++
	}
	return r, nil
}

// allow reports whether replicas are, or can grow into, an even spread of factor
// replicas: no rack has two more than another that has a broker to spare.
func (r racks) allow(replicas []int32, factor int) bool {
	most := 0 // in one rack
	for room := 0; room < factor; {
		most++
		for _, size := range r.sizes {
			if size >= most {
				room++
			}
		}
	}
	counts := make([]int, len(r.sizes))
	for _, id := range replicas {
		counts[r.of[id]]++
	}
	needed := 0
	for rack, n := range counts {
		if n > most {
			return false
		}
		needed += max(n, min(r.sizes[rack], most-1))
	}
	return needed <= factor
}
