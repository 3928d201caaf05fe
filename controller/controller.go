// Package controller decides what topics exist and which broker leads each partition.
//
// Programs get a [Controller] from their broker. One that wires a broker itself
// first calls [Start] for the [Engine] behind it. Package broker has runnable
// examples, under Broker.Controller.
//
// Every broker has an engine, and the coordinator makes one of them the active
// controller. Coordinator updates, requests and timers become events on one
// queue, drained by one goroutine, which handles each in four steps: decide,
// commit, apply, announce. Commits are fenced by the controller's epoch, and
// each broker has its own send queue, so that a slow one delays no other.
package controller

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
)

// Topic describes a topic to create.
type Topic = admin.Topic

// Controller manages a cluster's topics, settings and groups from any of its
// brokers, whichever is the active controller. It is safe for concurrent use,
// and has nothing to close.
type Controller struct {
	*admin.Client
	// local is this broker's engine, and cluster reaches the active one.
	local   *Engine
	cluster Caller
}

// Controller returns what the engine's broker hands to applications, once the engine
// is attached. conn is that broker, and cluster reaches the active controller.
func (e *Engine) Controller(conn rillog.Conn, cluster Caller) *Controller {
	return &Controller{admin.New(conn), e, cluster}
}

// IsActive reports whether this broker is the active controller. It does not wait.
// It is no lock: a controller that is cut off learns late that it was replaced.
func (c *Controller) IsActive() bool {
	m, _ := c.local.host.View.WatchMembership()
	return m.Live && c.local.isActive.Load()
}
