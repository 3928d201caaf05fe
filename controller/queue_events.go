package controller

import (
	"slices"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
)

type none = struct{}

// event is anything on the queue. Its times are recorded under its name.
type event interface {
	name() string
	handle(*Engine)
}

// refusable is an event whose sender must hear that the queue was cleared.
type refusable interface{ refuse(error) }

// coordinatorUpdate is an update from the coordinator.
type coordinatorUpdate coordinator.Update

func (u coordinatorUpdate) name() string {
	switch {
	case u.Elected != nil:
		return "elected"
	case u.Deposed:
		return "deposed"
	case u.Members != nil:
		return "brokersChanged"
	}
	return "keysChanged"
}

func (u coordinatorUpdate) handle(e *Engine) {
	if u.Reset {
		e.cluster = newCluster(e.cfg.TopicDefaults)
	}
	if u.Deposed || u.Elected != nil {
		e.stepDown(coordinator.ErrFenced)
	} else if u.Reset && e.active != nil {
		e.resign(errReloaded)
	}
	news := e.cluster.keys.observe(u.Entries)
	if u.Members != nil {
		e.cluster.setMembers(brokersOf(u.Members))
	}
	if ac := e.active; ac != nil {
		ac.handleForeignWrites(news)
		if u.Members != nil {
			ac.brokersChanged()
		}
		return
	}
	e.cluster.applyAll(news)
	if u.Elected != nil {
		e.takeOver(u.Elected)
	} else if err := e.checkCluster(); err != nil && e.cluster.identity.ID != "" {
		e.failReady(err)
	}
}

func brokersOf(members []coordinator.Member) []metadata.Broker {
	brokers := make([]metadata.Broker, len(members))
	for i, m := range members {
		brokers[i] = metadata.Broker{ID: m.ID, Host: m.Host, Port: m.Port, Rack: m.Rack, Epoch: m.Epoch, Directory: m.Directory}
	}
	return slices.DeleteFunc(brokers, func(b metadata.Broker) bool { return b.ID == metadata.ToolMemberID })
}

// sessionEnded is handled after the queue was cleared and the controller stepped
// down. The next session joins only after done.
type sessionEnded struct {
	cause error
	done  *signal
}

func (sessionEnded) name() string { return "sessionEnded" }

func (s sessionEnded) handle(e *Engine) {
	if e.lastEnd != nil {
		e.lastEnd = s.cause
	}
	s.done.fire(nil)
}

// brokerAnswered is the outcome of an update.
type brokerAnswered struct {
	from   *sendQueue
	update *brokerUpdate
}

func (brokerAnswered) name() string { return "brokerAnswered" }

func (a brokerAnswered) handle(e *Engine) {
	if ac := e.active; ac != nil && ac.sendQueues[a.from.broker.ID] == a.from {
		ac.answered(a.from, a.update)
	}
}

// backlogDue is the turn of the work that is done a slice at a time.
type backlogDue struct{}

func (backlogDue) name() string { return "backlogDue" }

func (backlogDue) handle(e *Engine) {
	if e.active != nil {
		e.active.reviewBacklogSlice()
	}
}

// retryDue is the timer for steps that failed.
type retryDue struct{}

func (retryDue) name() string { return "retryDue" }

func (retryDue) handle(e *Engine) {
	if e.active != nil {
		e.active.tryAgain()
	}
}

// rebalanceDue is the timer for preferred-leader elections.
type rebalanceDue struct{}

func (rebalanceDue) name() string { return "rebalanceDue" }

func (rebalanceDue) handle(e *Engine) {
	if e.active != nil {
		e.active.rebalanceLeaders()
	}
}
