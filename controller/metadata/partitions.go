package metadata

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition"
)

// Assignment is the value of AssignmentKey. It gives a partition its first
// replicas. From then on the PartitionState decides, and this follows.
type Assignment struct {
	Version int `json:"version"`
	// TopicID is empty in an operator's request.
	TopicID    string            `json:"topic_id"`
	Partitions map[int32][]int32 `json:"partitions"`
	Adding     map[int32][]int32 `json:"adding_replicas"`
	Removing   map[int32][]int32 `json:"removing_replicas"`
	// Grows is ours. New partitions inherit it.
	Grows bool `json:"grows,omitempty"`
}

// NewAssignment takes the replicas of each partition, in order.
func NewAssignment(id rillog.TopicID, replicas [][]int32) Assignment {
	v := Assignment{Version: assignmentVersion, TopicID: id.String(),
		Partitions: make(map[int32][]int32, len(replicas)), Adding: map[int32][]int32{}, Removing: map[int32][]int32{}}
	for i, r := range replicas {
		v.Partitions[int32(i)] = r
	}
	return v
}

// ID is zero if the topic id is empty, or malformed, which Decode refuses.
func (v Assignment) ID() rillog.TopicID {
	raw, err := base64.RawURLEncoding.DecodeString(v.TopicID)
	if err != nil || len(raw) != len(rillog.TopicID{}) {
		return rillog.TopicID{}
	}
	return rillog.TopicID(raw)
}

// Replicas lists those of each partition, in order.
func (v Assignment) Replicas() [][]int32 {
	replicas := make([][]int32, len(v.Partitions))
	for i := range replicas {
		replicas[i] = v.Partitions[int32(i)]
	}
	return replicas
}

func (v Assignment) check() error {
	if err := checkVersion(v.Version, assignmentVersion); err != nil {
		return err
	}
	if v.TopicID != "" && v.ID() == (rillog.TopicID{}) {
		return fmt.Errorf("the topic id is %q", v.TopicID)
	}
	for i := range int32(max(1, len(v.Partitions))) {
		if err := CheckReplicas(v.Partitions[i]); err != nil {
			return fmt.Errorf("partition %d %w", i, err)
		}
	}
	return nil
}

// maxReplicas is far above any use. It bounds the work that a request can ask for.
const maxReplicas = 128

// CheckReplicas refuses a list that no partition can have. Its error goes on from the partition's name.
func CheckReplicas(replicas []int32) error {
	if len(replicas) == 0 {
		return errors.New("has no replicas")
	}
	if len(replicas) > maxReplicas {
		return fmt.Errorf("has %d replicas, and the limit is %d", len(replicas), maxReplicas)
	}
	for i, id := range replicas {
		if id < 0 {
			return fmt.Errorf("names the negative broker id %d", id)
		}
		if slices.Contains(replicas[:i], id) {
			return fmt.Errorf("names broker %d twice", id)
		}
	}
	return nil
}

// PartitionState is the value of StateKey. All that an election depends on is in
// this one value, so that it changes atomically. Its slices are never changed.
type PartitionState struct {
	Version         int     `json:"version"`
	ControllerEpoch int32   `json:"controller_epoch"`
	Leader          int32   `json:"leader"`
	LeaderEpoch     int32   `json:"leader_epoch"`
	ISR             []int32 `json:"isr"`

	// The rest is ours.

	// LeaderBrokerEpoch shows that the leader has restarted even to a controller
	// that never saw it go.
	LeaderBrokerEpoch int64   `json:"leader_broker_epoch"`
	PartitionEpoch    int32   `json:"partition_epoch"`
	Replicas          []int32 `json:"replicas"`
	MinISR            int32   `json:"min_isr"`
	ELR               []int32 `json:"elr,omitempty"`
	// Former holds the replicas that have left the ISR or the ELR for a possible
	// loss of records, with nothing committed since. Each has the committed log, or a prefix of it.
	Former []int32 `json:"former,omitempty"`
	// Adding holds the Replicas that do not count yet.
	Adding []int32 `json:"adding,omitempty"`
	// Target is what Replicas will be when a reassignment ends.
	Target []int32 `json:"target,omitempty"`
	// Retired lists the brokers that must delete the replica that they once had.
	Retired []int32 `json:"retired,omitempty"`
	// Grows says that the partition gains replicas as brokers join.
	Grows bool `json:"grows,omitempty"`
	// LossyEpoch is the latest leader epoch that may have begun without all committed
	// records, as after an unclean election. It is nil in the first epoch, and in a state written before Level2.
	LossyEpoch *int32 `json:"lossy_epoch,omitempty"`
	// Divergence keeps the partition offline until an operator asks for an election.
	Divergence *partition.Divergence `json:"divergence,omitempty"`
	// RecoveredEpoch is set from the recovery of a lost quorum until the next election, from Level2 on. It is the
	// last leader epoch that the survivor knew of. Meanwhile an unclean election needs an operator.
	RecoveredEpoch *int32 `json:"recovered_epoch,omitempty"`
}

// InitialState is the state of a partition that has none stored. Its log is empty, so
// every replica is in sync.
func InitialState(replicas []int32, grows bool) PartitionState {
	return PartitionState{Version: valueVersion, Leader: NoBroker, LeaderEpoch: -1, PartitionEpoch: -1,
		Replicas: replicas, ISR: replicas, MinISR: int32(len(replicas)), Grows: grows}
}

func (v PartitionState) check() error {
	if err := checkVersion(v.Version, valueVersion); err != nil {
		return err
	}
	if v.LeaderEpoch < 0 || v.PartitionEpoch < 0 || v.ISR == nil || v.MinISR < 1 {
		return errors.New("an epoch is negative, or there is no ISR or no minimum for it")
	}
	if err := CheckReplicas(v.Replicas); err != nil {
		return fmt.Errorf("the partition %w", err)
	}
	for _, list := range [...][]int32{v.ISR, v.ELR, v.Former, v.Adding, v.Target} {
		for _, id := range list {
			if !slices.Contains(v.Replicas, id) {
				return fmt.Errorf("broker %d is named, but is not a replica", id)
			}
		}
	}
	if len(v.Adding) >= len(v.Replicas) || v.Leader != NoBroker && !slices.Contains(v.ISR, v.Leader) {
		return errors.New("all the replicas are being added, or the leader is not in the ISR")
	}
	return nil
}

// Reelection is the value of ReelectionKey. It stands in for new states of all
// the partitions that a broker led in an earlier session as their only replica in
// sync: it leads them again, in one new epoch.
type Reelection struct {
	Version     int   `json:"version"`
	Broker      int32 `json:"broker"`
	BrokerEpoch int64 `json:"broker_epoch"`
	LeaderEpoch int32 `json:"leader_epoch"`
}

// NewReelection takes a leader epoch above that of every partition concerned.
func NewReelection(leader partition.BrokerSession, leaderEpoch int32) Reelection {
	return Reelection{valueVersion, leader.ID, leader.Epoch, leaderEpoch}
}

func (v Reelection) check() error {
	if v.LeaderEpoch < 1 {
		return fmt.Errorf("the leader epoch is %d", v.LeaderEpoch)
	}
	return checkVersion(v.Version, valueVersion)
}
