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

	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/secure/tlsfiles"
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

// Guard is a wire.Guard.
type Guard struct {
	entry Entry // without its Users
	view  *metadata.View
	fixed map[string]map[string]auth.Credential // by user, then by mechanism
	// pepper makes the salts of fixed users, and of those that do not exist.
	pepper []byte
	// hashing bounds the processors that strangers can keep busy.
	hashing chan struct{}
}

// NewGuard looks in the view for the users that the entry lacks.
func NewGuard(entry Entry, view *metadata.View) (*Guard, error) {
	g := &Guard{entry: entry, view: view, fixed: map[string]map[string]auth.Credential{}, pepper: []byte(rand.Text()), hashing: make(chan struct{}, 2)}
	g.entry.Users = nil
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

// Greet implements wire.Guard.
func (g *Guard) Greet(ctx context.Context, conn net.Conn) (net.Conn, string, error) {
	if g.entry.TLS == nil {
		return conn, secure.Anonymous, nil
	}
	secured, err := g.entry.TLS.Accept(ctx, conn, g.entry.ClientCerts)
	if err != nil {
		return nil, "", err
	}
	if secured.Principal == "" && len(g.entry.SASL) == 0 && g.entry.ClientCerts == tls.RequireAndVerifyClientCert {
		return nil, "", errors.New("the client's certificate has no subject")
	}
	return secured, cmp.Or(secured.Principal, secure.Anonymous), nil
}

// Mechanisms implements wire.Guard.
func (g *Guard) Mechanisms() []string { return g.entry.SASL }

// IsPeer implements wire.Guard.
func (g *Guard) IsPeer(principal string) bool {
	return !g.entry.Identifies() || slices.Contains(g.entry.Peers, principal)
}

var errNoUsersYet = fmt.Errorf("%w: the broker has not joined its cluster, so it does not know the users", base.ErrBrokerNotAvailable)

// lookUp returns the user's credential for the first of the mechanisms that has
// one. Without any it makes one up that nothing matches, so that the login goes
// on as far as one with a wrong password.
func (g *Guard) lookUp(name string, among ...secure.Scram) (s secure.Scram, c auth.Credential, known bool, err error) {
	credentials, fixed := g.fixed[name]
	if !fixed {
		image := g.view.Image()
		if image.ControllerID == metadata.NoBroker {
			return s, c, false, errNoUsersYet
		}
		if credentials, err = auth.StoredCredentials(image, name); err != nil {
			return s, c, false, err
		}
	}
	for _, s := range among {
		if c, ok := credentials[s.Name]; ok {
			return s, c, true, nil
		}
	}
	s = among[0]
	return s, auth.NewCredential(s, []byte(rand.Text()), g.saltOf(s, name), secure.MinIterations), false, nil
}
