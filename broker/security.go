package broker

import (
	"errors"
	"fmt"
	"net"
	"reflect"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// Security says who may connect to a broker, and what they may do. Its one
// implementation is [github.com/rillog/rillog/broker/security.Config].
type Security interface {
	// Apply is Rillog's own wiring, and not for applications.
	Apply(*auth.Plan)
}

func (c *Config) securityPlan() (plan auth.Plan) {
	if v := reflect.ValueOf(c.Security); v.Kind() == reflect.Pointer && v.IsNil() {
		plan.Err = errors.New("the Security is a nil pointer; for none, leave it unset")
	} else if c.Security != nil {
		c.Security.Apply(&plan)
	}
	return plan
}

// CheckListener fails with rillog.ErrInvalidConfig if strangers on other machines
// could use a listener at addr. Open does the same; this can come before binding.
func (c *Config) CheckListener(addr net.Addr) error {
	if c.securityPlan().MayBeExposed || !secure.Exposed(addr) {
		return nil
	}
	return fmt.Errorf("%w: the listener on %s is beyond loopback and has no authentication; turn on SASL or ssl.client.auth=required, "+
		"or accept that with allow.unauthenticated=kafka (AllowUnauthenticated in security.Config)", rillog.ErrInvalidConfig, addr)
}

func (b *Broker) protect(cfg *Config) (p auth.Protection, err error) {
	if cfg.Listener != nil {
		if err := cfg.CheckListener(cfg.Listener.Addr()); err != nil {
			return p, err
		}
	}
	if start := cfg.securityPlan().Start; start != nil {
		return start(b.view, cfg.Logger)
	}
	return p, nil
}

// handler serves the assembly's routes and those of security, behind the gate.
func (a *assembly) handler() wire.Handler {
	p := a.broker.protection
	a.serve(auth.Admin{View: a.view, Controller: a.authority, ACLs: p.ACLs, FixedUsers: p.FixedUsers, Naming: p.Naming}.Routes()...)
	if p.Authorize == nil {
		return api.NewServer(a.view, a.routes...)
	}
	return p.Authorize(api.NewServer(a.view, a.routes...))
}
