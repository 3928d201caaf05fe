package partition

import (
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition/topicconfig"
)

// State says who holds and who leads one partition.
type State struct {
	Leader         int32   `json:"Leader"` // NoLeader while the partition is offline
	LeaderEpoch    int32   `json:"LeaderEpoch"`
	PartitionEpoch int32   `json:"PartitionEpoch"`
	Replicas       []int32 `json:"Replicas"`
	ISR            []int32 `json:"ISR"`
	// ELR lists the replicas outside the ISR that hold every committed record.
	ELR []int32 `json:"ELR,omitempty"`
	// MinISR is as in Role.
	MinISR int32 `json:"MinISR"`
	// Adding and Removing are the parts of Replicas that a reassignment moves.
	Adding   []int32 `json:"Adding,omitempty"`
	Removing []int32 `json:"Removing,omitempty"`
	// Divergence, unless nil, is why the partition lost its leader: see the type.
	Divergence *Divergence `json:"Divergence,omitempty"`
}

// Role is the controller's command to one replica: lead or follow.
type Role struct {
	rillog.TopicPartition
	TopicID        rillog.TopicID `json:"TopicID"`
	Leader         int32          `json:"Leader"` // -1 for none
	LeaderEpoch    int32          `json:"LeaderEpoch"`
	PartitionEpoch int32          `json:"PartitionEpoch"`
	Replicas       []int32        `json:"Replicas"`
	ISR            []int32        `json:"ISR"`
	// MinISR is the min.insync.replicas in force, which a leader must take from
	// here and not from Config: the ELR is only right for this number. It is
	// capped by the replicas that are not being added.
	MinISR int32 `json:"MinISR"`
	// ELR, Adding and Removing are as in State.
	ELR      []int32             `json:"ELR,omitempty"`
	Adding   []int32             `json:"Adding,omitempty"`
	Removing []int32             `json:"Removing,omitempty"`
	Config   *topicconfig.Config `json:"Config,omitempty"`
	// LossyEpoch is the latest leader epoch begun by an election that may have given up
	// committed records. It is nil until every broker supports feature level 2.
	LossyEpoch *int32 `json:"LossyEpoch,omitempty"`
}

// Stop is the controller's command to give up a replica, and perhaps to delete its data.
type Stop struct {
	rillog.TopicPartition
	TopicID rillog.TopicID `json:"TopicID"`
	Delete  bool           `json:"Delete"`
	// PartitionEpoch is that of the state that gave the command. A replica that
	// holds a Role with a higher one ignores the command.
	PartitionEpoch int32 `json:"PartitionEpoch"`
}

// OnlyCopy reports whether the broker alone is known to hold every committed record.
func OnlyCopy(role Role, broker int32) bool {
	complete := slices.Concat(role.ISR, role.ELR)
	return len(role.Replicas) <= 1 || len(complete) == 1 && complete[0] == broker
}

// NoLeader is the Leader of a partition that is offline.
const NoLeader = -1

// AnyEpoch skips the check of a leader epoch.
const AnyEpoch = -1
