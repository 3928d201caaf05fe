package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
)

// consumerProtocol is the protocol type whose metadata names topics.
const consumerProtocol = "consumer"

type group struct {
	id string

	// What the log holds. Only Apply changes these four. At most one of stored and consumers is set.
	stored    *kmsg.GroupMetadataValue
	consumers *consumerGroup
	offsets   map[rillog.TopicPartition]committed
	pending   map[rillog.TopicPartition][]pending // in the log's order

	// sessions has an entry for each member of consumers.
	sessions map[string]*consumerSession
	// matchers has an entry for each of their patterns, which is nil until a heartbeat needs it.
	matchers map[string]*topicMatcher

	// Classic membership, which runs ahead of stored during a rebalance. It is Empty beside consumers.
	state                  State
	generation             int32
	protocolType, protocol string
	// members is in order of joining. It is empty exactly in state Empty.
	members []*member
	byID    map[string]*member
	leader  *member
	// pendingMembers holds the ids given out with ErrMemberIDRequired, and when they expire.
	pendingMembers map[string]time.Time

	// deadline ends the wait for joins or for syncs. Heartbeats never move it.
	deadline time.Time
	// initialDelayEnd is set during the first rebalance of a group that was empty. That
	// one ends when new members stop arriving, at this time at the latest.
	initialDelayEnd time.Time
	// retryAt is set while the log lacks that the group is empty, or that a consumer has timed out.
	retryAt time.Time

	// frozen is set while the group's own record, or its removal, is being written.
	// Timers pause and changes wait in deferred, so that the write still fits the
	// group when it is done, and a failed one needs no undoing.
	frozen   bool
	deferred []func()
	// writes counts the group's writes that are not done.
	writes int
}

type member struct {
	Identity
	clientID, clientHost             string
	sessionTimeout, rebalanceTimeout time.Duration
	protocols                        []Protocol
	assignment                       []byte

	// expires ends the session. It does not count while a join or sync waits,
	// since the member cannot send heartbeats then, unless it has never been in a generation.
	expires time.Time
	isNew   bool
	synced  bool
	// The replies of the requests that wait. Whoever answers one sets it to nil.
	joining func(Joined, error)
	syncing func(Synced, error)
}

func newGroup(id string) *group {
	return &group{id: id, state: Empty, pending: map[rillog.TopicPartition][]pending{},
		offsets: map[rillog.TopicPartition]committed{}, byID: map[string]*member{}, pendingMembers: map[string]time.Time{}}
}

func (g *group) add(mb *member) {
	g.members = append(g.members, mb)
	g.byID[mb.MemberID] = mb
	if g.leader == nil {
		g.leader = mb
	}
}

func (g *group) remove(mb *member) {
	mb.failWaiting(rillog.ErrUnknownMemberID)
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == mb })
	delete(g.byID, mb.MemberID)
	if g.leader == mb {
		g.leader = nil
	}
}

// removeIf reports whether it removed anyone.
func (g *group) removeIf(gone func(*member) bool) bool {
	before := len(g.members)
	for _, mb := range slices.Clone(g.members) {
		if gone(mb) {
			g.remove(mb)
		}
	}
	return len(g.members) < before
}

func (g *group) static(instanceID *string) *member {
	if instanceID == nil {
		return nil
	}
	for _, mb := range g.members {
		if mb.InstanceID != nil && *mb.InstanceID == *instanceID {
			return mb
		}
	}
	return nil
}

// identify finds a member. A nil group has none.
func (g *group) identify(who Identity) (*member, error) {
	if g == nil {
		return nil, rillog.ErrUnknownMemberID
	}
	mb := g.byID[who.MemberID]
	if who.InstanceID != nil {
		if holder := g.static(who.InstanceID); holder == nil {
			mb = nil
		} else if holder != mb {
			return nil, rillog.ErrFencedInstanceID
		}
	}
	if mb == nil {
		return nil, rillog.ErrUnknownMemberID
	}
	return mb, nil
}

// verify finds a member of the current generation.
func (g *group) verify(c Membership) (*member, error) {
	mb, err := g.identify(c.Identity)
	if err == nil && c.Generation != g.generation {
		return nil, rillog.ErrRebalanced
	}
	return mb, err
}

// allOffer reports whether every member but one offers a protocol.
func (g *group) allOffer(protocol string, except *member) bool {
	return !slices.ContainsFunc(g.members, func(mb *member) bool {
		_, ok := mb.offer(protocol)
		return !ok && mb != except
	})
}

