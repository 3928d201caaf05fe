// Package securetest makes certificates for tests.
package securetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rillog/rillog"
)

// Authority signs certificates.
type Authority struct {
	// File holds its own certificate.
	File string
	t    testing.TB
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority makes one that nobody trusts yet.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t}
	a.cert, a.key, a.File = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return a
}

// Issue makes the files of CN=name, for a client and for a server on loopback or
// on the hosts. The certificate's file has the key too.
func (a *Authority) Issue(name string, hosts ...string) rillog.TLS {
	return a.IssueSubject(pkix.Name{CommonName: name}.ToRDNSequence(), hosts...)
}

// IssueSubject is Issue for any subject.
func (a *Authority) IssueSubject(subject pkix.RDNSequence, hosts ...string) rillog.TLS {
	raw, err := asn1.Marshal(subject)
	a.must(err)
	_, key, file := a.sign(&x509.Certificate{
		RawSubject: raw, DNSNames: append(hosts, "localhost"), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
	der, err := x509.MarshalPKCS8PrivateKey(key)
	a.must(err)
	cert, err := os.ReadFile(file)
	a.must(err)
	a.must(os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), cert...), 0o600))
	return rillog.TLS{CertFile: file, CAFile: a.File}
}

func (a *Authority) sign(template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.must(err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(30*24*time.Hour)
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	a.must(err)
	cert, err := x509.ParseCertificate(der)
	a.must(err)
	file := filepath.Join(a.t.TempDir(), "cert.pem")
	a.must(os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	return cert, key, file
}

func (a *Authority) must(err error) {
	if err != nil {
		a.t.Fatal(err)
	}
}

// Claiming wraps a listener on loopback so that it reports another address.
func Claiming(listener net.Listener, ip net.IP) net.Listener { return claiming{listener, ip} }

type claiming struct {
	net.Listener
	ip net.IP
}

func (c claiming) Addr() net.Addr { return &net.TCPAddr{IP: c.ip, Port: 9092} }
