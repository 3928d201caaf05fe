package broker

import "github.com/rillog/rillog/broker/internal/api"

// services builds what a broker adds to its parts, and collects the routes of the requests that they serve.
type services struct {
	*Broker
	cfg    *Config
	routes [][]api.Route
}

// route adds routes. Of two for one kind of request, the later wins.
func (s *services) route(routes ...api.Route) { s.routes = append(s.routes, routes) }

// onClose notes how to stop a service. They stop from last to first, after the listeners.
func (s *services) onClose(stop closer) { s.parts = append(s.parts, stop) }
