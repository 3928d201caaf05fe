package metadata

import (
	"context"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Stamp is on every message from the controller, so that a broker can refuse
// those from a deposed controller and those meant for its own earlier life.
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
// the input.
type Peer interface {
	// Greet waits behind no order. It shows that the broker answers and belongs
	// to the cluster, and returns the highest feature level that it supports.
	Greet(ctx context.Context, s Stamp) (Level, error)
	LeaderAndIsr(ctx context.Context, s Stamp, roles []partition.Role) ([]error, error)
	UpdateMetadata(ctx context.Context, s Stamp, d Delta) error
	StopReplica(ctx context.Context, s Stamp, stops []partition.Stop) ([]error, error)
	Surveyor
}

// Surveyor is the part of a Peer that reports where its logs end.
type Surveyor interface {
	// Survey follows the roles that took the partitions' leaders away. A log that
	// is not there has LastEpoch -1.
	Survey(ctx context.Context, s Stamp, replicas []partition.Ref) ([]log.End, error)
}

// Candidate is what a broker hands to its controller.
type Candidate struct {
	// Self is this broker. Its Epoch is ignored.
	Self Broker
	// Directory is the id of the data directory.
	Directory string
	// ClusterID is that of the cluster the directory belongs to, or empty for a new directory.
	ClusterID string
	// View is the one that this broker's own Peer writes.
	View *View
	// Reach finds a broker's Peer, this broker's too. After an error it is asked again.
	Reach  func(Broker) (Peer, error)
	Logger *slog.Logger
	// LastEpoch, if set, gives the leader epoch of the last batch in this broker's log, or -1. It does no I/O.
	LastEpoch func(rillog.TopicPartition, rillog.TopicID) int32

	// TopicDefaults replaces built-in defaults, by the names of topic settings.
	TopicDefaults map[string]string
	// Partitions is num.partitions. Zero takes 1.
	Partitions int32
	// OffsetsPartitions is offsets.topic.num.partitions. Zero takes 16.
	OffsetsPartitions int32
	// TransactionPartitions is transaction.state.log.num.partitions. Zero takes 16.
	TransactionPartitions int32
	// ReplicationFactor is default.replication.factor. With zero, topics have as
	// many replicas as brokers have ever joined, up to 3, as internal ones always do.
	ReplicationFactor int32
	// LeaderRebalanceInterval is leader.imbalance.check.interval.seconds. Zero takes 5 minutes.
	LeaderRebalanceInterval time.Duration
	// DisableLeaderRebalance is auto.leader.rebalance.enable=false.
	DisableLeaderRebalance bool
	// DisableTopicDeletion is delete.topic.enable=false.
	DisableTopicDeletion bool
}

// MaxPartitions is the most in one topic, whose assignment must fit one value
// of the coordinator.
const MaxPartitions = 10_000

// Default asks for the cluster's partition count or replication factor.
const Default = -1

// NewTopic asks for a topic.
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

// Tenure is a group coordinator's leadership of one partition of OffsetsTopic.
type Tenure struct {
	Partition   int32 `json:"Partition"`
	LeaderEpoch int32 `json:"LeaderEpoch"`
}

// Ticket lets a Tenure write, until the controller issues the next or is replaced.
type Ticket struct {
	Tenure
	ControllerEpoch int32 `json:"ControllerEpoch"`
	Serial          int64 `json:"Serial"`
}

// Authority is the controller as brokers call it. An error means that nothing
// was changed, unless it is an ErrOutcomeUnknown. While another broker is the
// controller, or none, calls other than Ready and Close fail with
// ErrNotController. A call that returns nil shows in the View and replicas of
// the controller's own broker, and in another's after Told.
type Authority interface {
	Reports

	// Ready waits until this broker has its first roles and image.
	Ready(ctx context.Context) error
	// Close stops the controller and leaves the cluster. The coordinator stays open.
	Close(ctx context.Context) error
	// Told waits until the broker has carried out all that earlier calls
	// decided. It fails with ErrBrokerNotAvailable if the broker is not alive.
	Told(ctx context.Context, broker int32) error
	// Confirm shows that the controller was not deposed when the call began. So
	// after a Told that follows, the broker's View lacks nothing decided before.
	Confirm(ctx context.Context) error
	Stats(ctx context.Context) (Stats, error)

	CreateTopic(ctx context.Context, t NewTopic) (*Topic, error)
	// DeleteTopic returns once the live brokers have deleted their data. The
	// name is free when all have.
	DeleteTopic(ctx context.Context, ref TopicRef) (TopicRef, error)
	AddPartitions(ctx context.Context, g Growth) error
	AlterSettings(ctx context.Context, a Alteration) error
	// ElectLeaders answers in the order of e.Partitions. With e.All it leaves
	// out the partitions that need no election.
	ElectLeaders(ctx context.Context, e Election) ([]Outcome, error)
	// Reassign starts, replaces or cancels moves, and answers in their order.
	// Their progress shows in each Partition's Adding and Removing.
	Reassign(ctx context.Context, moves []Move) ([]Outcome, error)
	// WriteShared is atomic. It fails with ErrInvalidUpdateVersion if an Old is stale.
	WriteShared(ctx context.Context, writes []SharedWrite) error
	// ProducerIDs reserves ids that were never handed out before, and never will be again.
	ProducerIDs(ctx context.Context) (ProducerIDBlock, error)

	// EnsureInternalTopic returns OffsetsTopic or TransactionTopic, which it creates if need be.
	EnsureInternalTopic(ctx context.Context, name string) (*Topic, error)
	// ReadConsumerKeys returns the keys under ConsumersPrefix that begin with prefix.
	// It includes a Confirm. The values are shared: do not change them.
	ReadConsumerKeys(ctx context.Context, prefix string) (map[string][]byte, error)
	// ClaimGroupKeys voids the partition's earlier tickets, so that no write that
	// was given up on can land after a read that follows. It includes a Confirm.
	ClaimGroupKeys(ctx context.Context, by Tenure) (Ticket, error)
	// WriteGroupKeys durably sets keys under ConsumersPrefix, and keeps the
	// values. An empty value removes its key. It is atomic within the bounds of
	// one commit. It fails with ErrNotCoordinator once the tenure is over, and
	// with ErrInvalidUpdateVersion if only the ticket is void.
	// Deleting topic T removes every /consumers/G/offsets/T/P.
	WriteGroupKeys(ctx context.Context, by Ticket, values map[string][]byte) error
}
