package jobs

import (
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/pool"
)

// replyBytes bounds the jobs of one answer, but for the first.
const replyBytes = 4 << 20

type reply = func(*protocol.Response, error)

// poll is a request for jobs that waits.
type poll struct {
	reply reply
	until time.Time
	// wanted is how many more jobs it takes.
	wanted int
	leases []*lease
	bytes  int64
}

func (p *poll) add(l *lease) {
	p.leases, p.wanted = append(p.leases, l), p.wanted-1
	if p.bytes += l.entry.weight.bytes(); p.bytes >= replyBytes {
		p.wanted = 0
	}
}

func (m *machine) poll(req *request, reply reply) {
	s, err := m.sessionOf(req)
	if s == nil {
		answer(m, reply, &protocol.Response{SessionGone: err == nil}, err)
		return
	}
	m.dropPoll(s, new(protocol.Response))
	s.serial, s.deadline, s.excused, s.doubted = req.Serial, m.now.Mono.Add(s.timeout()), false, false
	if err = m.recordOutcomes(s, req.outcomes); err == nil && req.Poll.Leave {
		err = m.endSession(s, func(*session, *protocol.Job) {})
	}
	if err != nil || req.Poll.Leave {
		answer(m, reply, new(protocol.Response), err)
		return
	}
	longest := s.timeout() / 3
	if s.Run == m.env.host.Run {
		longest = max(longest, longestWatch)
	}
	p := &poll{reply: reply, until: m.waitUntil(req, longest), wanted: min(req.Poll.Idle, protocol.MaxBatch)}
	if s.lastToken > req.Poll.Seen {
		// A reply was lost. The worker takes leases only in order, so these go before any new one.
		for _, l := range s.leasesAbove(req.Poll.Seen) {
			if p.bytes < replyBytes && len(p.leases) < protocol.MaxBatch {
				p.add(l)
			}
			p.wanted = 0
		}
	}
	if req.Poll.Idle <= 0 && m.draining == s {
		m.draining = nil
	}
	s.poll, m.polling = p, append(m.polling, s)
}

// sessionOf returns neither a session nor an error for one that has ended.
func (m *machine) sessionOf(req *request) (*session, error) {
	switch s := m.sessions[req.Caller]; {
	case s == nil && req.Poll.Worker.TimeoutMillis > 0 && !req.Poll.Leave:
		return m.join(req.Caller, &req.Poll.Worker)
	case s == nil || s.expired:
		return nil, nil
	case req.Serial <= s.serial:
		return nil, fmt.Errorf("%w: a later poll has overtaken this one", rillog.ErrNetwork)
	default:
		return s, nil
	}
}

// waitUntil is when a request that may wait is to be answered.
func (m *machine) waitUntil(req *request, longest time.Duration) time.Time {
	woken := m.woken[req.Caller] >= req.Serial
	if delete(m.woken, req.Caller); woken {
		return m.now.Mono
	}
	return m.now.Mono.Add(time.Duration(min(req.WaitMillis, longest.Milliseconds())) * time.Millisecond)
}

// endWait has a poll or a watch answered now, or as it arrives. A poll that is abandoned gets no jobs.
func (m *machine) endWait(caller, serial int64, abandoned bool) {
	if s := m.sessions[caller]; s != nil && s.serial >= serial {
		if s.poll != nil && s.serial == serial {
			if s.poll.until = m.now.Mono; abandoned {
				s.poll.wanted = 0
			}
		}
		return
	}
	if m.watches.end(caller, serial, m.now.Mono) || abandoned {
		return
	}
	if len(m.woken) >= maxSessions {
		clear(m.woken)
	}
	m.woken[caller] = serial
}

// dropPoll answers the session's poll, if it has one, without jobs.
func (m *machine) dropPoll(s *session, resp *protocol.Response) {
	if s.poll != nil {
		answer(m, s.poll.reply, resp, nil)
		s.poll, m.polling = nil, slices.DeleteFunc(m.polling, func(other *session) bool { return other == s })
	}
}

func (m *machine) answerPolls() {
	m.polling = slices.DeleteFunc(m.polling, func(s *session) bool {
		p := s.poll
		if len(p.leases) == 0 && !s.untold && !m.now.Due(p.until) {
			m.wakeAt(p.until)
			return false
		}
		resp := &protocol.Response{Revoked: s.revokedTokens(), SameProcess: s.Run == m.env.host.Run}
		m.copyLeases(resp, p)
		s.poll, s.untold = nil, false
		s.unanswered++
		answer(m, func(resp *protocol.Response, err error) {
			// The worker could not poll again while it waited for this.
			if s.unanswered--; !s.doubted && s.deadline.Sub(m.now.Mono) < s.timeout()/2 {
				s.deadline = m.now.Mono.Add(s.timeout() / 2)
			}
			if m.wakeAt(s.deadline); len(p.leases) > 0 {
				m.gatherer.answered(s.id, m.now.Mono)
			}
			p.reply(resp, err)
		}, resp, nil)
		return true
	})
}

// copyLeases copies the jobs, since the answer outlives the turn.
func (m *machine) copyLeases(resp *protocol.Response, p *poll) {
	if len(p.leases) == 0 {
		return
	}
	memory := pool.Get(p.bytes)
	resp.Leases, resp.Memory = make([]protocol.Lease, len(p.leases)), memory
	jobs := memory.Bytes[:0]
	for i, l := range p.leases {
		start := len(jobs)
		jobs = append(jobs, m.storedJob(l.entry)...)
		resp.Leases[i] = protocol.Lease{Token: l.token, Job: jobs[start:]}
	}
}
