package metadata

import (
	"context"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Stamp is on every message from the controller, so that a broker can refuse
// those from a replaced controller and those meant for an earlier session of its own.
// It is wiring, and may change.
type Stamp struct {
	ClusterID       string `json:"ClusterID"`
	ControllerID    int32  `json:"ControllerID"`
	ControllerEpoch int32  `json:"ControllerEpoch"`
	BrokerEpoch     int64  `json:"BrokerEpoch"`
	// Sequence never falls while the two epochs stay the same. A message with a
	// lower one than the last is a copy that was given up on, and must be refused.
	Sequence int64 `json:"Sequence"`
	// Level is the finalized feature level. A broker that is too old for it leaves the cluster.
	Level Level `json:"Level,omitempty"`
}

// Peer is one broker as the controller commands it. Every message may be
// repeated. The last result refuses the whole message; the others line up with
// the input. It is wiring, and may change.
type Peer interface {
	// Probe waits behind no other command. It shows that the broker answers and belongs
	// to the cluster, and returns the highest feature level that it supports.
	Probe(ctx context.Context, s Stamp) (Level, error)
	LeaderAndIsr(ctx context.Context, s Stamp, roles []partition.Role) ([]error, error)
	UpdateMetadata(ctx context.Context, s Stamp, d Delta) error
	StopReplica(ctx context.Context, s Stamp, stops []partition.Stop) ([]error, error)
	// LogEnds is sent after the roles that took the partitions' leaders away. A log that
	// is not there has LastEpoch -1.
	LogEnds(ctx context.Context, s Stamp, replicas []partition.Ref) ([]log.End, error)
}

// MaxPartitions is the most in one topic, whose assignment must fit one value
// of the coordinator.
const MaxPartitions = 10_000

// Default asks for the cluster's partition count or replication factor.
const Default = -1

// NewTopic asks for a topic. Like the other arguments and results of an [Op], it is wiring, and may change.
type NewTopic struct {
	Name string `json:"Name"`
	// Partitions and ReplicationFactor must both be Default if there is an Assignment.
	Partitions        int32 `json:"Partitions"`
	ReplicationFactor int32 `json:"ReplicationFactor"`
	// Assignment lists the replicas of each partition.
	Assignment   [][]int32         `json:"Assignment"`
	Settings     map[string]string `json:"Settings"`
	ValidateOnly bool              `json:"ValidateOnly"`
}

// Growth asks for more partitions.
type Growth struct {
	Topic string `json:"Topic"`
	Total int32  `json:"Total"`
	// Assignment, unless nil, lists the replicas of each new partition.
	Assignment   [][]int32 `json:"Assignment"`
	ValidateOnly bool      `json:"ValidateOnly"`
}

// TopicRef names a topic by Name, or if that is empty by ID.
type TopicRef struct {
	Name string         `json:"Name"`
	ID   rillog.TopicID `json:"ID"`
}

// Alteration asks to change a topic's settings, wholly or not at all.
type Alteration struct {
	Topic string `json:"Topic"`
	// Replace first removes all of the topic's settings.
	Replace      bool               `json:"Replace"`
	Edits        []topicconfig.Edit `json:"Edits"`
	ValidateOnly bool               `json:"ValidateOnly"`
	// IfUnset skips the edits of settings that the topic has. A Level1 controller makes them all.
	IfUnset bool `json:"IfUnset,omitzero"`
}

// Election asks for new leaders.
type Election struct {
	// Unclean gives partitions without a leader the best live log, whatever it
	// lacks. Otherwise leadership goes to each partition's first replica.
	Unclean bool `json:"Unclean"`
	// All stands for every partition that needs the election.
	All        bool                    `json:"All"`
	Partitions []rillog.TopicPartition `json:"Partitions"`
	// Leader is the replica to elect in Partitions, whatever it lacks. It needs Level2.
	Leader *int32 `json:"Leader,omitempty"`
}

// Move asks for a partition to be on these replicas. Without any, it cancels
// the partition's move.
type Move struct {
	rillog.TopicPartition
	Replicas []int32 `json:"Replicas"`
}

// Outcome is what a request did to one partition.
type Outcome struct {
	rillog.TopicPartition
	// Code is Kafka's error code, and Message the whole text of the error.
	Code    int16  `json:"Code"`
	Message string `json:"Message"`
}

// OutcomeOf encodes a partition's error, which may be nil.
func OutcomeOf(tp rillog.TopicPartition, err error) Outcome {
	code, message := errcode.Encode(err)
	if message == nil {
		return Outcome{TopicPartition: tp}
	}
	return Outcome{TopicPartition: tp, Code: code, Message: *message}
}

// Tenure is a group coordinator's leadership of one partition of the offsets topic.
type Tenure struct {
	Partition   int32 `json:"Partition"`
	LeaderEpoch int32 `json:"LeaderEpoch"`
}

// Ticket lets that coordinator write its groups' keys, until the controller issues the next or is replaced.
type Ticket struct {
	Tenure
	ControllerEpoch int32 `json:"ControllerEpoch"`
	Serial          int64 `json:"Serial"`
}
