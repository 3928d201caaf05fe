// Package metadata describes a cluster: its brokers, topics, partitions and settings.
package metadata

import (
	"encoding/base64"
	"fmt"
	"strconv"

	"github.com/rillog/rillog"
)

// The internal topics.
const (
	OffsetsTopic     = "__consumer_offsets"
	TransactionTopic = "__transaction_state"
)

// IsInternal reports whether only brokers may write the topic.
func IsInternal(topic string) bool { return topic == OffsetsTopic || topic == TransactionTopic }

// maxTopicName leaves room for a partition number in a 255-byte file name.
const maxTopicName = 249

// CheckTopicName applies Kafka's rules. Its error is an ErrInvalidTopic.
func CheckTopicName(name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: the name is empty", rillog.ErrInvalidTopic)
	case name == "." || name == "..":
		return fmt.Errorf("%w: the name cannot be %q", rillog.ErrInvalidTopic, name)
	case len(name) > maxTopicName:
		return fmt.Errorf("%w: the name is %d bytes long, and the limit is %d", rillog.ErrInvalidTopic, len(name), maxTopicName)
	}
	for _, r := range name {
		legal := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '.' || r == '_' || r == '-'
		if !legal {
			return fmt.Errorf("%w: %q contains %q; use ASCII letters, digits, '.', '_' and '-'", rillog.ErrInvalidTopic, name, r)
		}
	}
	return nil
}

// TopicID tells a topic from earlier ones of the same name.
type TopicID [16]byte

// String spells the id as Kafka does.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string `json:"Topic"`
	Partition int32  `json:"Partition"`
}

// String is also the name of the partition's directory.
func (tp TopicPartition) String() string { return tp.Topic + "-" + strconv.Itoa(int(tp.Partition)) }

// Role is the controller's order to one replica: lead or follow.
type Role struct {
	TopicPartition
	TopicID        TopicID `json:"TopicID"`
	Leader         int32   `json:"Leader"` // -1 for none
	LeaderEpoch    int32   `json:"LeaderEpoch"`
	PartitionEpoch int32   `json:"PartitionEpoch"`
	Replicas       []int32 `json:"Replicas"`
	ISR            []int32 `json:"ISR"`
	// MinISR is the min.insync.replicas in force, which a leader must take from
	// here and not from Config: the ELR is only right for this number. It is
	// capped by the replicas that are not being added.
	MinISR int32 `json:"MinISR"`
	// ELR, Adding and Removing are as in Partition.
	ELR      []int32      `json:"ELR,omitempty"`
	Adding   []int32      `json:"Adding,omitempty"`
	Removing []int32      `json:"Removing,omitempty"`
	Config   *TopicConfig `json:"Config,omitempty"`
	// LossyEpoch is as in PartitionState. Unless it is nil, every broker supports Level2.
	LossyEpoch *int32 `json:"LossyEpoch,omitempty"`
}

// Stop is the controller's order to give up a replica, and perhaps to delete its data.
type Stop struct {
	TopicPartition
	TopicID TopicID `json:"TopicID"`
	Delete  bool    `json:"Delete"`
	// PartitionEpoch is that of the state that gave the order. A replica that
	// holds a Role with a higher one ignores the order.
	PartitionEpoch int32 `json:"PartitionEpoch"`
}
