// Package replication is what the packages that copy a log say to each other:
// the messages between a follower and its leader, and the parts of a store, a
// log and a partition that only a broker may use.
package replication

import (
	"context"
	"slices"
	"time"

	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/internal/rescue"
)

// Store is a directory of logs, as a broker sees it.
type Store interface {
	rescue.Store

	// SetAside renames a log's directory and forgets the log, so that its name
	// is free. It returns the new path, or "" if the log had no files.
	SetAside(ctx context.Context, name string) (string, error)
	// Reached says how far a log that cannot be opened had been synced. It does not touch the disk.
	Reached(name string) metadata.LogEnd
	// Pulse is polled by one caller. It says for how long some call to the disk
	// has at least been under way, and how many calls have failed so far.
	Pulse(now time.Time) (stalled time.Duration, failures int64)
}

// Log is one log, as a replica sees it.
type Log interface {
	// SetHooks replaces the log's hooks.
	SetHooks(Hooks)
	// Summary returns the last digest from [Hooks], so that only the records from
	// end on need replaying. It is nil if there is none, or none that a truncation has left whole.
	Summary() (summary []byte, end int64)

	// End says where the log ends, and in which epochs it came there.
	End() metadata.LogEnd
	// Lend is the log's Read, into borrowed memory.
	Lend(ctx context.Context, from, to int64, maxBytes int, strict bool, loans *pool.Loans) ([]byte, error)
	// Watermark is the stored high watermark.
	Watermark() int64
	// SetWatermark is stored with the next write or checkpoint.
	SetWatermark(offset int64)

	// Unsure says that the log took writes without syncing them, and was then
	// not closed. It holds across restarts until Vouch.
	Unsure() bool
	Vouch()
	// Condemned says that Condemn has ever been called on the log.
	Condemned() bool
	Condemn(ctx context.Context) error

	// Compacted says how far compaction has come.
	Compacted() Compacted
	// HoldTombstones keeps later passes of compaction from dropping tombstones and markers.
	HoldTombstones(hold bool)
	// KeepCommitted durably copies the records from an offset on to a directory
	// beside the log's, and logs that. The log must not grow meanwhile.
	KeepCommitted(ctx context.Context, from int64) error
	// KeepTail is KeepCommitted within the store's bounds for such copies. On a full disk it only warns.
	KeepTail(ctx context.Context, from int64) error
	// Restart durably removes every record, and continues as a copy of another log from start.
	Restart(ctx context.Context, start, purged int64, summary []byte) error
}

// Hooks connect a log to state that is derived from it. They must be quick,
// and may call only the methods of the Log that take no context.
type Hooks struct {
	// Synced is called after each commit that the log took part in, good or bad.
	Synced func()
	// Summarize returns a digest of the records below end. The log stores it
	// now and then, and always before it deletes or compacts records.
	Summarize func() (summary []byte, end int64)
	// Recall returns what is still known of the records below the log's start, or nil.
	// A cut stores it in place of a summary that is lost with the records cut.
	Recall func(start int64) []byte
}

// Compacted is what compaction has done to a log.
type Compacted struct {
	// Below ends the offsets that have lost records to later ones.
	Below int64
	// Purged is past the last tombstone or marker that was dropped. A replica
	// that ends before it may hold what that one cancelled.
	Purged int64
	// Purges rises whenever any is dropped.
	Purges int64
}

// Replica is a partition, as its broker drives it.
type Replica interface {
	Served
	Kept

	// Supervise is called once, before the first role that has a leader.
	Supervise(Supervisor)
	// Log is the partition's log.
	Log() Log
	// Flaw is the damage that was found at opening, or nil.
	Flaw() error
	// Lag is how far the log ends below the leader's high watermark, as last heard.
	Lag() int64
	// LogEnd answers a survey.
	LogEnd() metadata.LogEnd

	Leader
	Follower
}

// Leader is the side of a Replica that followers fetch from. Calls that take the same Feed must not overlap.
type Leader interface {
	// Acknowledge takes in the feed's Position, and queues the feed if it is owed an answer.
	Acknowledge(f *Feed, now time.Time)
	// Supply returns what the feed's follower needs next. It may read the disk.
	Supply(ctx context.Context, f *Feed, q Quota) (Supply, Yield)
	// Detach ends a feed. With failed, its follower has said that it cannot keep up.
	Detach(f *Feed, failed bool)
	// Refused stops the leader, which lacks committed records. Its reviews then ask that it be deposed.
	Refused(f *Feed, r Refusal)
	// Review returns a change of ISR to ask for, if any, and whether to review again soon.
	Review(Review) (proposal *metadata.Proposal, again bool)
	// Answered takes the controller's verdict on a proposal.
	Answered(metadata.Proposal, metadata.Verdict, Review)
}

// Follower is the side of a Replica that copies.
type Follower interface {
	// Apply carries out what the leader of an epoch sent, without waiting for a sync.
	Apply(ctx context.Context, leaderEpoch int32, s Supply) error
	// CheckCut returns nil if a Truncate may be carried out. It does not touch the disk.
	CheckCut(s Supply) *Refusal
	// Cut is Apply for a Truncate that had to wait. It is refused unless the log stands where the leader judged it.
	Cut(ctx context.Context, judged Position, s Supply) error
	// Position waits until what was applied is safe, and says where the log stands.
	Position(ctx context.Context) (Position, error)
}

// Supervisor hears from partitions. Its methods must not block or call back.
type Supervisor interface {
	// Attend asks for a Review, soon or at once.
	Attend(tp metadata.TopicPartition, urgent bool)
	// Damaged reports damage found on a read.
	Damaged(ref metadata.ReplicaRef, cause error)
}

// Review is what a leader judges its followers by.
type Review struct {
	Now time.Time
	// MaxLag is replica.lag.time.max.ms, and MaxBehind replica.lag.max.messages or 0.
	MaxLag    time.Duration
	MaxBehind int64
	// Followers has an entry for each broker with a session.
	Followers map[int32]Presence
	// Awake is when this broker last came back from a pause.
	Awake time.Time
}

// Presence is what a follower's session says of all its partitions at once.
type Presence struct {
	// Heard is when its last request came.
	Heard time.Time
	// Excused is when it was last kept waiting by the leader's own disk.
	Excused time.Time
}

// Quota bounds one Supply, except that its first batch is always whole.
type Quota struct {
	Bytes int
	// Leader and Follower are what each side's throttle allows, or Unlimited.
	Leader, Follower int
	// Loans holds the Data of the supplies.
	Loans *pool.Loans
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

// OnlyCopy reports whether the broker alone is known to hold every committed record.
func OnlyCopy(role metadata.Role, broker int32) bool {
	complete := slices.Concat(role.ISR, role.ELR)
	return len(role.Replicas) <= 1 || len(complete) == 1 && complete[0] == broker
}
