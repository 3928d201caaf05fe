package broker

import (
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/broker/internal/quota"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// services builds what a broker adds to its parts, and collects the routes of the requests that they serve.
type services struct {
	*Broker
	cfg    *Config
	routes [][]api.Route
}

// route adds routes.
func (s *services) route(routes ...api.Route) { s.routes = append(s.routes, routes) }

// onClose notes how to stop a service. They stop from last to first, after the listeners.
func (s *services) onClose(stop closer) { s.running = append(s.running, stop) }

// handler serves the services' routes and those of users, ACLs, tokens and quotas. It authorizes each request, and applies the quotas.
func (s *services) handler() wire.Handler {
	p := s.protection
	naming := p.protocol().Naming()
	s.route(auth.Admin{View: s.view, Controller: s.member, ACLs: p.ACLs, FixedUsers: p.FixedUsers, Naming: naming,
		Tokens: secure.Tokens{Secret: p.TokenSecret, MaxLifetime: p.TokenMaxLifetime, RenewPeriod: p.TokenRenewPeriod}, Logger: s.cfg.Logger}.Routes()...)
	s.route(quota.Admin{View: s.view, Controller: s.member}.Routes()...)
	routed := api.NewServer(s.view, s.routes...)
	routed.BrokerID = s.self.ID
	server := quota.Enforce(routed, s.view, naming)
	if !p.Authorize {
		return server
	}
	policy := auth.Policy{Naming: naming, ACLs: p.ACLs, SuperUsers: p.SuperUsers, OpenIfNoACL: p.AllowIfNoACL}
	return auth.NewAuthorizer(server, policy, s.view, s.cfg.Logger)
}
