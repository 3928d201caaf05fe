package partition

import (
	"fmt"

	"github.com/rillog/rillog/log"
)

// Refusal is a follower's answer to a Truncate that would take committed records.
type Refusal struct {
	// Offset is where it would have cut, which is below its HighWatermark.
	Offset, HighWatermark int64
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("the leader lacks the committed offsets %d to %d, and no election gave them up", r.Offset, r.HighWatermark-1)
}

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
	StepAppend Step = iota
	// StepTruncate cuts a log that has diverged.
	StepTruncate
	// StepRestart empties a log that cannot be continued.
	StepRestart
	// StepRefuse ends the slot.
	StepRefuse
)

// Quota bounds one Supply, except that its first batch is always whole.
type Quota struct {
	Bytes int
	// Leader and Follower are what each side's throttle allows, or Unlimited.
	Leader, Follower int
	// Allocator holds the Data of the replies.
	Allocator log.Allocator
}

// Unlimited is the allowance of a side without a throttle.
const Unlimited = -1

// Yield says what came of asking for a Supply.
type Yield int8

// The yields.
const (
	// Nothing means that the follower is up to date.
	Nothing Yield = iota
	Supplied
	// Throttled means that there are records, but no allowance for them.
	Throttled
)
