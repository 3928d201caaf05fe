package metadata

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/rillog/rillog"
)

// NewTopicID returns a random id. As in Kafka, its spelling never begins with a
// dash, which a command line would take for a flag.
func NewTopicID() rillog.TopicID {
	for {
		var id rillog.TopicID
		_, _ = rand.Read(id[:]) // documented never to fail
		if id.String()[0] != '-' {
			return id
		}
	}
}

// Value is the JSON under one kind of key: Kafka's fields, and ours where noted.
type Value interface {
	ClusterID | ProducerIDBlock | Assignment | Settings | Deletion | PartitionState | Reelection |
		Registration | ReassignmentRequest | ElectionRequest
	// check reports a value that is well-formed JSON but cannot be used.
	check() error
	highestVersion() int
}

// Encode spells a value.
func Encode[V Value](v V) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err) // every field is a number, a string or a collection of them
	}
	return data
}

// Decode fails with ErrCorrupt or ErrNewerFormat.
func Decode[V Value](data []byte) (V, error) {
	var v V
	err := json.Unmarshal(data, &v)
	if err == nil {
		err = v.check()
	}
	return v, newerOrCorrupt(err, data, v.highestVersion())
}

// newerOrCorrupt reads only the version, which is a number or the string of one.
// A newer version may have any shape, and must not be taken for damage.
func newerOrCorrupt(err error, data []byte, highest int) error {
	if err == nil || errors.Is(err, rillog.ErrNewerFormat) {
		return err
	}
	var head struct {
		Version json.Number `json:"version"`
	}
	_ = json.Unmarshal(data, &head) // what names no version is not newer
	version, _ := strconv.Atoi(head.Version.String())
	return cmp.Or(checkVersion(version, highest), fmt.Errorf("%w: %w", rillog.ErrCorrupt, err))
}

// The versions that are written, and the highest that are read.
const (
	assignmentVersion = 3
	clusterIDVersion  = 2
	valueVersion      = 1
)

func (ClusterID) highestVersion() int           { return clusterIDVersion }
func (ProducerIDBlock) highestVersion() int     { return valueVersion }
func (Assignment) highestVersion() int          { return assignmentVersion }
func (Settings) highestVersion() int            { return valueVersion }
func (Deletion) highestVersion() int            { return valueVersion }
func (PartitionState) highestVersion() int      { return valueVersion }
func (Reelection) highestVersion() int          { return valueVersion }
func (Registration) highestVersion() int        { return valueVersion }
func (ReassignmentRequest) highestVersion() int { return valueVersion }
func (ElectionRequest) highestVersion() int     { return valueVersion }

func checkVersion(version, highest int) error {
	if version > highest {
		return fmt.Errorf("%w: the value has version %d, and this one reads up to %d", rillog.ErrNewerFormat, version, highest)
	}
	return nil
}

// ClusterID is the value of ClusterIDKey.
type ClusterID struct {
	Version int    `json:"version,string"`
	ID      string `json:"id"`
	// Closed is ours. It says why this copy of the metadata must not be used.
	Closed string `json:"closed,omitempty"`
	// Move is ours. It ties together the two ends of a migration.
	Move string `json:"move,omitempty"`
	// Level is ours: the finalized feature level. It comes with version 2, which
	// keeps a broker that knows nothing of levels from becoming the controller.
	Level Level `json:"level,omitempty"`
}

// NewClusterID returns a random id, at the latest level.
func NewClusterID() ClusterID { return ClusterID{ID: NewTopicID().String()}.At(LatestLevel) }

// At returns the value that finalizes a level above the first.
func (v ClusterID) At(level Level) ClusterID {
	v.Version, v.Level = clusterIDVersion, level
	return v
}

func (v ClusterID) check() error {
	if v.ID == "" {
		return errors.New("there is no id")
	}
	return cmp.Or(checkVersion(v.Version, clusterIDVersion), v.Level.CheckSupported())
}

// ProducerIDBlock is the value of ProducerIDsKey: the ids last reserved.
type ProducerIDBlock struct {
	Version int   `json:"version"`
	Broker  int32 `json:"broker"`
	First   int64 `json:"block_start,string"`
	Last    int64 `json:"block_end,string"`
}

