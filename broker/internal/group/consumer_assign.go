package group

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/assign"
)

// preferredAssignor is the one that most members ask for.
func (cg *consumerGroup) preferredAssignor() string {
	votes := map[string]int{}
	for _, mb := range cg.members {
		votes[mb.Assignor]++
	}
	if votes[assign.Range] > votes[assign.Uniform] {
		return assign.Range
	}
	return assign.Uniform
}

// layout gives the partition counts of the subscribed topics that exist, and a hash of those topics.
func (cg *consumerGroup) layout(image *metadata.Image) (counts map[string]int, hash uint64) {
	counts, sum := map[string]int{}, fnv.New64a()
	for _, name := range slices.Sorted(maps.Keys(cg.subscriptions())) {
		if topic := image.Topic(name); topic != nil {
			counts[name] = len(topic.Partitions)
			sum.Write(topic.ID[:])
			sum.Write(binary.BigEndian.AppendUint32(nil, uint32(len(topic.Partitions))))
		}
	}
	return counts, sum.Sum64()
}

// assignmentOutdated reports whether members or topics have changed since the targets were made.
func (cg *consumerGroup) assignmentOutdated(image *metadata.Image) bool {
	if cg.Epoch > cg.AssignmentEpoch {
		return true
	}
	if cg.checked != image {
		if _, hash := cg.layout(image); hash != cg.Layout {
			return true
		}
		cg.checked = image
	}
	return false
}

// assign gives every member a new target, if the last is outdated.
func (cg *consumerGroup) assign(image *metadata.Image) {
	if !cg.assignmentOutdated(image) {
		return
	}
	members := make([]assign.Member, 0, len(cg.members))
	for _, mb := range cg.members {
		topics := slices.Concat(mb.Topics, mb.Matched)
		slices.Sort(topics)
		members = append(members, assign.Member{ID: mb.ID, InstanceID: mb.InstanceID, Topics: topics, Owned: mb.Target.named(image)})
	}
	counts, hash := cg.layout(image)
	epoch := cg.AssignmentEpoch + 1
	cg.consumerGroupValue = consumerGroupValue{Epoch: epoch, AssignmentEpoch: epoch, Assignor: cg.preferredAssignor(), Layout: hash}
	plan, _ := assign.Assign(cg.Assignor, members, counts) // the assignor is one of its own
	for id, partitions := range plan {
		if target := setOf(image, partitions, 0); !maps.Equal(target, cg.members[id].Target) {
			mb := *cg.members[id]
			mb.Target = target
			cg.members[id] = &mb
		}
	}
}

// reconcile takes a member a step towards its target, and returns it. First it must give up what is
// not in the target. Then it moves to the target's epoch, and gets each partition once nobody holds it.
// Owned is what the member says that it reads, or nil if it does not say.
func (cg *consumerGroup) reconcile(id string, owned partitionSet) *consumer {
	mb := cg.members[id]
	mayOwn := func(partitions partitionSet) bool {
		for p := range partitions {
			if owned == nil || owned.has(p) {
				return true
			}
		}
		return false
	}
	if cg.reconciled(mb) || mayOwn(mb.Revoking) {
		return mb
	}
	next := *mb
	next.Assigned, next.Revoking = mb.Assigned.split(mb.Target)
	if mayOwn(next.Revoking) {
		// What it gave up before stays its own until its epoch moves, since only that refuses a late commit.
		maps.Copy(next.Revoking, mb.Revoking)
	} else {
		free := cg.free(mb)
		if len(free) == 0 && mb.Epoch == cg.AssignmentEpoch {
			return mb
		}
		if next.Revoking = nil; mb.Epoch != cg.AssignmentEpoch {
			next.Epoch, next.PreviousEpoch = cg.AssignmentEpoch, mb.Epoch
		}
		for p, info := range free {
			next.Assigned[p] = partitionInfo{info.topic, next.Epoch}
		}
	}
	cg.members[id] = &next
	return &next
}

// free gives the partitions that a member's target adds, and that no other member holds.
func (cg *consumerGroup) free(mb *consumer) partitionSet {
	_, free := mb.Target.split(mb.Assigned)
	for _, other := range cg.members {
		if len(free) == 0 {
			break
		}
		if other == mb || other.Epoch == cg.AssignmentEpoch { // it holds only of its own target
			continue
		}
		for _, held := range []partitionSet{other.Assigned, other.Revoking} {
			for p := range held {
				delete(free, p)
			}
		}
	}
	return free
}

// hasOutdatedAssignments reports whether the targets of any members do not fit the broker's image.
func (m *machine) hasOutdatedAssignments() bool {
	for _, g := range m.groups {
		if g.consumers != nil && !g.isEmpty() && g.consumers.assignmentOutdated(m.image()) {
			return true
		}
	}
	return false
}
