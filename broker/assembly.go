package broker

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/replica"
)

// assembly is what the parts of a broker are built from. They are all built
// before the broker joins its cluster, so none misses an order.
type assembly struct {
	cfg   *Config
	self  rillog.Node
	store *log.Store
	view  *metadata.View
	// dialer reaches every broker of the cluster, this one too.
	dialer rillog.Dialer
	// authority reaches the active controller. Its calls wait until there is one.
	authority controller.Caller
	// replicas is set by startReplicas.
	replicas *replica.Manager

	broker *Broker
	routes [][]api.Route
}

// serve adds routes. Of two for one kind of request, the later wins.
func (a *assembly) serve(routes ...api.Route) { a.routes = append(a.routes, routes) }

// onClose notes how to stop a part. Parts stop from last to first, after the dialer.
func (a *assembly) onClose(stop part) { a.broker.parts = append(a.broker.parts, stop) }
