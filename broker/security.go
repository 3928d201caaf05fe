package broker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// Security says who may connect to the Listener, and what they may do. Callers
// in the broker's own process may do everything. The zero value lets anyone in,
// and so takes only a Listener that other machines cannot reach.
type Security struct {
	// TLS encrypts the Listener's connections, and those to other brokers
	// (an SSL or SASL_SSL listener).
	TLS *rillog.TLS
	// ClientCerts asks for a certificate signed by TLS.CAFile (ssl.client.auth).
	// Without SASL its subject is the principal, as in User:CN=alice.
	ClientCerts ClientCerts

	// Mechanisms makes every client log in by one of them (sasl.enabled.mechanisms).
	Mechanisms []rillog.Mechanism
	// Users holds passwords by name (user_NAME in sasl.jaas.config), for those who
	// must log in before any can be stored: the first operator, and other brokers.
	Users map[string]rillog.Secret
	// Login is how this broker logs in to the others (sasl.mechanism.inter.broker.protocol,
	// sasl.jaas.config). It counts among Users. A lone broker needs none.
	Login rillog.Login

	// Brokers lists the principals of the cluster's brokers (broker.principals),
	// which alone may replicate and control, and may do all else. This broker's
	// own is included: that of its Login, or without SASL of its certificate.
	Brokers []string

	// ACLs refuses whatever no ACL allows (authorizer.class.name).
	ACLs bool
	// SuperUsers lists the principals that ACLs do not bind (super.users).
	SuperUsers []string
	// AllowIfNoACL opens a resource that has no ACL at all (allow.everyone.if.no.acl.found).
	AllowIfNoACL bool

	// AllowUnauthenticated accepts a Listener beyond loopback even though clients
	// need not say who they are (allow.unauthenticated=kafka).
	AllowUnauthenticated bool
}

// ClientCerts says whether TLS is mutual.
type ClientCerts int

// The values of ssl.client.auth.
const (
	NoClientCerts ClientCerts = iota
	// RequestClientCerts lets a client without one in as User:ANONYMOUS.
	RequestClientCerts
	RequireClientCerts
)

func (s Security) protocol() secure.Protocol {
	return secure.Protocol{TLS: s.TLS != nil, SASL: len(s.Mechanisms) > 0}
}

func (s Security) login() secure.Login {
	return secure.Login{Mechanism: string(s.Login.Mechanism), User: s.Login.User, Password: string(s.Login.Password)}
}

func (s Security) check() error {
	sasl := s.protocol().SASL
	switch {
	case s.TLS != nil && s.TLS.CertFile == "":
		return errors.New("TLS needs the broker's certificate (ssl.keystore.location)")
	case s.ClientCerts < NoClientCerts || s.ClientCerts > RequireClientCerts:
		return fmt.Errorf("ssl.client.auth has the unknown value %d", s.ClientCerts)
	case s.ClientCerts != NoClientCerts && (s.TLS == nil || s.TLS.CAFile == ""):
		return errors.New("ssl.client.auth needs TLS, with the authorities that sign clients (ssl.truststore.location)")
	case !sasl && (len(s.Users) > 0 || s.Login != rillog.Login{}):
		return errors.New("users and a login need sasl.enabled.mechanisms")
	case !sasl && s.ClientCerts == NoClientCerts && (s.ACLs || len(s.Brokers) > 0):
		return errors.New("ACLs and broker.principals need SASL or ssl.client.auth, to tell clients apart")
	case !s.ACLs && (len(s.SuperUsers) > 0 || s.AllowIfNoACL):
		return errors.New("super.users and allow.everyone.if.no.acl.found need ACLs (authorizer.class.name)")
	case slices.Contains(s.Brokers, secure.Anonymous):
		return errors.New("broker.principals cannot have " + secure.Anonymous)
	}
	return cmp.Or(secure.CheckPrincipals("super.users", s.SuperUsers), secure.CheckPrincipals("broker.principals", s.Brokers), s.checkSASL())
}

