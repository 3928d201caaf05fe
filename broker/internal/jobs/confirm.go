package jobs

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// A leader that was replaced without knowing it can commit nothing, but would still answer from memory: that a job
// does not exist, or that the queue is paused already. So an answer that needed no write waits until the ISR confirms the leader.

// decision is the machine's response to a request.
type decision struct {
	resp *protocol.Response
	// unconfirmed says that resp holds only if this broker still leads in epoch.
	unconfirmed bool
	epoch       int32
}

// serve is handle, for a request from outside.
func (m *machine) serve(req *request, reply func(decision, error)) {
	arrivedAt := m.log.next
	m.handle(req, func(resp *protocol.Response, err error) {
		unconfirmed := m.committed <= arrivedAt && !errors.Is(err, rillog.ErrTimeout) && mayBeStale(req.Op, resp)
		reply(decision{resp, unconfirmed, m.log.epoch}, err)
	})
}

// mayBeStale is false for an answer that stays true, or that only makes its caller ask again.
func mayBeStale(op protocol.Op, resp *protocol.Response) bool {
	switch op {
	case protocol.OpEnqueue, protocol.OpWake:
		return false
	case protocol.OpPoll:
		return resp != nil && resp.SessionGone
	case protocol.OpWatch:
		return resp != nil && len(resp.Missing) > 0
	default:
		return true
	}
}

// confirm waits until the decision may be given out. A request that fails here has changed nothing.
func (l *leader) confirm(ctx context.Context, op protocol.Op, d decision) error {
	if !d.unconfirmed {
		return nil
	}
	p, err := l.host.Replicas.Partition(l.log)
	if err == nil {
		err = p.ConfirmLeader(ctx, d.epoch)
	}
	switch {
	case errors.Is(err, rillog.ErrClosed):
		return fmt.Errorf("%v: %w", l.log, rillog.ErrNotLeader) // so that the caller looks for the next
	case errors.Is(err, rillog.ErrNotEnoughReplicas) && (op == protocol.OpStats || op == protocol.OpList || op == protocol.OpSchedules):
		return nil // an operator needs these most in an outage
	}
	return err
}
