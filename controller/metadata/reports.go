package metadata

import (
	"context"

	"github.com/rillog/rillog/partition"
)

// Reports is the controller as replicas call it. It is wiring, and may change.
// Every call may be repeated, and one from a session that is over fails with
// ErrStaleBrokerEpoch. After any other error of a whole call, its outcome is unknown.
type Reports interface {
	// AlterISR commits a leader's proposals. The verdicts line up with them.
	AlterISR(ctx context.Context, from partition.BrokerSession, proposals []partition.Proposal) ([]partition.Verdict, error)
	// Forfeit says that these replicas may have lost committed records. Once it
	// returns they neither lead nor are in the ISR or the ELR.
	Forfeit(ctx context.Context, from partition.BrokerSession, replicas []partition.Ref) ([]Forfeited, error)
	// SetStanding stores a status for the rest of the session. It returns once the
	// leaderships that can move have moved.
	SetStanding(ctx context.Context, from partition.BrokerSession, s Standing) error
}

// Forfeited answers one replica of a report that it may have lost records.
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

// The statuses. Only active brokers are elected or join an ISR.
const (
	Active Standing = iota
	// Stopping is a controlled shutdown. The broker keeps what nobody else can take.
	Stopping
	// Impaired is a failed or stalled disk. The broker may become active again.
	Impaired
)
