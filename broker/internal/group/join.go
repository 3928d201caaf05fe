package group

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
)

const (
	// newMemberTimeout bounds the wait of a member that has never been in a
	// generation, whose client may have given up and joined again under another id.
	newMemberTimeout = 5 * time.Minute
	// maxClientID is how much of a client id is kept.
	maxClientID = 255
)

func (m *machine) join(req Join, reply func(Joined, error)) {
	if err := m.checkJoin(req); err != nil {
		fail(reply, err)
		return
	}
	change(m, req.Group, reply, func(known *group) {
		if known == nil && req.MemberID != "" {
			fail(reply, rillog.ErrUnknownMemberID)
			return
		}
		g, err := m.create(req.Group)
		if err == nil && g.consumers != nil {
			err = m.joinConsumers(g, req, reply)
		} else if err == nil {
			err = m.admit(g, req, reply)
		}
		if err != nil {
			fail(reply, err)
		}
	})
}

func (m *machine) checkJoin(req Join) error {
	longName := func(p Protocol) bool { return len(p.Name) > maxName }
	switch {
	case req.SessionTimeout < m.MinSessionTimeout || req.SessionTimeout > m.MaxSessionTimeout:
		return fmt.Errorf("%w: %v is not from %v to %v", rillog.ErrInvalidSessionTimeout, req.SessionTimeout, m.MinSessionTimeout, m.MaxSessionTimeout)
	case req.ProtocolType == "" || len(req.Protocols) == 0:
		return fmt.Errorf("%w: the member offers none", rillog.ErrInconsistentGroupProtocol)
	case len(req.Protocols) > maxProtocols:
		return fmt.Errorf("%w: more than %d protocols", rillog.ErrInvalidRequest, maxProtocols)
	case len(req.ProtocolType) > maxName || slices.ContainsFunc(req.Protocols, longName) || req.InstanceID != nil && len(*req.InstanceID) > maxName:
		return fmt.Errorf("%w: an instance id, protocol type or protocol name is over %d bytes", rillog.ErrInvalidRequest, maxName)
	}
	return nil
}

// admit answers a join or leaves it waiting, unless it returns an error.
func (m *machine) admit(g *group, req Join, reply func(Joined, error)) error {
	var current *member
	_, pendingMembers := g.pendingMembers[req.MemberID]
	if req.MemberID == "" {
		current = g.static(req.InstanceID)
	} else if !pendingMembers || req.InstanceID != nil {
		var err error
		if current, err = g.identify(req.Identity); err != nil {
			return err
		}
	}
	candidate := m.candidate(req)
	if err := m.checkFit(g, req.ProtocolType, candidate, current); err != nil {
		delete(g.pendingMembers, req.MemberID)
		m.tryCompleteJoin(g)
		return err
	}
	if req.MemberID == "" {
		m.name(candidate)
	}

	switch {
	case current != nil && req.MemberID == "":
		m.storeInstance(g, candidate, reply, func() { m.replaceStaticMember(g, current, candidate, req, reply) })
	case current != nil:
		m.rejoin(g, current, candidate, reply)
	case req.MemberID == "" && req.InstanceID == nil && req.RequireMemberID:
		return m.requireMemberID(g, candidate, reply)
	default:
		delete(g.pendingMembers, req.MemberID)
		m.storeInstance(g, candidate, reply, func() { m.addMember(g, candidate, req, reply) })
	}
	return nil
}

// name gives a new member its id.
func (m *machine) name(candidate *member) {
	candidate.MemberID = *cmp.Or(candidate.InstanceID, &candidate.clientID) + "-" + m.unique()
}

// requireMemberID has a new member join again with its id, unless it returns an error.
func (m *machine) requireMemberID(g *group, candidate *member, reply func(Joined, error)) error {
	if len(g.pendingMembers) >= m.MaxSize {
		return fmt.Errorf("%w: %d member ids wait to be used", rillog.ErrCoordinatorNotAvailable, len(g.pendingMembers))
	}
	g.pendingMembers[candidate.MemberID] = m.after(candidate.sessionTimeout)
	reply(Joined{MemberID: candidate.MemberID}, rillog.ErrMemberIDRequired)
	return nil
}

func (m *machine) addMember(g *group, candidate *member, req Join, reply func(Joined, error)) {
	candidate.isNew, candidate.expires, candidate.joining = true, m.after(newMemberTimeout), reply
	g.protocolType = req.ProtocolType
	g.add(candidate)
	if !g.initialDelayEnd.IsZero() {
		g.deadline = statelog.Earlier(m.after(m.InitialRebalanceDelay), g.initialDelayEnd)
	}
	m.rebalance(g, "a member joined")
}

// candidate is the member as the request describes it.
func (m *machine) candidate(req Join) *member {
	mb := &member{
		Identity:       req.Identity,
		sessionTimeout: req.SessionTimeout,
		// The first version of the request has no rebalance timeout.
		rebalanceTimeout: cmp.Or(max(req.RebalanceTimeout, 0), req.SessionTimeout),
		protocols:        req.Protocols,
	}
	mb.clientID, mb.clientHost = m.client(req.ClientID, req.ClientHost)
	return mb
}