// vote picks the protocol that most members prefer among those that all
// offer. The oldest member's order breaks a tie.
func (g *group) vote() string {
	votes := map[string]int{}
	for _, p := range g.members[0].protocols {
		if g.allOffer(p.Name, nil) {
			votes[p.Name] = 0
		}
	}
	for _, mb := range g.members {
		for _, p := range mb.protocols {
			if _, ok := votes[p.Name]; ok {
				votes[p.Name]++
				break
			}
		}
	}
	return slices.MaxFunc(g.members[0].protocols, func(a, b Protocol) int { return votes[a.Name] - votes[b.Name] }).Name
}

func (g *group) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, mb := range g.members {
		longest = max(longest, mb.rebalanceTimeout)
	}
	return longest
}

func (g *group) joiners() int {
	n := 0
	for _, mb := range g.members {
		if mb.joining != nil {
			n++
		}
	}
	return n
}

// subscriptions returns the topics that members read, if that can be told.
func (g *group) subscriptions() (topics map[string]bool, known bool) {
	if g.consumers != nil {
		return g.consumers.subscriptions(), true
	}
	topics = map[string]bool{}
	for _, mb := range g.members {
		names, ok := mb.topics()
		if !ok || g.protocolType != consumerProtocol {
			return nil, false
		}
		for _, name := range names {
			topics[name] = true
		}
	}
	return topics, true
}

// currentState is the state under either protocol.
func (g *group) currentState() State {
	if g.consumers != nil {
		return g.consumers.state()
	}
	return g.state
}

func (g *group) isEmpty() bool {
	return g.state == Empty && (g.consumers == nil || len(g.consumers.members) == 0)
}

// emptied gives the time at which the log says that the last member left, if it does.
func (g *group) emptied() (unixMilli int64, ok bool) {
	switch {
	case !g.isEmpty():
	case g.consumers != nil:
		return g.consumers.Emptied, true
	case g.stored != nil && len(g.stored.Members) == 0:
		return g.stored.CurrentStateTimestamp, true
	}
	return 0, false
}

// unused reports whether nothing would be lost by forgetting the group.
func (g *group) unused() bool {
	return g.stored == nil && g.consumers == nil && g.writes == 0 && len(g.offsets)+len(g.pending)+len(g.members)+len(g.pendingMembers)+len(g.deferred) == 0
}

func (g *group) describe(withMetadata bool) []Member {
	members := make([]Member, len(g.members))
	for i, mb := range g.members {
		members[i] = Member{Identity: mb.Identity, ClientID: mb.clientID, ClientHost: mb.clientHost}
		if withMetadata {
			members[i].Metadata, _ = mb.offer(g.protocol)
			members[i].Assignment = mb.assignment
		}
	}
	return members
}

func (mb *member) offer(protocol string) (metadata []byte, ok bool) {
	for _, p := range mb.protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

func (mb *member) offers(protocols []Protocol) bool {
	return slices.EqualFunc(mb.protocols, protocols, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// topics lists a consumer's subscription in order.
func (mb *member) topics() (names []string, ok bool) {
	for _, p := range mb.protocols {
		// Every version begins as version 0 does, and the rest is of no use here.
		if len(p.Metadata) < 2 {
			return nil, false
		}
		var subscription kmsg.ConsumerMemberMetadata
		if subscription.ReadFrom(append([]byte{0, 0}, p.Metadata[2:]...)) != nil {
			return nil, false
		}
		names = append(names, subscription.Topics...)
	}
	slices.Sort(names)
	return slices.Compact(names), true
}

func (mb *member) isWaiting() bool { return mb.joining != nil || mb.syncing != nil }

// sessionEnd is zero while the session cannot end.
func (mb *member) sessionEnd() time.Time {
	if mb.isWaiting() && !mb.isNew {
		return time.Time{}
	}
	return mb.expires
}

// failWaiting fails the member's waiting requests.
func (mb *member) failWaiting(err error) {
	if mb.joining != nil {
		mb.joining(Joined{}, err)
	}
	if mb.syncing != nil {
		mb.syncing(Synced{}, err)
	}
	mb.joining, mb.syncing = nil, nil
}

// size is no less than what the member takes in the group's record, without its assignment.
func (mb *member) size() int {
	n := 512 + len(mb.clientID) + len(mb.clientHost)
	if mb.InstanceID != nil {
		n += 2 * len(*mb.InstanceID)
	}
	for _, p := range mb.protocols {
		n += len(p.Name) + len(p.Metadata)
	}
	return n
}
