// Package tlsfiles makes TLS connections from PEM files that may change.
package tlsfiles

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/secure/dn"
)

const maxPEMBytes = 4 << 20

// TLS makes connections with what its files hold at the time.
type TLS struct {
	files  rillog.TLS
	logger *slog.Logger
	good   atomic.Pointer[contents]
	// failing keeps a run of failed reloads to one warning.
	failing atomic.Bool
}

// contents is one reading of the files.
type contents struct {
	pem     [3][]byte // certificate, key, authorities
	certs   []tls.Certificate
	trusted *x509.CertPool // nil means the system's
}

// Load reads the files, so that a mistake shows at once. The logger may be nil.
func Load(files rillog.TLS, logger *slog.Logger) (*TLS, error) {
	if files.CertFile == "" && files.KeyFile != "" {
		return nil, errors.New("TLS has a key file but no certificate file")
	}
	files.KeyFile = cmp.Or(files.KeyFile, files.CertFile)
	t := &TLS{files: files, logger: cmp.Or(logger, slog.New(slog.DiscardHandler))}
	return t, t.reload()
}

func (t *TLS) reload() (err error) {
	var m contents
	for i, path := range []string{t.files.CertFile, t.files.KeyFile, t.files.CAFile} {
		if m.pem[i], err = readPEM(path); err != nil {
			return err
		}
	}
	if old := t.good.Load(); old != nil && slices.EqualFunc(old.pem[:], m.pem[:], bytes.Equal) {
		return nil
	}
	if t.files.CertFile != "" {
		if bytes.Contains(m.pem[1], []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(m.pem[1], []byte("4,ENCRYPTED")) {
			return fmt.Errorf("the key in %s is encrypted; decrypt it with openssl pkey", t.files.KeyFile)
		}
		cert, err := tls.X509KeyPair(m.pem[0], m.pem[1])
		if err != nil {
			return fmt.Errorf("the certificate in %s with the key in %s: %w", t.files.CertFile, t.files.KeyFile, err)
		}
		m.certs = []tls.Certificate{cert}
	}
	if t.files.CAFile != "" {
		if m.trusted = x509.NewCertPool(); !m.trusted.AppendCertsFromPEM(m.pem[2]) {
			return fmt.Errorf("%s holds no certificate", t.files.CAFile)
		}
	}
	if t.good.Swap(&m) != nil {
		t.logger.Info("reloaded TLS files", "certificate", t.files.CertFile, "authorities", t.files.CAFile)
	}
	return nil
}

func readPEM(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(io.LimitReader(file, maxPEMBytes+1))
	switch {
	case err != nil:
	case len(data) > maxPEMBytes:
		err = fmt.Errorf("%s is larger than %d bytes", path, maxPEMBytes)
	case !bytes.Contains(data, []byte("-----BEGIN ")):
		err = fmt.Errorf("%s is not in PEM format; a JKS or PKCS12 store must be converted", path)
	}
	return data, err
}

func (t *TLS) current() *contents {
	err := t.reload()
	if warned := t.failing.Swap(err != nil); err != nil && !warned {
		t.logger.Warn("TLS files cannot be used, so their last good contents serve", "error", err)
	}
	return t.good.Load()
}

// Principal is who this end's certificate says it is, or empty.
func (t *TLS) Principal() string {
	if certs := t.good.Load().certs; len(certs) > 0 {
		if leaf, err := x509.ParseCertificate(certs[0].Certificate[0]); err == nil {
			return principalOf(leaf)
		}
	}
	return ""
}

func principalOf(cert *x509.Certificate) string {
	if name := dn.Format(cert.RawSubject); name != "" {
		return secure.User(name)
	}
	return ""
}

// Conn is a connection whose handshake is done.
type Conn struct {
	*tls.Conn
	// Principal is who the other end's certificate says it is. It is empty
	// without a certificate, or for one without a subject.
	Principal string
}

// Close sends no closing alert, which can block. Every message has its length, so none is needed.
func (c *Conn) Close() error { return c.NetConn().Close() }

// Accept is a server's handshake. Unless clients is tls.NoClientCert, the files must include authorities.
func (t *TLS) Accept(ctx context.Context, conn net.Conn, clients tls.ClientAuthType) (*Conn, error) {
	// The files are read only for a client that has sent its ClientHello.
	return handshake(ctx, tls.Server(conn, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		m := t.current()
		// A resumed session would outlive the removal of its authority.
		return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: m.certs, ClientAuth: clients, ClientCAs: m.trusted, SessionTicketsDisabled: true}, nil
	}}))
}

// Connect is a client's handshake with the server at HOST:PORT. If it fails, it closes conn.
func (t *TLS) Connect(ctx context.Context, conn net.Conn, addr string) (*Conn, error) {
	m := t.current()
	host, _, _ := net.SplitHostPort(addr)
	cfg := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: cmp.Or(host, "localhost"), Certificates: m.certs, RootCAs: m.trusted}
	if t.files.AnyHost {
		cfg.InsecureSkipVerify, cfg.VerifyConnection = true, m.verifyChain
	}
	secured, err := handshake(ctx, tls.Client(conn, cfg))
	if err != nil {
		_ = conn.Close() // it is of no use
	}
	return secured, err
}

func (m *contents) verifyChain(state tls.ConnectionState) error {
	opts := x509.VerifyOptions{Roots: m.trusted, Intermediates: x509.NewCertPool()}
	for _, cert := range state.PeerCertificates[1:] {
		opts.Intermediates.AddCert(cert)
	}
	if _, err := state.PeerCertificates[0].Verify(opts); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}

func handshake(ctx context.Context, conn *tls.Conn) (*Conn, error) {
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	secured := &Conn{Conn: conn}
	if certs := conn.ConnectionState().PeerCertificates; len(certs) > 0 {
		secured.Principal = principalOf(certs[0])
	}
	return secured, nil
}

// AuthError returns ErrAuthenticationFailed if err says that either end refused
// the other in TLS, and else nil. In TLS 1.3 a client hears so only at its first read.
func AuthError(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: %s", rillog.ErrAuthenticationFailed, err.Error())
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return fmt.Errorf("%w: %w", rillog.ErrAuthenticationFailed, op)
	}
	return nil
}
