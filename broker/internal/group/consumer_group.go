package group

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
)

// The epochs by which a member says what it wants.
const (
	joinEpoch        = 0
	leaveEpoch       = -1
	staticLeaveEpoch = -2
)

// consumerGroup is a group on the consumer protocol (KIP-848), as the log holds it. Only
// Apply changes that of a group. A request decides on a clone, and saves the difference.
type consumerGroup struct {
	consumerGroupValue
	// members are never changed, only replaced. No partition is held by two of them.
	members map[string]*consumer
	// checked is an image that is known to give Layout, or nil.
	checked *metadata.Image
}

type consumerGroupValue struct {
	// Epoch rises with every reason to assign anew.
	Epoch int32 `json:"epoch"`
	// AssignmentEpoch is the Epoch for which the members' targets were made, by Assignor.
	AssignmentEpoch int32  `json:"assignmentEpoch"`
	Assignor        string `json:"assignor"`
	// Layout is a hash of the subscribed topics' ids and partition counts at that time.
	Layout uint64 `json:"layout"`
	// Emptied is when the last member left, in Unix milliseconds.
	Emptied int64 `json:"emptied,omitempty"`
}

// consumer is a member of a consumerGroup.
type consumer struct {
	ID string `json:"-"`
	consumerSettings
	// Topics are those that it names, and Matched those of its Pattern that it may see. Both are sorted.
	Topics  []string `json:"topics,omitempty"`
	Matched []string `json:"matched,omitempty"`

	// Epoch is the last AssignmentEpoch for which the member has given up all that it must.
	Epoch         int32 `json:"epoch"`
	PreviousEpoch int32 `json:"previousEpoch"`
	// Target is what it is to read in the end. It holds what it has been Assigned, and what it is still Revoking.
	Target   partitionSet `json:"target,omitempty"`
	Assigned partitionSet `json:"assigned,omitempty"`
	Revoking partitionSet `json:"revoking,omitempty"`

	// Classic is set for a member that speaks the classic protocol.
	Classic *classicSettings `json:"classic,omitempty"`
}

type consumerSettings struct {
	// InstanceID is empty unless the member is static.
	InstanceID         string `json:"instanceId,omitempty"`
	Rack               string `json:"rack,omitempty"`
	ClientID           string `json:"clientId"`
	ClientHost         string `json:"clientHost"`
	RebalanceTimeoutMs int64  `json:"rebalanceTimeoutMs"`
	Pattern            string `json:"pattern,omitempty"`
	Assignor           string `json:"assignor,omitempty"`
	// MatcherSize is that of Pattern's topicMatcher. It is stored so that it counts after a load too.
	MatcherSize int `json:"matcherSize,omitempty"`
}

type classicSettings struct {
	SessionTimeoutMs int64      `json:"sessionTimeoutMs"`
	Protocols        []Protocol `json:"protocols"`
}

func newConsumerGroup() *consumerGroup { return &consumerGroup{members: map[string]*consumer{}} }

func (cg *consumerGroup) clone() *consumerGroup {
	next := *cg
	next.members = maps.Clone(cg.members)
	return &next
}

func (cg *consumerGroup) equal(other *consumerGroup) bool {
	return cg.consumerGroupValue == other.consumerGroupValue && maps.Equal(cg.members, other.members)
}

func (cg *consumerGroup) sortedMembers() []*consumer {
	members := make([]*consumer, 0, len(cg.members))
	for _, id := range slices.Sorted(maps.Keys(cg.members)) {
		members = append(members, cg.members[id])
	}
	return members
}

func (cg *consumerGroup) static(instanceID *string) *consumer {
	if valueOf(instanceID) == "" {
		return nil
	}
	for _, mb := range cg.members {
		if mb.InstanceID == *instanceID {
			return mb
		}
	}
	return nil
}

func (cg *consumerGroup) identify(who Identity) (*consumer, error) {
	mb := cg.members[who.MemberID]
	switch instanceID := valueOf(who.InstanceID); {
	case mb != nil && (instanceID == "" || instanceID == mb.InstanceID):
		return mb, nil
	case cg.static(who.InstanceID) != nil:
		return nil, rillog.ErrFencedInstanceID
	}
	return nil, rillog.ErrUnknownMemberID
}

