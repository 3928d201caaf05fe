package controller

import (
	"cmp"
	"slices"

	"github.com/rillog/rillog/controller/metadata"
)

// replicasToQuery lists the replicas whose logs must be compared to find a leader. That
// is all of them, unless an unclean election is allowed.
func (f electionInput) replicasToQuery(s state) []int32 {
	if s.Leader != metadata.NoBroker || len(s.ISR) > 0 {
		return nil
	}
	live := keep(s.Replicas, f.active)
	if f.unclean || s.Divergence == nil && len(s.ELR) == 0 && len(live) == len(s.Replicas) {
		return live
	}
	return nil
}

func (f electionInput) queried(s state) bool {
	asked := f.replicasToQuery(s)
	return len(asked) > 0 && !slices.ContainsFunc(asked, func(id int32) bool {
		_, answered := f.ends[id]
		return !answered
	})
}

// bestLog finds a leader when no replica is eligible. Short of an unclean
// election, it finds none while a log that cannot lead may be ahead of those that can.
func (f electionInput) bestLog(s state) (leader int32, found bool) {
	if len(s.Replicas) == 1 {
		return s.Replicas[0], f.active(s.Replicas[0])
	}
	if !f.queried(s) {
		return 0, false
	}
	asked := f.replicasToQuery(s)
	open := keep(asked, func(id int32) bool { return !f.ends[id].Closed })
	sound := keep(open, func(id int32) bool { return !f.ends[id].Damaged })
	switch {
	case f.unclean && len(sound) > 0:
		return f.furthest(f.continuingFormer(s, sound)), true
	case f.unclean && len(open) > 0:
		leader = f.furthest(f.continuingFormer(s, open))
		return leader, f.ends[leader].End > 0
	case slices.ContainsFunc(asked, func(id int32) bool { return f.ends[id].Closed && !f.ends[id].Damaged }):
		return 0, false
	}
	continuingFormer := f.continuingFormer(s, asked)
	best := f.furthest(continuingFormer)
	i := slices.IndexFunc(continuingFormer, func(id int32) bool { return slices.Contains(sound, id) && f.compareLogs(id, best) == 0 })
	return continuingFormer[max(i, 0)], i >= 0
}

// continuingFormer keeps the logs that continue that of the best former member. A later
// epoch alone proves nothing: a leader commits its predecessors' records without
// writing any, and so past the tail that a leader in between has left.
func (f electionInput) continuingFormer(s state, ids []int32) []int32 {
	former := keep(ids, func(id int32) bool { return slices.Contains(s.Former, id) })
	if len(former) == 0 {
		return ids
	}
	floor := f.furthest(former)
	return keep(ids, func(id int32) bool { return id == floor || f.ends[id].Continues(f.ends[floor]) })
}

func (f electionInput) furthest(ids []int32) int32 { return slices.MaxFunc(ids, f.compareLogs) }

func (f electionInput) compareLogs(a, b int32) int {
	x, y := f.ends[a], f.ends[b]
	return cmp.Or(cmp.Compare(x.LastEpoch, y.LastEpoch), cmp.Compare(x.End, y.End))
}
