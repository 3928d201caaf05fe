package controller

import (
	"cmp"
	"slices"

	"github.com/rillog/rillog/controller/metadata"
)

// replicasToQuery lists the replicas whose logs must be compared to find a leader. That
// is all of them, unless an unclean election is allowed.
func (in electionInput) replicasToQuery(s state) []int32 {
	if s.Leader != metadata.NoBroker || len(s.ISR) > 0 {
		return nil
	}
	live := keep(s.Replicas, in.active)
	if in.unclean || s.Divergence == nil && len(s.ELR) == 0 && len(live) == len(s.Replicas) {
		return live
	}
	return nil
}

func (in electionInput) queried(s state) bool {
	asked := in.replicasToQuery(s)
	return len(asked) > 0 && !slices.ContainsFunc(asked, func(id int32) bool {
		_, answered := in.ends[id]
		return !answered
	})
}

// bestLog finds a leader when no replica is eligible. Short of an unclean
// election, it finds none while a log that cannot lead may be ahead of those that can.
func (in electionInput) bestLog(s state) (leader int32, found bool) {
	if len(s.Replicas) == 1 {
		return s.Replicas[0], in.active(s.Replicas[0])
	}
	if !in.queried(s) {
		return 0, false
	}
	asked := in.replicasToQuery(s)
	open := keep(asked, func(id int32) bool { return !in.ends[id].Closed })
	sound := keep(open, func(id int32) bool { return !in.ends[id].Damaged })
	switch {
	case in.unclean && len(sound) > 0:
		return in.furthest(in.continuingFormer(s, sound)), true
	case in.unclean && len(open) > 0:
		leader = in.furthest(in.continuingFormer(s, open))
		return leader, in.ends[leader].End > 0
	case slices.ContainsFunc(asked, func(id int32) bool { return in.ends[id].Closed && !in.ends[id].Damaged }):
		return 0, false
	}
	continuingFormer := in.continuingFormer(s, asked)
	best := in.furthest(continuingFormer)
	i := slices.IndexFunc(continuingFormer, func(id int32) bool { return slices.Contains(sound, id) && in.compareLogs(id, best) == 0 })
	return continuingFormer[max(i, 0)], i >= 0
}

// continuingFormer keeps the logs that continue that of the best former member. A later
// epoch alone proves nothing: a leader commits its predecessors' records without
// writing any, and so past the tail that a leader in between has left.
func (in electionInput) continuingFormer(s state, ids []int32) []int32 {
	former := keep(ids, func(id int32) bool {
		// Recovered metadata may have missed members, and the elections that cut those which it names.
		return slices.Contains(s.Former, id) || s.RecoveredEpoch != nil && in.ends[id].LastEpoch >= *s.RecoveredEpoch
	})
	if len(former) == 0 {
		return ids
	}
	floor := in.furthest(former)
	return keep(ids, func(id int32) bool { return id == floor || in.ends[id].Continues(in.ends[floor]) })
}

func (in electionInput) furthest(ids []int32) int32 { return slices.MaxFunc(ids, in.compareLogs) }

func (in electionInput) compareLogs(a, b int32) int {
	x, y := in.ends[a], in.ends[b]
	return cmp.Or(cmp.Compare(x.LastEpoch, y.LastEpoch), cmp.Compare(x.End, y.End))
}
