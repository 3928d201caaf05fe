// Package authn authenticates the clients of a broker's listener, by TLS and SASL.
package authn

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/secure/tlsfiles"
)

// Config says how clients prove who they are.
type Config struct {
	// TLS is nil for plain text.
	TLS         *tlsfiles.TLS
	ClientCerts tls.ClientAuthType
	SASL        []string
	// Users holds passwords by name. They need no metadata, and hide stored users of the same names.
	Users map[string]string
	// Peers lists the principals of brokers.
	Peers []string
	// AllPeers takes every client for a broker, for a listener on which clients have no principals.
	AllPeers bool
	// Naming says what the principals are.
	Naming secure.Naming
	Tokens secure.Tokens
}

// Authenticator is a rillog.Authenticator.
type Authenticator struct {
	cfg   Config // without its Users
	view  *metadata.View
	peers map[string]bool                       // by canonical spelling
	fixed map[string]map[string]auth.Credential // by user, then by mechanism
	// saltKey makes the salts of fixed users, and of those that do not exist.
	saltKey []byte
	// hashing bounds the processors that unauthenticated clients can keep busy.
	hashing chan struct{}
}

// New looks in the view for the users that cfg lacks.
func New(cfg Config, view *metadata.View) (*Authenticator, error) {
	a := &Authenticator{cfg: cfg, view: view, fixed: map[string]map[string]auth.Credential{}, saltKey: []byte(rand.Text()), hashing: make(chan struct{}, 2)}
	a.cfg.Users, a.peers = nil, cfg.Naming.Set(cfg.Peers)
	for name, password := range cfg.Users {
		a.fixed[name] = map[string]auth.Credential{}
		for _, s := range secure.Scrams() {
			if !slices.Contains(cfg.SASL, s.Name) && (s.Name != secure.ScramSHA256 || !slices.Contains(cfg.SASL, secure.Plain)) {
				continue
			}
			c, err := auth.HashPassword(s, password, a.saltOf(s, name), secure.MinIterations)
			if err != nil {
				return nil, fmt.Errorf("hash the password of %q: %w", name, err)
			}
			a.fixed[name][s.Name] = c
		}
	}
	return a, nil
}

func (a *Authenticator) saltOf(s secure.Scram, name string) []byte {
	return s.Sign(a.saltKey, name)[:32]
}

// Handshake implements rillog.Authenticator.
func (a *Authenticator) Handshake(ctx context.Context, conn net.Conn) (net.Conn, *rillog.Identity, error) {
	if a.cfg.TLS == nil {
		return conn, a.identify(secure.Anonymous, nil), nil
	}
	secured, err := a.cfg.TLS.Accept(ctx, conn, a.cfg.ClientCerts)
	if err != nil {
		return nil, nil, err
	}
	if secured.Principal == "" && len(a.cfg.SASL) == 0 && a.cfg.ClientCerts == tls.RequireAndVerifyClientCert {
		return nil, nil, errors.New("the client's certificate has no subject")
	}
	return secured, a.identify(cmp.Or(secured.Principal, secure.Anonymous), nil), nil
}

// Mechanisms implements rillog.Authenticator.
func (a *Authenticator) Mechanisms() []string { return a.cfg.SASL }

func (a *Authenticator) identify(principal string, check rillog.LoginCheck) *rillog.Identity {
	canonical := a.cfg.Naming.Canonical(principal)
	return &rillog.Identity{Principal: principal, Canonical: canonical, Peer: a.cfg.AllPeers || a.peers[canonical], Check: check}
}

// account is what a login is checked against.
type account struct {
	auth.Credential
	scram secure.Scram
	known bool
	// check is nil for a fixed user, whose password cannot change.
	check rillog.LoginCheck
	// tokenOwner is empty unless the login is with a delegation token.
	tokenOwner string
}

// finishLogin is called once the password has matched. It fails if that has changed since it was looked up.
func (a *Authenticator) finishLogin(name string, acct account) (*rillog.Identity, error) {
	if acct.check != nil {
		if _, err := acct.check(); err != nil {
			return nil, err
		}
	}
	if acct.tokenOwner != "" {
		// Never a peer: whoever may create a token for a broker's principal must not become a broker.
		return &rillog.Identity{Principal: acct.tokenOwner, Canonical: a.cfg.Naming.Canonical(acct.tokenOwner), ByToken: true, Check: acct.check}, nil
	}
	return a.identify(secure.User(name), acct.check), nil
}

var errNoUsersYet = fmt.Errorf("%w: the broker has not joined its cluster, so it does not know the users", rillog.ErrBrokerNotAvailable)

// lookUp returns the user's credential for the first of the mechanisms that has
// one. Without any it makes one up that nothing matches, so that the login goes
// on as far as one with a wrong password.
func (a *Authenticator) lookUp(name string, among ...secure.Scram) (acct account, err error) {
	credentials, fixed := a.fixed[name]
	if !fixed {
		image := a.view.Image()
		if image.ControllerID == metadata.NoBroker {
			return acct, errNoUsersYet
		}
		if credentials, err = auth.StoredCredentials(image, name); err != nil {
			return acct, err
		}
		acct.check = a.untilChanged(name, image)
	}
	for _, acct.scram = range among {
		if acct.Credential, acct.known = credentials[acct.scram.Name]; acct.known {
			return acct, nil
		}
	}
	s := among[0]
	return account{Credential: auth.NewCredential(s, []byte(rand.Text()), a.saltOf(s, name), secure.MinIterations), scram: s}, nil
}
