package metadata

import (
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/pool"
)

// Host is what the replicas need to know of the broker that holds them.
type Host struct {
	BrokerID int32
	Dir      string
	Logger   *slog.Logger
	// RetentionCheckInterval and CompactionCheckInterval are the times between passes. Zero takes the default.
	RetentionCheckInterval, CompactionCheckInterval time.Duration
	// Removed, unless nil, hears of what retention removes from the partitions led here. It must not block.
	Removed func(Removal)

	// The rest is needed only for partitions with several replicas.
	View    *View
	Dialer  rillog.Dialer
	Reports Reports
	// MaxLag is replica.lag.time.max.ms, and FetchWait replica.fetch.wait.max.ms.
	// DiskTimeout is how long a call to the disk may take. Zero takes the default.
	MaxLag, FetchWait, DiskTimeout time.Duration
	// MaxBehind is replica.lag.max.messages, or zero for no limit.
	MaxBehind int64
}

// The defaults of a Host.
const (
	DefaultMaxLag      = 10 * time.Second
	DefaultFetchWait   = 500 * time.Millisecond
	DefaultDiskTimeout = 20 * time.Second
)

// ReplicaStats counts the replicas on one broker.
type ReplicaStats struct {
	// Replicas are held here, Leaders of them lead, and Offline could not be opened.
	Replicas, Leaders, Offline int
	// UnderReplicated and UnderMinISR count partitions that are led here.
	UnderReplicated, UnderMinISR int
	// Shrinks and Expansions count, since the broker opened, the replicas that left and joined ISRs led here.
	Shrinks, Expansions int64
	// Impaired says that the disk has failed or is stalled.
	Impaired bool
}

// Leadership reports that this broker began or ceased to lead a partition.
type Leadership struct {
	Partition   int32
	LeaderEpoch int32
	Leading     bool
}

// AnyEpoch skips the check of a leader epoch.
const AnyEpoch = -1

// Append asks a leader to write one batch.
type Append struct {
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

// Fetch asks a leader for batches.
type Fetch struct {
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

// Lookup asks a leader for the offset that goes with a time.
type Lookup struct {
	// Timestamp is in Unix milliseconds, or one of the three below.
	Timestamp   int64
	LeaderEpoch int32
	// Stable looks only below the last stable offset.
	Stable bool
	// AnyReplica asks for the start or the end of this broker's own log, whether or not it leads.
	AnyReplica bool
}

// The timestamps that Kafka gives a meaning.
const (
	LookupEnd             = -1
	LookupStart           = -2
	LookupLatestTimestamp = -3
)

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

// RemovalMessage is how a Removal is logged.
const RemovalMessage = "retention removed records"

// Removal is what retention took from the start of one replica.
type Removal struct {
	TopicPartition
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

// FetchSet is one request to several partitions.
type FetchSet struct {
	Parts              []FetchPart
	MinBytes, MaxBytes int
	MaxWait            time.Duration
	// Stable is Kafka's isolation level read_committed.
	Stable bool
	// Loans, if set, holds the batches and nothing else.
	Loans *pool.Loans
}

// FetchPart is what is asked of one partition, and then its answer.
type FetchPart struct {
	TopicPartition
	// TopicID must match, unless it is zero.
	TopicID     TopicID
	Offset      int64
	MaxBytes    int
	LeaderEpoch int32

	Fetched
	Err error
}