func (s Security) checkSASL() error {
	for _, m := range s.Mechanisms {
		if err := secure.CheckMechanism(string(m)); err != nil {
			return fmt.Errorf("sasl.enabled.mechanisms: %w", err)
		}
	}
	for name, password := range s.Users {
		if name == "" || name == "*" || password == "" {
			return fmt.Errorf("the user %q lacks a name or a password", name)
		}
	}
	if own, listed := s.Users[s.Login.User]; listed && own != s.Login.Password {
		return fmt.Errorf("the broker logs in as %q, who has another password among its users", s.Login.User)
	}
	for _, principal := range s.Brokers {
		// Brokers meet before they have metadata, and whoever manages users must not be able to make one.
		if name := strings.TrimPrefix(principal, secure.User("")); len(s.Mechanisms) > 0 && name != s.Login.User && s.Users[name] == "" {
			return fmt.Errorf("broker.principals has %s, whose password is not in the broker's configuration", principal)
		}
	}
	if err := s.login().Check(); err != nil {
		return fmt.Errorf("the broker's own login: %w", err)
	}
	if s.Login.User != "" && !slices.Contains(s.Mechanisms, s.Login.Mechanism) {
		return fmt.Errorf("the broker logs in by %s, which is not among sasl.enabled.mechanisms", s.Login.Mechanism)
	}
	return nil
}

// CheckListener fails with rillog.ErrInvalidConfig if strangers on other machines
// could use a listener at addr. Open does the same; this can come before binding.
func (s Security) CheckListener(addr net.Addr) error {
	if len(s.Mechanisms) > 0 || s.ClientCerts == RequireClientCerts || s.AllowUnauthenticated || !secure.Exposed(addr) {
		return nil
	}
	return fmt.Errorf("%w: the listener on %s is beyond loopback and has no authentication; turn on SASL or ssl.client.auth=required, "+
		"or accept that with allow.unauthenticated=kafka (Security.AllowUnauthenticated)", base.ErrInvalidConfig, addr)
}

// protection is a broker's Security, ready for use.
type protection struct {
	credentials wire.Credentials
	// guard is nil for a listener with neither TLS nor SASL.
	guard wire.Guard
	// gate is nil if clients cannot be told apart.
	gate  func(base.Handler) base.Handler
	admin auth.Admin // without its Controller
}

// protect needs no disk but the TLS files, so that a mistake leaves nothing behind.
func (b *Broker) protect(cfg *Config) (p protection, err error) {
	s := cfg.Security
	if cfg.Listener != nil {
		if err := s.CheckListener(cfg.Listener.Addr()); err != nil {
			return p, err
		}
	}
	entry := auth.Entry{
		ClientCerts: []tls.ClientAuthType{tls.NoClientCert, tls.VerifyClientCertIfGiven, tls.RequireAndVerifyClientCert}[s.ClientCerts],
		Users:       map[string]string{}, Peers: slices.Clone(s.Brokers),
	}
	if s.TLS != nil {
		if entry.TLS, err = secure.Load(secure.Files(*s.TLS), cfg.Logger); err != nil {
			return p, err
		}
	}
	for _, m := range s.Mechanisms {
		entry.SASL = append(entry.SASL, string(m))
	}
	for name, password := range s.Users {
		entry.Users[name] = string(password)
	}
	if s.Login.User != "" {
		entry.Users[s.Login.User], entry.Peers = string(s.Login.Password), append(entry.Peers, secure.User(s.Login.User))
	} else if s.TLS != nil && len(s.Mechanisms) == 0 {
		entry.Peers = append(entry.Peers, entry.TLS.Principal())
	}
	p.credentials = wire.Credentials{TLS: entry.TLS, Login: s.login()}
	p.admin = auth.Admin{View: b.view, ACLs: s.ACLs, FixedUsers: slices.Collect(maps.Keys(entry.Users))}
	if entry.Identifies() {
		policy := auth.Policy{ACLs: s.ACLs, SuperUsers: slices.Clone(s.SuperUsers), OpenIfNoACL: s.AllowIfNoACL}
		p.gate = func(inner base.Handler) base.Handler { return auth.NewGate(inner, policy, b.view, cfg.Logger) }
	}
	if s.protocol() != (secure.Protocol{}) {
		p.guard, err = auth.NewGuard(entry, b.view)
	}
	return p, err
}

// handler serves the assembly's routes and those of security, behind the gate.
func (a *assembly) handler() base.Handler {
	p := a.broker.protection
	p.admin.Controller = a.authority
	a.serve(p.admin.Routes()...)
	if p.gate == nil {
		return api.NewServer(a.routes...)
	}
	return p.gate(api.NewServer(a.routes...))
}