// client gives a member's client id and host as they are stored.
func (m *machine) client(id, host string) (storedID, storedHost string) {
	storedID = strings.Clone(strings.ToValidUTF8(id[:min(len(id), maxClientID)], ""))
	if host == "" {
		return storedID, m.process.host()
	}
	return storedID, "/" + host
}

// checkFit tells whether the candidate can be in the group, in place of current if that is not nil.
func (m *machine) checkFit(g *group, protocolType string, candidate, current *member) error {
	others, size := 0, candidate.size()
	for _, mb := range g.members {
		if mb != current {
			others++
			size += mb.size()
		}
	}
	// A group that was loaded above the limit drops the members that rejoin last.
	full := others >= m.MaxSize && (current == nil || current.joining == nil && g.joiners() >= m.MaxSize)
	usable := func(p Protocol) bool { return g.allOffer(p.Name, current) }
	switch {
	case full:
		if current != nil {
			g.remove(current)
		}
		return fmt.Errorf("%w: the limit is %d members", rillog.ErrGroupMaxSizeReached, m.MaxSize)
	case size > maxGroupBytes:
		return fmt.Errorf("%w: the limit is %d bytes of member metadata", rillog.ErrGroupMaxSizeReached, maxGroupBytes)
	case g.state != Empty && protocolType != g.protocolType, !slices.ContainsFunc(candidate.protocols, usable):
		return rillog.ErrInconsistentGroupProtocol
	}
	return nil
}

// rejoin takes the join of a member that the group knows by its id.
func (m *machine) rejoin(g *group, mb, candidate *member, reply func(Joined, error)) {
	// A member that changes nothing may just have missed its answer. The leader of
	// a stable group joins to have the partitions assigned anew.
	if mb.offers(candidate.protocols) && (g.state == CompletingRebalance || g.state == Stable && mb != g.leader) {
		m.extendSession(mb)
		reply(g.joined(mb), nil)
		return
	}
	mb.failWaiting(rillog.ErrRebalanceInProgress)
	mb.update(candidate)
	mb.joining = reply
	m.rebalance(g, "a member joined again")
}

func (mb *member) update(from *member) {
	mb.clientID, mb.clientHost, mb.protocols = from.clientID, from.clientHost, from.protocols
	mb.sessionTimeout, mb.rebalanceTimeout = from.sessionTimeout, from.rebalanceTimeout
}

// storeInstance stores a static member's new id over any stored one before it calls then, whatever the
// state, and even if the old incarnation has been removed from memory. Otherwise the next coordinator
// would accept the old incarnation and fence the new one.
func (m *machine) storeInstance(g *group, candidate *member, reply func(Joined, error), then func()) {
	record, ok := g.storedWith(candidate)
	if !ok {
		then()
		return
	}
	m.store(g, record, func(err error) {
		if err != nil {
			fail(reply, err)
			return
		}
		then()
	})
}

// storedWith is the stored group with a static member under its new id, if it has that member.
func (g *group) storedWith(successor *member) (kmsg.GroupMetadataValue, bool) {
	if g.stored == nil || successor.InstanceID == nil {
		return kmsg.GroupMetadataValue{}, false
	}
	record := *g.stored
	i := slices.IndexFunc(record.Members, func(stored kmsg.GroupMetadataValueMember) bool {
		return stored.InstanceID != nil && *stored.InstanceID == *successor.InstanceID
	})
	if i < 0 {
		return record, false
	}
	old := record.Members[i]
	record.Members = slices.Clone(record.Members)
	record.Members[i] = successor.record(valueOf(record.Protocol), old.Assignment)
	if _, ok := successor.offer(valueOf(record.Protocol)); !ok {
		record.Members[i].Subscription = old.Subscription
	}
	if valueOf(record.Leader) == old.MemberID {
		record.Leader = new(successor.MemberID)
	}
	return record, true
}

// replaceStaticMember gives a static member's place to its next incarnation.
func (m *machine) replaceStaticMember(g *group, mb, candidate *member, req Join, reply func(Joined, error)) {
	oldID := mb.MemberID
	oldTopics, _ := mb.topics()
	mb.failWaiting(rillog.ErrFencedInstanceID)
	delete(g.byID, oldID)
	mb.MemberID = candidate.MemberID
	g.byID[mb.MemberID] = mb
	mb.update(candidate)

	topics, _ := mb.topics()
	resubscribed := g.protocolType == consumerProtocol && !slices.Equal(topics, oldTopics)
	if g.state != Stable || g.vote() != g.protocol || resubscribed {
		mb.joining = reply
		m.rebalance(g, "a static member returned")
		return
	}
	m.extendSession(mb)
	joined := g.joined(mb)
	if mb == g.leader {
		// A stable group would ignore a new assignment. A client that cannot be
		// told so must not learn that it leads.
		if joined.SkipAssignment = req.CanSkipAssignment; !joined.SkipAssignment {
			joined.Leader, joined.Members = oldID, nil
		}
	}
	reply(joined, nil)
}

func (g *group) joined(mb *member) Joined {
	j := Joined{MemberID: mb.MemberID, Leader: g.leader.MemberID, Generation: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol}
	if mb == g.leader {
		j.Members = g.describe(true)
	}
	return j
}
