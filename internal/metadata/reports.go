package metadata

import "context"

// Life is one session of one broker.
type Life struct {
	ID    int32 `json:"ID"`
	Epoch int64 `json:"Epoch"`
}

// ReplicaRef names a partition of one incarnation of a topic.
type ReplicaRef struct {
	TopicPartition
	TopicID TopicID `json:"TopicID"`
}

// Reports is the controller as replicas call it. Every call may be repeated, and
// one from a life that is over fails with ErrStaleBrokerEpoch. After any other
// error of a whole call, its outcome is unknown.
type Reports interface {
	// AlterISR commits a leader's proposals. The verdicts line up with them.
	AlterISR(ctx context.Context, from Life, proposals []Proposal) ([]Verdict, error)
	// Forfeit says that these replicas may have lost committed records. Once it
	// returns they neither lead nor are in the ISR or the ELR.
	Forfeit(ctx context.Context, from Life, replicas []ReplicaRef) ([]Forfeited, error)
	// SetStanding is stored for the rest of the life. It returns once the
	// leaderships that can move have moved.
	SetStanding(ctx context.Context, from Life, s Standing) error
}

// Proposal asks for a new ISR, if the partition is still in these epochs.
type Proposal struct {
	ReplicaRef
	LeaderEpoch    int32 `json:"LeaderEpoch"`
	PartitionEpoch int32 `json:"PartitionEpoch"`
	// ISR gives each member with the life in which it last fetched, or epoch -1
	// for one that is in the committed ISR already.
	ISR []Life `json:"ISR"`
	// Resignation takes the place of ISR, and holds in any partition epoch.
	Resignation *Resignation `json:"Resignation,omitempty"`
}

// Verdict answers a Proposal, with the partition as it is committed now.
type Verdict struct {
	// Code is Kafka's error code. Any but 0 is a definite refusal of this copy
	// of the proposal, though an earlier copy may be what moved the epochs on.
	Code      int16     `json:"Code"`
	Partition Partition `json:"Partition"`
}

// Forfeited answers one replica of a Forfeit.
type Forfeited struct {
	// Code is Kafka's error code. Any but 0 means that nothing was committed,
	// since the controller has no such partition.
	Code int16 `json:"Code"`
	// PartitionEpoch is that of the first state without the replica. Roles from
	// before it are stale.
	PartitionEpoch int32 `json:"PartitionEpoch"`
}

// Standing says whether a live broker may lead and be in sync.
type Standing int8

// The standings. Only Active brokers are elected or join an ISR.
const (
	Active Standing = iota
	// Stopping is a controlled shutdown. The broker keeps what nobody else can take.
	Stopping
	// Impaired is a failed or stalled disk. The broker may become Active again.
	Impaired
)
