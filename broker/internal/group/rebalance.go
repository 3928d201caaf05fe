package group

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
)

// storeRetry is the pause before an empty group is written again.
const storeRetry = 5 * time.Second

// extendSession leaves a new member to its newMemberTimeout.
func (m *machine) extendSession(mb *member) {
	if !mb.isNew {
		mb.expires = m.after(mb.sessionTimeout)
	}
}

// rebalance moves the group to PreparingRebalance, if it is not there yet.
func (m *machine) rebalance(g *group, reason string) {
	if g.state != PreparingRebalance {
		m.logger.Debug("group is rebalancing", "group", g.id, "generation", g.generation, "reason", reason)
		g.deadline, g.retryAt = m.after(g.rebalanceTimeout()), time.Time{}
		if g.state == Empty {
			g.initialDelayEnd = g.deadline
			g.deadline = statelog.Earlier(m.after(m.InitialRebalanceDelay), g.initialDelayEnd)
		}
		g.state = PreparingRebalance
		m.answerSyncs(g, rillog.ErrRebalanceInProgress)
	}
	m.tryCompleteJoin(g)
}

// tryCompleteJoin begins the next generation if everyone has joined or time is up.
func (m *machine) tryCompleteJoin(g *group) {
	if g.state != PreparingRebalance {
		return
	}
	everyone := g.joiners() == len(g.members) && len(g.pendingMembers) == 0 && g.initialDelayEnd.IsZero()
	if !everyone && !m.due(g.deadline) && len(g.members) > 0 {
		return
	}
	g.initialDelayEnd = time.Time{}
	// A static member keeps its place until its session ends.
	g.removeIf(func(mb *member) bool { return mb.joining == nil && mb.InstanceID == nil })
	if len(g.members) == 0 {
		g.generation++
		g.state, g.protocol, g.deadline = Empty, "", time.Time{}
		m.storeEmpty(g)
		return
	}
	g.deadline = m.after(g.rebalanceTimeout())
	if g.leader == nil || g.leader.joining == nil {
		i := slices.IndexFunc(g.members, func(mb *member) bool { return mb.joining != nil })
		if i < 0 {
			// Only absent static members are left, and nobody waits for them.
			g.deadline = m.after(max(g.rebalanceTimeout(), time.Second))
			return
		}
		g.leader = g.members[i]
	}
	g.generation++
	g.state, g.protocol = CompletingRebalance, g.vote()
	for _, mb := range g.members {
		mb.synced, mb.assignment = false, nil
	}
	for _, mb := range g.members {
		if mb.joining != nil {
			mb.joining(g.joined(mb), nil)
			mb.joining, mb.isNew = nil, false
			m.extendSession(mb)
		}
	}
}

// storeEmpty records when the group emptied, which starts the clock of its offsets.
func (m *machine) storeEmpty(g *group) {
	g.retryAt = time.Time{}
	m.store(g, g.record(m.timestamp(), nil), func(err error) {
		if err != nil {
			g.retryAt = m.after(storeRetry)
		}
	})
}

func (m *machine) sync(req Sync, reply func(Synced, error)) {
	change(m, req.Group, reply, func(g *group) {
		if g != nil && g.consumers != nil {
			reply(m.syncConsumer(g, req))
			return
		}
		mb, err := g.verify(req.Membership)
		switch {
		case err != nil:
			fail(reply, err)
		case req.ProtocolType != nil && *req.ProtocolType != g.protocolType, req.Protocol != nil && *req.Protocol != g.protocol:
			fail(reply, rillog.ErrInconsistentGroupProtocol)
		case g.state == PreparingRebalance:
			fail(reply, rillog.ErrRebalanceInProgress)
		default:
			mb.failWaiting(rillog.ErrRebalanceInProgress)
			mb.syncing, mb.synced = reply, true
			if g.state == Stable {
				m.answerSyncs(g, nil)
			} else if mb == g.leader {
				m.assign(g, req.Assignments)
			}
		}
	})
}

// assign stores the leader's assignments, and only then hands them out.
func (m *machine) assign(g *group, assignments map[string][]byte) {
	done := func(err error) {
		if err != nil {
			m.answerSyncs(g, err)
			m.rebalance(g, "the assignment could not be stored")
			return
		}
		for _, mb := range g.members {
			mb.assignment = assignments[mb.MemberID]
		}
		g.state = Stable
		m.logger.Info("group is stable", "group", g.id, "generation", g.generation, "members", len(g.members))
		m.answerSyncs(g, nil)
	}
	size := 0
	for _, mb := range g.members {
		size += len(assignments[mb.MemberID])
	}
	if size > maxGroupBytes {
		done(fmt.Errorf("%w: the limit is %d bytes of assignments", rillog.ErrGroupMaxSizeReached, maxGroupBytes))
		return
	}
	m.store(g, g.record(m.timestamp(), assignments), done)
}

func (m *machine) answerSyncs(g *group, err error) {
	for _, mb := range g.members {
		if mb.syncing == nil {
			continue
		}
		if err != nil {
			fail(mb.syncing, err)
		} else {
			mb.syncing(Synced{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: mb.assignment}, nil)
		}
		mb.syncing = nil
		m.extendSession(mb)
	}
}

// heartbeat does not wait for a frozen group, so a slow disk ends no session.
func (m *machine) heartbeat(c Membership) error {
	g := m.groups[c.Group]
	if g != nil && g.consumers != nil {
		return m.heartbeatClassicMember(g, c)
	}
	mb, err := g.verify(c)
	if err != nil {
		return err
	}
	m.extendSession(mb)
	if g.state == PreparingRebalance {
		return rillog.ErrRebalanceInProgress
	}
	return nil
}

// leave answers once a group that it empties is stored. A broker that is closed
// right after its last consumer would otherwise reopen waiting for that member.
func (m *machine) leave(id string, leavers []Identity, reply func([]error, error)) {
	change(m, id, reply, func(g *group) {
		if g != nil && g.consumers != nil {
			m.leaveConsumers(g, leavers, reply)
			return
		}
		errs, left := make([]error, len(leavers)), false
		for i, who := range leavers {
			if g != nil {
				if _, ok := g.pendingMembers[who.MemberID]; ok {
					delete(g.pendingMembers, who.MemberID)
					continue
				}
				// An administrator names a static member by its instance id alone.
				if mb := g.static(who.InstanceID); mb != nil && who.MemberID == "" {
					who.MemberID = mb.MemberID
				}
			}
			var mb *member
			if mb, errs[i] = g.identify(who); mb != nil {
				g.remove(mb)
				left = true
			}
		}
		if left {
			m.rebalance(g, "a member left")
		} else if g != nil {
			m.tryCompleteJoin(g)
		}
		m.afterWrites(g, func() { reply(errs, nil) })
	})
}

func (m *machine) fireTimers(g *group) {
	maps.DeleteFunc(g.pendingMembers, func(_ string, expires time.Time) bool { return m.due(expires) })
	switch {
	case g.consumers != nil:
		m.expireConsumers(g)
	case g.removeIf(func(mb *member) bool { return m.due(mb.sessionEnd()) }):
		m.rebalance(g, "a session timed out")
	case g.state == PreparingRebalance:
		m.tryCompleteJoin(g)
	case m.due(g.deadline):
		g.deadline = time.Time{}
		if g.removeIf(func(mb *member) bool { return !mb.synced }) {
			m.rebalance(g, "a member did not sync in time")
		}
	case m.due(g.retryAt):
		m.storeEmpty(g)
	}
}
