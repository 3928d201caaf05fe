// Package door establishes who is at the far end of a connection, by TLS and SASL.
package door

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
	"github.com/rillog/rillog/internal/wire"
)

// Entry says how clients prove who they are.
type Entry struct {
	// TLS is nil for plain text.
	TLS         *tlsfiles.TLS
	ClientCerts tls.ClientAuthType
	SASL        []string
	// Users holds passwords by name. They need no metadata, and hide stored users of the same names.
	Users map[string]string
	// Peers lists the principals of brokers.
	Peers []string
}

// Identifies reports whether clients can be told apart. If not, any may be a broker.
func (e Entry) Identifies() bool { return len(e.SASL) > 0 || e.ClientCerts != tls.NoClientCert }

// Naming says what the principals are.
func (e Entry) Naming() secure.Naming {
	if len(e.SASL) > 0 {
		return secure.UserNames
	}
	return secure.Subjects
}

// Guard is a wire.Authenticator.
type Guard struct {
	entry Entry // without its Users
	view  *metadata.View
	peers map[string]bool                       // by canonical spelling
	fixed map[string]map[string]auth.Credential // by user, then by mechanism
	// pepper makes the salts of fixed users, and of those that do not exist.
	pepper []byte
	// hashing bounds the processors that strangers can keep busy.
	hashing chan struct{}
}

// NewGuard looks in the view for the users that the entry lacks.
func NewGuard(entry Entry, view *metadata.View) (*Guard, error) {
	g := &Guard{entry: entry, view: view, fixed: map[string]map[string]auth.Credential{}, pepper: []byte(rand.Text()), hashing: make(chan struct{}, 2)}
	g.entry.Users, g.peers = nil, entry.Naming().Set(entry.Peers)
	for name, password := range entry.Users {
		g.fixed[name] = map[string]auth.Credential{}
		for _, s := range secure.Scrams() {
			if !slices.Contains(entry.SASL, s.Name) && (s.Name != secure.ScramSHA256 || !slices.Contains(entry.SASL, secure.Plain)) {
				continue
			}
			c, err := auth.HashPassword(s, password, g.saltOf(s, name), secure.MinIterations)
			if err != nil {
				return nil, fmt.Errorf("hash the password of %q: %w", name, err)
			}
			g.fixed[name][s.Name] = c
		}
	}
	return g, nil
}

func (g *Guard) saltOf(s secure.Scram, name string) []byte { return auth.Sign(s, g.pepper, name)[:32] }

// Handshake implements wire.Authenticator.
func (g *Guard) Handshake(ctx context.Context, conn net.Conn) (net.Conn, *wire.Identity, error) {
	if g.entry.TLS == nil {
		return conn, g.identify(secure.Anonymous, nil), nil
	}
	secured, err := g.entry.TLS.Accept(ctx, conn, g.entry.ClientCerts)
	if err != nil {
		return nil, nil, err
	}
	if secured.Principal == "" && len(g.entry.SASL) == 0 && g.entry.ClientCerts == tls.RequireAndVerifyClientCert {
		return nil, nil, errors.New("the client's certificate has no subject")
	}
	return secured, g.identify(cmp.Or(secured.Principal, secure.Anonymous), nil), nil
}

// Mechanisms implements wire.Authenticator.
func (g *Guard) Mechanisms() []string { return g.entry.SASL }

func (g *Guard) identify(principal string, check wire.Check) *wire.Identity {
	canonical := g.entry.Naming().Canonical(principal)
	return &wire.Identity{Principal: principal, Canonical: canonical, Peer: !g.entry.Identifies() || g.peers[canonical], Check: check}
}

// account is what a login is held against.
type account struct {
	auth.Credential
	scram secure.Scram
	known bool
	// check is nil for a fixed user, whose password cannot change.
	check wire.Check
}

// admit follows a proof of the account's password, which may have changed since it was looked up.
func (g *Guard) admit(name string, a account) (*wire.Identity, error) {
	if a.check != nil {
		if _, err := a.check(); err != nil {
			return nil, err
		}
	}
	return g.identify(secure.User(name), a.check), nil
}

var errNoUsersYet = fmt.Errorf("%w: the broker has not joined its cluster, so it does not know the users", rillog.ErrBrokerNotAvailable)

// lookUp returns the user's credential for the first of the mechanisms that has
// one. Without any it makes one up that nothing matches, so that the login goes
// on as far as one with a wrong password.
func (g *Guard) lookUp(name string, among ...secure.Scram) (a account, err error) {
	credentials, fixed := g.fixed[name]
	if !fixed {
		image := g.view.Image()
		if image.ControllerID == metadata.NoBroker {
			return a, errNoUsersYet
		}
		if credentials, err = auth.StoredCredentials(image, name); err != nil {
			return a, err
		}
		a.check = g.untilChanged(name, image)
	}
	for _, a.scram = range among {
		if a.Credential, a.known = credentials[a.scram.Name]; a.known {
			return a, nil
		}
	}
	s := among[0]
	return account{Credential: auth.NewCredential(s, []byte(rand.Text()), g.saltOf(s, name), secure.MinIterations), scram: s}, nil
}
