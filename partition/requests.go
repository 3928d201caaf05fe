package partition

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/pool"
)

// AnyEpoch skips the check of a leader epoch.
const AnyEpoch = -1

// AppendRequest asks a leader to write one batch.
type AppendRequest struct {
	// Batches holds exactly one batch, which is stamped in place.
	Batches     []byte
	LeaderEpoch int32
	// Internal marks a write by the broker itself, which may go to an internal topic.
	Internal bool
	// Guard lets a transaction's first batch in.
	Guard Guard
	// FreshEpoch says that the producer has a new epoch for each transaction.
	FreshEpoch bool
	// LeaderOnly is acks=0 or acks=1: no other replica is needed, or waited for.
	LeaderOnly bool
}

// Appended says where an Append was written.
type Appended struct {
	First, Next int64
	LogStart    int64
	// AppendTime is the timestamp that the broker gave the records, or -1.
	AppendTime  int64
	LeaderEpoch int32
	LeaderOnly  bool
}

// FetchRequest asks a leader for batches.
type FetchRequest struct {
	Offset      int64
	MaxBytes    int
	LeaderEpoch int32
	// Strict keeps to MaxBytes even if no batch fits.
	Strict bool
	// Uncommitted reads the log as it is stored: past the high watermark, and with its empty batches.
	Uncommitted bool
	// Stable reads only up to the last stable offset, and lists what was aborted.
	Stable bool
	// Loans, if set, holds the batches.
	Loans *pool.Loans
}

// Fetched holds whole batches, and the offsets that held when they were read.
type Fetched struct {
	Batches                 []byte
	LogStart, HighWatermark int64
	LastStable              int64
	Aborted                 []Aborted
	// Gap says that no record is left to read, and that Batches only moves the reader to the end.
	Gap bool
}

// LookupRequest asks a leader for the offset that goes with a time.
type LookupRequest struct {
	// Timestamp is in Unix milliseconds, or one of the three below.
	Timestamp   int64
	LeaderEpoch int32
	// Stable looks only below the last stable offset.
	Stable bool
	// AnyReplica asks for the start or the end of this broker's own log, whether or not it leads.
	AnyReplica bool
}

// Found answers a Lookup. What is not known is -1.
type Found struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// EpochQuery asks a leader where Epoch ended.
type EpochQuery struct {
	Epoch, LeaderEpoch int32
}

// Trim asks a leader to remove the records before an offset, or with -1 all committed ones.
type Trim struct {
	Before int64
}

// Upkeep asks for a pass of retention or compaction, at a time in Unix milliseconds.
type Upkeep struct {
	Now int64
	// Removed, unless nil, hears of what retention removes.
	Removed func(Removal)
}

// Removal is what retention took from the start of one replica.
type Removal struct {
	rillog.TopicPartition
	// From is the first offset that went, and To the first that is left.
	From, To int64
	Bytes    int64
	// Setting is the cause, as in retention.ms=60000.
	Setting string
	// Leading says that consumers read this replica.
	Leading bool
}

// Waker is signalled, without blocking, when a partition changes. It needs a buffer of one.
type Waker struct {
	C chan struct{}
}

// NewWaker returns a Waker that is not signalled.
func NewWaker() Waker { return Waker{C: make(chan struct{}, 1)} }

// Retirement ends a partition's service. Later calls fail with Reason.
type Retirement struct {
	Reason error
}

// Guard is taken before a transaction's coordinator is asked about its first
// append. The append goes ahead only if the guard would still be the same, so
// an abort between the two cannot leave a transaction that nobody will end.
type Guard struct {
	// Needed is false if the transaction is already open on the partition.
	Needed      bool
	LeaderEpoch int32
	// Marker is the offset of the producer's last marker, and CoordinatorEpoch its sender's, or -1.
	Marker           int64
	CoordinatorEpoch int32
}

// Ending asks a leader to write a marker.
type Ending struct {
	batch.Marker
	// Bumped says that the marker's epoch is above that of the transaction it ends.
	Bumped      bool
	LeaderEpoch int32
}

// Aborted tells a reader to drop a producer's records from First up to its next abort marker.
type Aborted struct {
	ProducerID, First int64
}

// ProducerState is what a partition knows of a producer. What it does not know is -1.
type ProducerState struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	// OpenedAt is the first offset of its open transaction.
	OpenedAt int64
}
