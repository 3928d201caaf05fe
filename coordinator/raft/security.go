package raft

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/secure/tlsfiles"
)

// handshakeTimeout is all that a connection gets before it has shown its certificate.
const handshakeTimeout = 5 * time.Second

// CheckListener fails with rillog.ErrInvalidConfig if anyone on another machine
// could use a listener at addr. Open does the same; this can come before binding.
func (cfg *Config) CheckListener(addr net.Addr) error {
	if cfg.TLS != nil || cfg.AllowUnauthenticated || !secure.Exposed(addr) {
		return nil
	}
	return fmt.Errorf("%w: the raft listener on %s is beyond loopback and has no authentication; turn on TLS, "+
		"or accept that with allow.unauthenticated=raft (AllowUnauthenticated)", rillog.ErrInvalidConfig, addr)
}

// mutualTLS secures the connections between nodes. Nil means no TLS and no authentication.
type mutualTLS struct {
	files      *tlsfiles.TLS
	principals map[string]bool // by their canonical spelling
}

func (cfg *Config) loadTLS() (*mutualTLS, error) {
	switch {
	case cfg.TLS == nil && len(cfg.Principals) > 0:
		return nil, errors.New("it has Principals but no TLS")
	case cfg.TLS == nil:
		return nil, nil
	case cfg.TLS.CertFile == "" || cfg.TLS.CAFile == "":
		return nil, errors.New("its TLS is mutual, and needs a certificate and authorities (ssl.keystore.location, ssl.truststore.location)")
	}
	files, err := tlsfiles.Load(*cfg.TLS, cfg.Logger)
	if err != nil {
		return nil, err
	}
	if files.Principal() == "" {
		return nil, fmt.Errorf("the certificate in %s has no subject", cfg.TLS.CertFile)
	}
	principals := secure.Subjects.Set(append(slices.Clone(cfg.Principals), files.Principal()))
	return &mutualTLS{files, principals}, secure.CheckPrincipals("broker.principals", cfg.Principals)
}

// check is needed as the same authority may sign the certificates of clients.
func (m *mutualTLS) check(conn *tlsfiles.Conn) error {
	if !m.principals[secure.Subjects.Canonical(conn.Principal)] {
		return fmt.Errorf("%w: %q is not among broker.principals", rillog.ErrAuthenticationFailed, conn.Principal)
	}
	return nil
}

func (m *mutualTLS) accept(ctx context.Context, conn net.Conn) (net.Conn, error) {
	if m == nil {
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	secured, err := m.files.Accept(ctx, conn, tls.RequireAndVerifyClientCert)
	if err != nil {
		return nil, err
	}
	return secured, m.check(secured)
}

// dial takes any server that TLS trusts if there are no principals.
func (m *mutualTLS) dial(plain rillog.DialFunc) rillog.DialFunc {
	if m == nil {
		return plain
	}
	return func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := plain(ctx, address)
		if err != nil {
			return nil, err
		}
		secured, err := m.files.Connect(ctx, conn, address)
		if err != nil {
			return nil, err
		}
		if err := m.check(secured); err != nil && m.principals != nil {
			return nil, errors.Join(err, secured.Close())
		}
		return secured, nil
	}
}
