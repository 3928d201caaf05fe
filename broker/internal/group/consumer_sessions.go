package group

import (
	"maps"
	"time"

	"github.com/rillog/rillog/broker/internal/statelog"
)

// consumerSession is what the log does not hold of a consumer. A group has one for each of them.
type consumerSession struct {
	expires time.Time
	// deadline ends the wait for the member to give up revoking or, if it is classic, to join
	// or sync. Heartbeats never move it.
	deadline time.Time
	revoking partitionSet
}

// end is when the member is removed.
func (s *consumerSession) end() time.Time { return statelog.Earlier(s.expires, s.deadline) }

// extendConsumerSession returns nil if the group has no such member.
func (m *machine) extendConsumerSession(g *group, id string) *consumerSession {
	s := g.sessions[id]
	if s == nil {
		return nil
	}
	s.expires = m.after(m.ConsumerSessionTimeout)
	if classic := g.consumers.members[id].Classic; classic != nil {
		s.expires = m.after(time.Duration(classic.SessionTimeoutMs) * time.Millisecond)
	}
	return s
}

// trackSessions follows a load, and each change of a consumer group.
func (m *machine) trackSessions(g *group) {
	g.trackPatterns()
	if g.sessions == nil {
		g.sessions = map[string]*consumerSession{}
	}
	maps.DeleteFunc(g.sessions, func(id string, _ *consumerSession) bool { return g.consumers.members[id] == nil })
	for id, mb := range g.consumers.members {
		s := g.sessions[id]
		if s == nil {
			g.sessions[id] = new(consumerSession)
			s = m.extendConsumerSession(g, id)
		}
		switch {
		case mb.Classic != nil:
		case len(mb.Revoking) == 0:
			s.deadline, s.revoking = time.Time{}, nil
		case !maps.Equal(mb.Revoking, s.revoking):
			s.deadline, s.revoking = m.after(mb.rebalanceTimeout()), mb.Revoking
		}
	}
}

// startSessions follows a load. A member that lived in this broker's last process died with it.
func (m *machine) startSessions(g *group) {
	m.trackSessions(g)
	for id, mb := range g.consumers.members {
		if mb.InstanceID == "" && m.process.isEarlierRun(mb.ClientHost) {
			g.sessions[id].expires = m.now.Mono
		}
	}
}

// expireConsumers removes the members whose time is up. Until that is stored they keep their partitions.
func (m *machine) expireConsumers(g *group) {
	if !g.retryAt.IsZero() && !m.due(g.retryAt) {
		return
	}
	g.retryAt = time.Time{}
	next := g.consumers.clone()
	for id, s := range g.sessions {
		if m.due(s.end()) {
			m.logger.Info("a member of the group has timed out", "group", g.id, "member", id, "in_rebalance", m.due(s.deadline))
			next.remove(next.members[id])
		}
	}
	m.save(g, next, func(err error) {
		if err != nil {
			g.retryAt = m.after(storeRetry)
		}
	})
}
