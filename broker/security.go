package broker

import (
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
)

// Security says who may connect to a broker, and what they may do. Give a
// [github.com/rillog/rillog/broker/security.Config]: this is an interface so that
// a program without one links neither TLS nor SCRAM. Its methods are wiring, and may change.
type Security interface {
	// Policy checks the settings.
	Policy() (SecurityPolicy, error)
	// Handshakes gives both sides of TLS and SASL, once Policy has succeeded: the listener's, which
	// is nil if it has neither, and that of connections to other brokers. Stored users are in the view.
	Handshakes(*metadata.View, *slog.Logger) (rillog.Authenticator, rillog.Credentials, error)
}

// SecurityPolicy is what a broker enforces and reports of its Security. The zero
// value lets anyone in, on loopback. It is wiring, and may change.
type SecurityPolicy struct {
	// TLS and SASL give the listener's protocol.
	TLS, SASL bool
	// Authorize says that clients have principals, so that each request is checked.
	Authorize bool
	// MayBeExposed allows a listener that other machines can reach.
	MayBeExposed bool
	// ACLs, AllowIfNoACL and SuperUsers are those of security.Config.
	ACLs, AllowIfNoACL bool
	SuperUsers         []string
	// FixedUsers have their passwords in the configuration, where no request can change them.
	FixedUsers []string
	// TokenSecret, TokenMaxLifetime and TokenRenewPeriod are those of security.Tokens.
	TokenSecret                        rillog.Secret
	TokenMaxLifetime, TokenRenewPeriod time.Duration
	// Settings is for DescribeConfigs, and has no user or password.
	Settings map[string]string
}

func (p SecurityPolicy) protocol() secure.Protocol { return secure.Protocol{TLS: p.TLS, SASL: p.SASL} }

func (c *Config) securityPolicy() (policy SecurityPolicy, err error) {
	if c.Security == nil {
		return policy, nil
	}
	// A nil *security.Config is not a nil Security, and a call on it panics.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the Security cannot be used (%v); for none, leave it unset, not a nil pointer", cause)
		}
	}()
	return c.Security.Policy()
}

// CheckListener fails with rillog.ErrInvalidConfig if anyone on another machine
// could use a listener at addr. Open does the same; this can come before binding.
func (c *Config) CheckListener(addr net.Addr) error {
	policy, err := c.securityPolicy()
	switch {
	case err != nil:
		return invalidConfig(err)
	case policy.MayBeExposed || !secure.Exposed(addr):
		return nil
	}
	return fmt.Errorf("%w: the listener on %s is beyond loopback and has no authentication; turn on SASL or ssl.client.auth=required, "+
		"or accept that with allow.unauthenticated=kafka (AllowUnauthenticated in security.Config)", rillog.ErrInvalidConfig, addr)
}

// protection is a Config's Security, ready for use.
type protection struct {
	SecurityPolicy
	authenticator rillog.Authenticator
	credentials   rillog.Credentials
}

// protect writes nothing, so a mistake in the settings leaves nothing behind.
func (b *Broker) protect(cfg *Config) (p protection, err error) {
	if cfg.Listener != nil {
		if err := cfg.CheckListener(cfg.Listener.Addr()); err != nil {
			return p, err
		}
	}
	if p.SecurityPolicy, err = cfg.securityPolicy(); err != nil || cfg.Security == nil {
		return p, err
	}
	p.authenticator, p.credentials, err = cfg.Security.Handshakes(b.view, cfg.Logger)
	return p, err
}
