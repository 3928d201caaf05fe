// Package controller decides what topics exist and which broker leads each partition.
//
// Every broker is a candidate, and the coordinator makes one of them the active
// controller. Coordinator updates, requests and timers become events on one
// queue, drained by one goroutine, which handles each in four steps: decide,
// commit, apply, announce. Commits are fenced by the controller's epoch, and
// brokers are told through a queue each, so that a slow one delays no other.
//
// Programs get a [Controller] from their broker.
package controller

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/controller/metadata"
)

// Topic describes a topic to create.
type Topic = admin.Topic

// Controller manages a cluster's topics, settings and groups from any of its
// brokers, whichever is the active controller. It is safe for concurrent use,
// and has nothing to close.
type Controller struct {
	*admin.Client
	authority metadata.Authority
}

// For is wiring for package broker. Programs call the broker's Controller method.
func For(conn rillog.Conn, authority metadata.Authority) *Controller {
	return &Controller{admin.New(conn), authority}
}
