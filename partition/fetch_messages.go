package partition

import (
	"fmt"

	"github.com/rillog/rillog/log"
)

// TruncateRefusal is a follower's answer to an ActionTruncate that would take committed records.
type TruncateRefusal struct {
	// Offset is where it would have cut, which is below its HighWatermark.
	Offset, HighWatermark int64
}

func (r *TruncateRefusal) Error() string {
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
	// PurgeToken is that of the last ActionRestart, or 0.
	PurgeToken int64
}

// FollowerReply is what a leader tells a follower about one partition. The follower reports its
// new Position, unless it is an ActionAppend that changes only the high watermark.
type FollowerReply struct {
	Slot   int32
	Action Action
	// Err goes with ActionRefuse.
	Err error
	// Start and HighWatermark go with ActionAppend.
	Start, HighWatermark int64
	// Epoch goes with ActionTruncate: it is the leader's newest that is not above LastEpoch.
	Epoch int32
	// Offset is where that epoch ends, or where an ActionRestart begins. A leader without
	// such an epoch sends LastEpoch and its own start.
	Offset int64
	// Purged and PurgeToken go with ActionRestart. The token lets the follower copy the
	// compacted part of the log for as long as no more tombstones leave it.
	Purged, PurgeToken int64
	// Data holds the batches of an ActionAppend, or for an ActionRestart the state of the producers at Offset.
	Data []byte
	// LeaderThrottled and FollowerThrottled say whose allowance Data uses up.
	LeaderThrottled, FollowerThrottled bool
}

// Action is what a FollowerReply tells the follower to do.
type Action int8

// The actions.
const (
	ActionAppend Action = iota
	// ActionTruncate cuts a log that has diverged.
	ActionTruncate
	// ActionRestart empties a log that cannot be continued.
	ActionRestart
	// ActionRefuse ends the slot.
	ActionRefuse
	// ActionProbe asks the follower to send Offset back if it still follows. Only tables, and so feature level 2, have it.
	ActionProbe
)

// ReadLimits bounds one FollowerReply, except that its first batch is always whole.
type ReadLimits struct {
	Bytes int
	// Leader and Follower are what each side's throttle allows, or Unlimited.
	Leader, Follower int
	// Allocator holds the Data of the replies.
	Allocator log.Allocator
}

// Unlimited is the allowance of a side without a throttle.
const Unlimited = -1

// ReadStatus says what came of ReadForFollower.
type ReadStatus int8

// The statuses.
const (
	// UpToDate means that the follower is up to date.
	UpToDate ReadStatus = iota
	HasReply
	// Throttled means that there are records, but no allowance for them.
	Throttled
)
