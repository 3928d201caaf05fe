package metadata

import "fmt"

// Divergence says that a leader lacks records which a follower knows to be
// committed, though no election gave them up.
type Divergence struct {
	Leader   int32 `json:"leader"`
	Follower int32 `json:"follower"`
	// The leader lacks the follower's records from Offset up to HighWatermark, and perhaps more.
	Offset        int64 `json:"offset"`
	HighWatermark int64 `json:"high_watermark"`
}

// OfflineReason explains a partition whose state holds the divergence.
func (d Divergence) OfflineReason() string {
	return fmt.Sprintf("the logs of brokers %d and %d have diverged: %[1]d lacks offsets %[3]d to %d, which are committed on %[2]d, "+
		"and has committed other records in their place; choose the log to keep with 'rillog elect --election-type unclean --leader ID'",
		d.Leader, d.Follower, d.Offset, d.HighWatermark-1)
}

// Resignation is a leader's request to be deposed for a Divergence. It needs Level2.
type Resignation struct {
	Divergence Divergence `json:"Divergence"`
	// Committed says that the leader's log may have committed records that the follower's lacks.
	Committed bool `json:"Committed"`
	// Agreeing lists the followers whose logs are a prefix of the leader's, and so lack the same records.
	Agreeing []int32 `json:"Agreeing"`
	// LastEpoch is the leader epoch of the follower's last record.
	LastEpoch int32 `json:"LastEpoch"`
}

// Rillog's additions to Kafka's requests.
const (
	// ChosenLeaderElection is the type of an unclean ElectLeaders whose ChosenLeaderTag has
	// the broker id. It is a type of its own, so that a broker which would ignore the tag refuses it.
	ChosenLeaderElection = 100
	ChosenLeaderTag      = 10000
	// OfflineReasonTag is text, on a partition of DescribeTopicPartitions.
	OfflineReasonTag = 10000
)
