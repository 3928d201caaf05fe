package group

import (
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/internal/kafka"
)

// State is a group's place in the protocol, by Kafka's name for it.
type State string

// The states. Dead describes a group that does not exist.
const (
	Empty               State = "Empty"
	PreparingRebalance  State = "PreparingRebalance"
	CompletingRebalance State = "CompletingRebalance"
	Stable              State = "Stable"
	Dead                State = "Dead"
	// Assigning and Reconciling take the place of the two rebalancing states in a consumer group.
	Assigning   State = "Assigning"
	Reconciling State = "Reconciling"
)

// Type is the protocol that a group runs on, by Kafka's name for it.
type Type string

// The types.
const (
	Classic  Type = kafka.ClassicGroup
	Consumer Type = kafka.ConsumerGroup
)

// Identity names a member. InstanceID is nil unless the member is static.
type Identity struct {
	MemberID   string
	InstanceID *string
}

// Membership is the group, member and generation that a request states.
type Membership struct {
	Group string
	Identity
	Generation int32
}

// Protocol is one way of assigning that a member offers, with its subscription.
type Protocol struct {
	Name     string `json:"name"`
	Metadata []byte `json:"metadata"`
}

// Join asks to be in a group's next generation.
type Join struct {
	Group string
	Identity
	// ClientHost is empty for a caller in this process.
	ClientID, ClientHost             string
	SessionTimeout, RebalanceTimeout time.Duration
	ProtocolType                     string
	// Protocols is in order of preference.
	Protocols []Protocol
	// RequireMemberID makes a new member join again with an id that it is given,
	// so that a client which keeps timing out does not fill the group.
	RequireMemberID bool
	// CanSkipAssignment says that a returning static leader can be told to keep
	// the assignment as it is.
	CanSkipAssignment bool
}

// Joined answers a Join. With ErrMemberIDRequired, only MemberID is set.
type Joined struct {
	MemberID, Leader       string
	Generation             int32
	ProtocolType, Protocol string
	SkipAssignment         bool
	// Members is given to the leader alone.
	Members []Member
}

// Member describes a member.
type Member struct {
	Identity
	ClientID, ClientHost string
	Metadata, Assignment []byte
}

// Sync asks for a member's assignment, and from the leader brings everyone's.
type Sync struct {
	Membership
	// ProtocolType and Protocol are checked unless nil.
	ProtocolType, Protocol *string
	Assignments            map[string][]byte
}

// Synced answers a Sync.
type Synced struct {
	ProtocolType, Protocol string
	Assignment             []byte
}

// Offset is a group's position in one partition. Its Offset and LeaderEpoch are
// -1 where there is none.
type Offset struct {
	rillog.TopicPartition
	// TopicID, unless zero, is the topic that a commit is meant for.
	TopicID     rillog.TopicID
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// Unstable stands in for an offset that an open transaction may change.
	Unstable bool
}

// Commit stores offsets. A negative generation without an identity commits for
// a group that has no members.
type Commit struct {
	Membership
	Offsets []Offset
	// RetentionMs replaces the broker's retention for these offsets, if both are positive.
	RetentionMs int64
	// Within holds the offsets back until that transaction commits.
	Within *statelog.Transaction
}

// Description is the state of a group. Protocol and the members' metadata and
// assignments are set only while it is Stable.
type Description struct {
	Group                  string
	Type                   Type
	State                  State
	ProtocolType, Protocol string
	Members                []Member
}

// TopicPartitions is some partitions of one topic. A member's own list leaves out the name.
type TopicPartitions struct {
	Topic      string
	TopicID    rillog.TopicID
	Partitions []int32
}

// ConsumerHeartbeat is the one request of a member on the consumer protocol. Its Generation is the
// member's epoch: 0 to join, -1 to leave, and -2 to leave and keep a static member's partitions.
// A field that is nil, or a negative timeout, has not changed.
type ConsumerHeartbeat struct {
	Membership
	// MayOmitMemberID has the broker choose an id for a member that joins without one.
	MayOmitMemberID bool
	// ClientHost is empty for a caller in this process.
	ClientID, ClientHost    string
	Rack, Pattern, Assignor *string
	RebalanceTimeout        time.Duration
	Topics                  []string
	Owned                   []TopicPartitions
	// MayDescribe, unless nil, says which topics the pattern may match. It is called on any goroutine.
	MayDescribe func(topic string) bool
}

// ConsumerAssignment answers a ConsumerHeartbeat.
type ConsumerAssignment struct {
	MemberID string
	Epoch    int32
	Interval time.Duration
	// Assigned is nil if it has not changed.
	Assigned *[]TopicPartitions
}

// ConsumerGroupDescription is the state of a group on the consumer protocol.
type ConsumerGroupDescription struct {
	Group                  string
	State                  State
	Epoch, AssignmentEpoch int32
	Assignor               string
	Members                []ConsumerDescription
}

// ConsumerDescription describes a member of such a group.
type ConsumerDescription struct {
	Identity
	ClientID, ClientHost, Rack string
	Classic                    bool
	Epoch                      int32
	Topics                     []string
	Pattern                    string
	Assigned, Target           []TopicPartitions
}
