package replication

import (
	"fmt"
	"time"

	"github.com/rillog/rillog/internal/metadata"
)

// Request is a follower's fetch. It names only the partitions that have changed
// since the last one of its session.
type Request struct {
	From metadata.Life
	// Session rises with each that the follower opens. Sequence counts its
	// requests from 0, which opens it and is answered at once.
	Session, Sequence int64
	// MaxWait is how long the leader may wait for something to send.
	MaxWait time.Duration
	// Allowance is what the follower's throttle permits, in bytes, or Unlimited.
	Allowance int
	Reports   []Report
}

// Nudge is the Sequence of a request that only ends the wait of another.
const Nudge = -1

// Report is a follower's word on one partition.
type Report struct {
	// Slot stands for the partition, in one leader epoch.
	Slot int32
	Verb Verb
	// Replica is sent only with Attach.
	Replica metadata.ReplicaRef
	// Position is sent with Attach and Advance.
	Position Position
	// Refusal is sent only with RefuseCut.
	Refusal Refusal
}

// Refusal is a follower's answer to a Truncate that would take committed records.
type Refusal struct {
	// Offset is where it would have cut, which is below its HighWatermark.
	Offset, HighWatermark int64
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("the leader lacks the committed offsets %d to %d, and no election gave them up", r.Offset, r.HighWatermark-1)
}

// Verb says what a Report does to its slot.
type Verb int8

// The verbs.
const (
	Attach Verb = iota
	Advance
	Leave
	// GiveUp is Leave by a follower that cannot write, and need not be waited for.
	GiveUp
	// RefuseCut is Leave by a follower that will not carry out a Truncate. It needs Level2.
	RefuseCut
)

// Position is where a follower's log stands.
type Position struct {
	// LeaderEpoch and PartitionEpoch are those of the follower's role.
	LeaderEpoch, PartitionEpoch int32
	// LastEpoch is the leader epoch of the record before End, or -1.
	LastEpoch int32
	// Synced is the follower's progress, and End where to go on from.
	Start, Synced, End int64
	// Permit is that of the last Restart, or 0.
	Permit int64
}

// Supply is a leader's word on one partition. The follower answers with an
// Advance, unless it is an Append that changes only the high watermark.
type Supply struct {
	Slot int32
	Step Step
	// Err goes with Refuse.
	Err error
	// Start and HighWatermark go with Append.
	Start, HighWatermark int64
	// Epoch goes with Truncate: it is the leader's newest that is not above LastEpoch.
	Epoch int32
	// Offset is where that epoch ends, or where a Restart begins. A leader without
	// such an epoch sends LastEpoch and its own start.
	Offset int64
	// Purged and Permit go with Restart. The permit lets the follower copy the
	// compacted part of the log for as long as no more tombstones leave it.
	Purged, Permit int64
	// Data holds the batches of an Append, or for a Restart the state of the producers at Offset.
	Data []byte
	// LeaderThrottled and FollowerThrottled say whose allowance Data uses up.
	LeaderThrottled, FollowerThrottled bool
}

// Step is what a Supply tells the follower to do.
type Step int8

// The steps.
const (
	Append Step = iota
	// Truncate cuts a log that has diverged.
	Truncate
	// Restart empties a log that cannot be continued.
	Restart
	// Refuse ends the slot.
	Refuse
)
