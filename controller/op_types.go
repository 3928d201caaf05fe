package controller

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/partition/topicconfig"
)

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

// NewPartitions asks for more partitions.
type NewPartitions struct {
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

// SettingsChange asks to change a topic's settings, wholly or not at all.
type SettingsChange struct {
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

// Reassignment asks for a partition to be on these replicas. Without any, it cancels
// the partition's move.
type Reassignment struct {
	rillog.TopicPartition
	Replicas []int32 `json:"Replicas"`
}

// PartitionResult is what a request did to one partition.
type PartitionResult struct {
	rillog.TopicPartition
	// Code is Kafka's error code, and Message the whole text of the error.
	Code    int16  `json:"Code"`
	Message string `json:"Message"`
}

// ResultOf encodes a partition's error, which may be nil.
func ResultOf(tp rillog.TopicPartition, err error) PartitionResult {
	code, message := errcode.Encode(err)
	if message == nil {
		return PartitionResult{TopicPartition: tp}
	}
	return PartitionResult{TopicPartition: tp, Code: code, Message: *message}
}

// GroupLeadership is a group coordinator's leadership of one partition of the offsets topic.
type GroupLeadership struct {
	Partition   int32 `json:"Partition"`
	LeaderEpoch int32 `json:"LeaderEpoch"`
}

// WriteToken lets that coordinator write its groups' keys, until the controller issues the next or is replaced.
type WriteToken struct {
	GroupLeadership
	ControllerEpoch int32 `json:"ControllerEpoch"`
	Serial          int64 `json:"Serial"`
}

// SharedWrite replaces Old by New. Empty stands for an absent key.
type SharedWrite struct {
	Key string `json:"Key"`
	Old []byte `json:"Old"`
	New []byte `json:"New"`
}
