package replica

import "github.com/rillog/rillog/partition"

// probe adds the leader's question whether the follower still follows, if a read waits for the answer.
func (s *session) probe(f *partition.SessionPartition) {
	if probe := f.Leader.ProbeFor(f); probe > 0 {
		s.replies = append(s.replies, partition.FollowerReply{Slot: f.Slot, Action: partition.ActionProbe, Offset: probe})
	}
}

// confirm answers that question in the next fetch. A replica with a new role is silent, and soon leaves the slot.
func (fps *fetchPartitions) confirm(fp *fetchPartition, probe int64) {
	if fp.replica.Follows(fp.epoch) {
		fps.left = append(fps.left, fetchReport{Slot: fp.slot, Kind: reportConfirm, Probe: probe})
	}
}
