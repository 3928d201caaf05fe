package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/chans"
)

// keepJoined holds one session after another, until the engine or the coordinator closes.
func (e *engine) keepJoined(coord coordinator.Coordinator) {
	self := e.host.Self
	member := coordinator.Member{ID: self.ID, Host: self.Host, Port: self.Port, Rack: self.Rack, Directory: e.host.Directory}
	for failures := 0; ; {
		session, err := coord.Join(e.life, member)
		if err == nil {
			err = e.follow(session)
		}
		if e.life.Err() != nil {
			return
		}
		// A backend also ends a session whose election it cannot store, which a new one does not cure.
		if errors.Is(err, coordinator.ErrSessionExpired) && !errors.Is(err, rillog.ErrDiskFull) && !errors.Is(err, rillog.ErrStorage) {
			e.host.Logger.Warn("coordinator session expired; joining again", "cause", err)
			if failures = 0; errors.Is(err, errCutOff) {
				chans.Sleep(e.life, retryInterval) // so that another wins
			}
			continue
		}
		e.fail(fmt.Errorf("join the cluster as broker %d: %w", self.ID, err))
		if failures == 0 {
			e.host.Logger.Error("broker is out of the cluster", "error", err)
		}
		if errors.Is(err, rillog.ErrClosed) || !pause(e.life, failures) {
			return
		}
		failures++
	}
}

// follow feeds a session's updates to the queue, and returns why they ended.
// By then any reign of that session is over.
func (e *engine) follow(session coordinator.Session) error {
	e.host.View.Joined(session.Epoch())
	cause := coordinator.ErrSessionExpired
	reading, quit := context.WithCancelCause(e.life)
	defer quit(nil)
	e.quit.Store(&quit)
	for update, err := range session.Updates(reading) {
		if err != nil {
			cause = cmp.Or(context.Cause(reading), err)
			break
		}
		if !e.enqueue(e.life, updated(update)) {
			break
		}
	}
	e.sessions.Add(1)
	ended := sessionEnded{cause, newSignal()}
	if !e.enqueue(e.life, ended) || !e.await(e.life, ended.done) {
		e.leaving <- session
		return rillog.ErrClosed
	}
	_ = session.Close(e.life) // if it fails, the session has ended already or will expire
	return cause
}