// NewProducerIDBlock describes count ids.
func NewProducerIDBlock(broker int32, first, count int64) ProducerIDBlock {
	return ProducerIDBlock{valueVersion, broker, first, first + count - 1}
}

func (v ProducerIDBlock) check() error {
	if v.First < 0 || v.Last <= v.First {
		return fmt.Errorf("the block runs from %d to %d", v.First, v.Last)
	}
	return checkVersion(v.Version, valueVersion)
}

// Settings is the value of SettingsKey.
type Settings struct {
	Version int               `json:"version"`
	Config  map[string]string `json:"config"`
	// Fallbacks is ours: see [Fallbacks]. A Level1 controller passes over it.
	Fallbacks map[string]string `json:"fallbacks,omitempty"`
}

// NewSettings takes a map that is not nil.
func NewSettings(settings map[string]string) Settings {
	return Settings{Version: valueVersion, Config: settings}
}

func (v Settings) check() error { return checkVersion(v.Version, valueVersion) }

// Deletion is the value of DeletionKey. Kafka left it empty, which a
// coordinator cannot store.
type Deletion struct {
	Version int `json:"version"`
	// TopicID is ours. The controller adds it when it accepts the request.
	TopicID string `json:"topic_id,omitempty"`
}

// NewDeletion marks the topic with this id for deletion.
func NewDeletion(id rillog.TopicID) Deletion { return Deletion{valueVersion, id.String()} }

func (v Deletion) check() error { return checkVersion(v.Version, valueVersion) }

// Registration is the value of RegistrationKey: a broker that has joined, alive or not.
type Registration struct {
	Version   int    `json:"version"`
	Directory string `json:"directory"`
	Rack      string `json:"rack,omitempty"`
	// Status holds only for the session with BrokerEpoch. Any other is active.
	Status      BrokerStatus `json:"standing,omitempty"`
	BrokerEpoch int64        `json:"broker_epoch,omitempty"`
	// ReplacedIn is the controller epoch in which Directory took the place of
	// another, or 0. A state from before then speaks of the old one.
	ReplacedIn int32 `json:"controller_epoch,omitempty"`
	// MaxLevel is the highest feature level that the broker last announced.
	MaxLevel Level `json:"max_level,omitempty"`
}

// NewRegistration describes a broker in its present session.
func NewRegistration(b Broker, s BrokerStatus, replacedIn int32, maxLevel Level) Registration {
	return Registration{valueVersion, b.Directory, b.Rack, s, b.Epoch, replacedIn, maxLevel}
}

func (v Registration) check() error { return checkVersion(v.Version, valueVersion) }

// ReassignmentRequest is the value of ReassignmentKey.
type ReassignmentRequest struct {
	Version    int `json:"version"`
	Partitions []struct {
		RequestedPartition
		Replicas []int32 `json:"replicas"`
	} `json:"partitions"`
}

func (v ReassignmentRequest) check() error {
	for _, p := range v.Partitions {
		if err := p.check(); err != nil {
			return err
		}
		if len(p.Replicas) == 0 {
			return fmt.Errorf("%s has no replicas", p.Named())
		}
	}
	return checkVersion(v.Version, valueVersion)
}

// ElectionRequest is the value of PreferredElectionKey.
type ElectionRequest struct {
	Version    int                  `json:"version"`
	Partitions []RequestedPartition `json:"partitions"`
}

func (v ElectionRequest) check() error {
	for _, p := range v.Partitions {
		if err := p.check(); err != nil {
			return err
		}
	}
	return checkVersion(v.Version, valueVersion)
}

// RequestedPartition is a partition as an operator names it.
type RequestedPartition struct {
	Topic string `json:"topic"`
	// Partition is a pointer so that leaving it out does not name partition 0.
	Partition *int32 `json:"partition"`
}

// Named may be called on a value that Decode accepted.
func (p RequestedPartition) Named() rillog.TopicPartition {
	return rillog.TopicPartition{Topic: p.Topic, Partition: *p.Partition}
}

func (p RequestedPartition) check() error {
	if p.Topic == "" || p.Partition == nil {
		return errors.New("an entry lacks its topic or partition")
	}
	return nil
}
