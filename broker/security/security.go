// Package security protects a broker's listener with TLS, SASL and ACLs. Give a
// [Config] as the Security of a broker.Config. It is a package apart so that a
// program without it carries neither TLS nor SCRAM, which are about 3 MB.
package security

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/secure"
)

// Config says who may connect to a broker's Listener, and what they may do. Callers
// in the broker's own process may do everything. The zero value lets anyone in,
// and so takes only a Listener that other machines cannot reach.
type Config struct {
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

	// Tokens lets clients create delegation tokens, and log in with them by SCRAM.
	Tokens Tokens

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

// Tokens configures delegation tokens. Give every broker the same.
type Tokens struct {
	// Secret turns them on (delegation.token.secret.key). Each token's password is
	// made from it, so changing it voids them all.
	Secret rillog.Secret
	// MaxLifetime is the longest that renewals can keep a token (delegation.token.max.lifetime.ms). Zero takes 7 days.
	MaxLifetime time.Duration
	// RenewPeriod is the longest that a token lasts without a renewal (delegation.token.expiry.time.ms). Zero takes a day.
	RenewPeriod time.Duration
}

func (t Tokens) withDefaults() secure.Tokens {
	const day = 24 * time.Hour
	return secure.Tokens{Secret: t.Secret, MaxLifetime: cmp.Or(t.MaxLifetime, 7*day), RenewPeriod: cmp.Or(t.RenewPeriod, day)}
}

// ClientCerts says whether TLS is mutual.
type ClientCerts int

// The values of ssl.client.auth.
const (
	// NoClientCerts asks for none.
	NoClientCerts ClientCerts = iota
	// RequestClientCerts lets a client without one in as User:ANONYMOUS.
	RequestClientCerts
	// RequireClientCerts refuses a client without one.
	RequireClientCerts
)

// Format implements fmt.Formatter. Without it, a verb that does not suit a
// pointer to a Config would print the passwords.
func (s Config) Format(f fmt.State, _ rune) {
	type fields Config
	_, _ = fmt.Fprintf(f, "%+v", fields(s))
}

func (s Config) protocol() secure.Protocol {
	return secure.Protocol{TLS: s.TLS != nil, SASL: len(s.Mechanisms) > 0}
}

func (s Config) check() error {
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
	case !s.hasPrincipals() && (s.ACLs || len(s.Brokers) > 0):
		return errors.New("ACLs and broker.principals need SASL or ssl.client.auth, to tell clients apart")
	case !s.ACLs && (len(s.SuperUsers) > 0 || s.AllowIfNoACL):
		return errors.New("super.users and allow.everyone.if.no.acl.found need ACLs (authorizer.class.name)")
	case s.Tokens.MaxLifetime < 0 || s.Tokens.RenewPeriod < 0:
		return errors.New("the lifetimes of delegation tokens cannot be negative")
	case s.Tokens != Tokens{} && s.Tokens.Secret == "":
		return errors.New("the lifetimes of delegation tokens need delegation.token.secret.key")
	case s.Tokens.Secret != "" && !slices.Contains(s.Mechanisms, rillog.ScramSHA256) && !slices.Contains(s.Mechanisms, rillog.ScramSHA512):
		return errors.New("delegation.token.secret.key needs SCRAM among sasl.enabled.mechanisms, by which tokens log in")
	case s.Login.Token:
		return errors.New("a broker cannot log in with a delegation token")
	case slices.Contains(s.Brokers, secure.Anonymous):
		return errors.New("broker.principals cannot have " + secure.Anonymous)
	}
	return cmp.Or(secure.CheckPrincipals("super.users", s.SuperUsers), secure.CheckPrincipals("broker.principals", s.Brokers), s.checkSASL())
}

func (s Config) checkSASL() error {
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
	if err := secure.CheckLogin(s.Login); err != nil {
		return fmt.Errorf("the broker's own login: %w", err)
	}
	if s.Login.User != "" && !slices.Contains(s.Mechanisms, s.Login.Mechanism) {
		return fmt.Errorf("the broker logs in by %s, which is not among sasl.enabled.mechanisms", s.Login.Mechanism)
	}
	return nil
}
