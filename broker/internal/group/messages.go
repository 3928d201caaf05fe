package group

import (
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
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
	Name     string
	Metadata []byte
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
	State                  State
	ProtocolType, Protocol string
	Members                []Member
}
