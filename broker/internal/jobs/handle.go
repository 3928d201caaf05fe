package jobs

import (
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// handle runs a request. Its answer waits for the commit, as does that of one which only reads.
func (m *machine) handle(req *request, reply reply) {
	if !m.config.moved {
		answer(m, reply, new(m.notReady), nil)
		return
	}
	if req.Op != protocol.OpWake {
		m.useClock(req.Request)
	}
	switch req.Op {
	case protocol.OpEnqueue:
		m.gatherer.arrived(req.Caller, m.now.Mono)
		resp, err := m.enqueue(req)
		caller := req.Caller
		answer(m, func(resp *protocol.Response, err error) {
			m.gatherer.answered(caller, m.now.Mono)
			reply(resp, err)
		}, resp, err)
	case protocol.OpPoll:
		m.gatherer.arrived(req.Caller, m.now.Mono)
		m.poll(req, reply)
	case protocol.OpWatch:
		m.watch(req, reply)
	case protocol.OpWake:
		m.endWait(req.Caller, req.Serial, false)
		reply(new(protocol.Response), nil)
	default:
		resp, err := m.decide(req)
		answer(m, reply, resp, err)
	}
}

func (m *machine) decide(req *request) (*protocol.Response, error) {
	switch req.Op {
	case protocol.OpGet:
		return m.getJob(req.Name), nil
	case protocol.OpList:
		return m.list(&req.Filter), nil
	case protocol.OpStats:
		return &protocol.Response{Stats: m.stats()}, nil
	case protocol.OpSchedules:
		return &protocol.Response{Schedules: m.listSchedules(req.Name)}, nil
	case protocol.OpPositions:
		return &protocol.Response{Positions: m.positions()}, nil
	case protocol.OpResend:
		return m.resend(req)
	default:
		n, err := m.change(req)
		return &protocol.Response{Count: n}, err
	}
}

func (m *machine) change(req *request) (count int, err error) {
	switch req.Op {
	case protocol.OpCancel:
		return m.cancel(req.Name)
	case protocol.OpCancelAll:
		return m.cancelAll(&req.Filter)
	case protocol.OpReschedule:
		return m.reschedule(req.Name, req.At)
	case protocol.OpDiscard:
		return m.discard(req)
	case protocol.OpUnschedule:
		return m.unschedule(req.Name)
	case protocol.OpPause, protocol.OpResume:
		return 0, m.pause(&req.Filter, req.Op == protocol.OpPause)
	case protocol.OpSetLimits:
		return 0, m.configure(func(c *config) { c.limits = req.Limits })
	case protocol.OpSetHistory:
		return 0, m.configure(func(c *config) { c.history = req.History })
	case protocol.OpSchedule:
		return 0, m.setSchedule(req.Schedule, req.ticks)
	case protocol.OpIntake:
		return 0, m.intake(req)
	default:
		return 0, fmt.Errorf("%w: this broker has no queue operation %d", rillog.ErrUnsupportedVersion, req.Op)
	}
}
