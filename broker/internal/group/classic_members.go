package group

import (
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/assign"
)

// In a consumer group, the broker reconciles a classic member at each of its joins. The member's
// epoch is its generation, no member leads, and a heartbeat tells it when to join again.

func (m *machine) joinConsumers(g *group, req Join, reply func(Joined, error)) error {
	if len(g.consumers.members) == 0 {
		if _, pending := g.pendingMembers[req.MemberID]; req.MemberID != "" && !pending {
			return rillog.ErrUnknownMemberID
		}
		m.downgrade(g, g.consumers, "", func(err error) {
			if err != nil {
				fail(reply, err)
				return
			}
			m.join(req, reply)
		})
		return nil
	}

	next, image, candidate := g.consumers.clone(), m.image(), m.candidate(req)
	current, err := g.classicJoiner(req)
	if err != nil {
		return err
	}
	if _, ok := next.sharedProtocol(req.Protocols, current); !ok || req.ProtocolType != consumerProtocol {
		return rillog.ErrInconsistentGroupProtocol
	}
	if req.MemberID == "" {
		if m.name(candidate); req.InstanceID == nil && req.RequireMemberID {
			return m.requireMemberID(g, candidate, reply)
		}
	}
	mb := current.successor(candidate.MemberID)
	rejoins := current != nil && current.ID == mb.ID
	if rejoins {
		*mb = *current
		candidate.InstanceID = current.identity().InstanceID
	}
	owned, err := mb.adopt(candidate)
	if err == nil {
		err = next.checkRoom(current, mb, m.MaxSize)
	}
	if err != nil {
		return err
	}
	if !rejoins {
		owned = nil
	}
	next.put(current, mb)
	next.assign(image)
	mb = next.reconcile(mb.ID, setOf(image, owned, 0))
	m.save(g, next, func(err error) {
		if err != nil {
			fail(reply, err)
			return
		}
		delete(g.pendingMembers, mb.ID)
		if s := m.extendConsumerSession(g, mb.ID); s != nil {
			s.deadline = m.after(mb.rebalanceTimeout())
		}
		reply(Joined{MemberID: mb.ID, Generation: mb.Epoch, ProtocolType: consumerProtocol, Protocol: req.Protocols[0].Name}, nil)
	})
	return nil
}

// classicJoiner finds the member that a join is from, or that it replaces. It is nil for a new one.
func (g *group) classicJoiner(req Join) (*consumer, error) {
	if req.MemberID == "" {
		return g.consumers.static(req.InstanceID), nil
	}
	if _, pending := g.pendingMembers[req.MemberID]; pending && req.InstanceID == nil {
		return nil, nil
	}
	return g.consumers.identifyClassic(req.Identity)
}

func (cg *consumerGroup) identifyClassic(who Identity) (*consumer, error) {
	mb, err := cg.identify(who)
	if err == nil && mb.Classic == nil {
		return nil, rillog.ErrUnknownMemberID
	}
	return mb, err
}

// verifyClassic finds a classic member at its own epoch, and extends its session.
func (m *machine) verifyClassic(g *group, c Membership) (*consumer, *consumerSession, error) {
	mb, err := g.consumers.identifyClassic(c.Identity)
	if err != nil {
		return nil, nil, err
	}
	if c.Generation != mb.Epoch {
		return nil, nil, rillog.ErrRebalanced
	}
	return mb, m.extendConsumerSession(g, mb.ID), nil
}

func (m *machine) syncConsumer(g *group, req Sync) (Synced, error) {
	mb, s, err := m.verifyClassic(g, req.Membership)
	if err != nil {
		return Synced{}, err
	}
	synced := Synced{ProtocolType: consumerProtocol, Protocol: mb.Classic.Protocols[0].Name}
	switch {
	case mb.Epoch != g.consumers.Epoch && len(mb.Revoking) == 0: // what it is to revoke, it learns only from a sync
		return Synced{}, rillog.ErrRebalanceInProgress
	case req.ProtocolType != nil && *req.ProtocolType != synced.ProtocolType, req.Protocol != nil && *req.Protocol != synced.Protocol:
		return Synced{}, rillog.ErrInconsistentGroupProtocol
	}
	if len(mb.Revoking) == 0 {
		s.deadline = time.Time{}
	}
	synced.Assignment = assign.EncodeAssignment(mb.Assigned.named(m.image()), nil)
	return synced, nil
}

func (m *machine) heartbeatClassicMember(g *group, c Membership) error {
	mb, s, err := m.verifyClassic(g, c)
	if err != nil {
		return err
	}
	cg := g.consumers
	if mb.Epoch == cg.Epoch && !cg.assignmentOutdated(m.image()) && (cg.reconciled(mb) || len(cg.free(mb)) == 0) {
		return nil
	}
	if s.deadline.IsZero() {
		s.deadline = m.after(mb.rebalanceTimeout())
		m.reschedule(g)
	}
	return rillog.ErrRebalanceInProgress
}

// leaveConsumers removes members of either protocol, as an administrator may.
func (m *machine) leaveConsumers(g *group, leavers []Identity, reply func([]error, error)) {
	next, errs := g.consumers.clone(), make([]error, len(leavers))
	for i, who := range leavers {
		if _, ok := g.pendingMembers[who.MemberID]; ok {
			delete(g.pendingMembers, who.MemberID)
			continue
		}
		mb := next.static(who.InstanceID)
		if mb == nil || who.MemberID != "" {
			mb, errs[i] = next.identify(who)
		}
		if mb != nil {
			next.remove(mb)
		}
	}
	m.save(g, next, func(err error) {
		if err != nil {
			errs = nil
		}
		reply(errs, err)
	})
}
