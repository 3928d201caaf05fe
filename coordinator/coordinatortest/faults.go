package coordinatortest

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

// fault is a way for a controller to lose its term.
type fault struct {
	name   string
	inject func(*election)
	// heal lets the member reach the backend again.
	heal func(*election)
	// end is the error with which the session must end, or nil if it may go on.
	end error
}

// faults lists those that the cluster can cause.
func (r *testRun) faults() []fault {
	nothing := func(*election) {}
	faults := []fault{
		{"resigning", func(e *election) { r.must("resign", e.Resign(r.ctx)) }, nothing, nil},
		{"leaving", func(e *election) { r.must("close a session", e.winner.Close(r.ctx)) }, nothing, rillog.ErrClosed},
	}
	if r.Expire != nil {
		expire := func(e *election) { r.must("expire a session", r.Expire(r.ctx, e.winner.self.ID)) }
		faults = append(faults, fault{"expiry", expire, nothing, coordinator.ErrSessionExpired})
	}
	if r.Isolate != nil {
		isolate := func(e *election) { r.Isolate(e.winner.self.ID) }
		faults = append(faults, fault{"isolation", isolate, func(e *election) { r.Heal(e.winner.self.ID) }, nil})
	}
	return faults
}

// rejoin closes a member's session, and gives it a new one.
func (r *testRun) rejoin(m *member) *member {
	_ = m.Close(r.ctx) // it may have ended in any way
	return r.join(m.self.ID)
}