// put adds a member in place of current, which may be nil. Other topics make a new epoch.
func (cg *consumerGroup) put(current, mb *consumer) {
	if current != nil {
		delete(cg.members, current.ID)
	}
	cg.members[mb.ID] = mb
	if current == nil || !slices.Equal(current.Topics, mb.Topics) || !slices.Equal(current.Matched, mb.Matched) || current.Assignor != mb.Assignor {
		cg.outdateAssignment()
	}
}

func (cg *consumerGroup) remove(mb *consumer) {
	delete(cg.members, mb.ID)
	cg.outdateAssignment()
}

func (cg *consumerGroup) outdateAssignment() { cg.Epoch = cg.AssignmentEpoch + 1 }

// checkRoom tells whether mb fits in the group, in place of current if that is not nil.
func (cg *consumerGroup) checkRoom(current, mb *consumer, maxMembers int) error {
	if current == nil && len(cg.members) >= maxMembers {
		return fmt.Errorf("%w: the limit is %d members", rillog.ErrGroupMaxSizeReached, maxMembers)
	}
	if current != nil && mb.Pattern == current.Pattern && mb.size() <= current.size() {
		return nil
	}
	// Members with the same pattern share its matcher.
	size, counted := mb.size()+mb.MatcherSize, map[string]bool{mb.Pattern: true}
	for _, other := range cg.members {
		if other == current {
			continue
		}
		if size += other.size(); !counted[other.Pattern] {
			size += other.MatcherSize
			counted[other.Pattern] = true
		}
	}
	if size > maxGroupBytes {
		return fmt.Errorf("%w: the limit is %d bytes of member metadata and compiled patterns", rillog.ErrGroupMaxSizeReached, maxGroupBytes)
	}
	return nil
}

func (cg *consumerGroup) subscriptions() map[string]bool {
	topics := map[string]bool{}
	for _, mb := range cg.members {
		for _, name := range slices.Concat(mb.Topics, mb.Matched) {
			topics[name] = true
		}
	}
	return topics
}

func (cg *consumerGroup) state() State {
	switch {
	case len(cg.members) == 0:
		return Empty
	case cg.Epoch > cg.AssignmentEpoch:
		return Assigning
	}
	for _, mb := range cg.members {
		if !cg.reconciled(mb) {
			return Reconciling
		}
	}
	return Stable
}

// reconciled reports whether a member has its target. At the latest epoch it holds nothing else.
func (cg *consumerGroup) reconciled(mb *consumer) bool {
	return mb.Epoch == cg.AssignmentEpoch && len(mb.Assigned) == len(mb.Target)
}

func (cg *consumerGroup) describe(id string) ConsumerGroupDescription {
	d := ConsumerGroupDescription{Group: id, State: cg.state(), Epoch: cg.Epoch, AssignmentEpoch: cg.AssignmentEpoch, Assignor: cg.preferredAssignor()}
	for _, mb := range cg.sortedMembers() {
		d.Members = append(d.Members, ConsumerDescription{
			Identity: mb.identity(), ClientID: mb.ClientID, ClientHost: mb.ClientHost, Rack: mb.Rack, Classic: mb.Classic != nil,
			Epoch: mb.Epoch, Topics: mb.Topics, Pattern: mb.Pattern, Assigned: mb.Assigned.byTopic(), Target: mb.Target.byTopic(),
		})
	}
	return d
}

func (mb *consumer) identity() Identity {
	if mb.InstanceID == "" {
		return Identity{MemberID: mb.ID}
	}
	return Identity{MemberID: mb.ID, InstanceID: new(mb.InstanceID)}
}

// successor is a member that joins under an id, and inherits what mb holds. That may be nil.
func (mb *consumer) successor(id string) *consumer {
	if mb == nil {
		return &consumer{ID: id}
	}
	return &consumer{ID: id, Target: mb.Target, Assigned: mb.Assigned}
}

func (mb *consumer) rebalanceTimeout() time.Duration {
	return time.Duration(mb.RebalanceTimeoutMs) * time.Millisecond
}

// size is about what the member takes in its record, without its partitions.
func (mb *consumer) size() int {
	n := 512 + len(mb.ID) + len(mb.InstanceID) + len(mb.Rack) + len(mb.ClientID) + len(mb.Pattern)
	for _, names := range [][]string{mb.Topics, mb.Matched} {
		for _, name := range names {
			n += len(name) + 3
		}
	}
	if mb.Classic != nil {
		for _, p := range mb.Classic.Protocols {
			n += len(p.Name) + len(p.Metadata)*4/3
		}
	}
	return n
}
