package rillog

import (
	"fmt"
	"io"
)

// TLS names the PEM files of one end of a connection. They are read again for
// each new connection, so replacing them needs no restart. While they cannot be
// used, as midway through a replacement, their last good contents serve.
type TLS struct {
	// CertFile holds the certificate and its chain (ssl.keystore.location). A
	// client needs one only for mutual TLS.
	CertFile string
	// KeyFile holds the private key, unencrypted (ssl.key.location). Empty means CertFile.
	KeyFile string
	// CAFile holds the authorities to trust (ssl.truststore.location). Empty means
	// the system's, which count only for the certificates of servers.
	CAFile string
	// AnyHost accepts a server's certificate whichever host it names
	// (ssl.endpoint.identification.algorithm, when empty).
	AnyHost bool
}

// Mechanism is a way to log in with SASL.
type Mechanism string

// The mechanisms.
const (
	// Plain sends the password itself, so it belongs inside TLS.
	Plain       Mechanism = "PLAIN"
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
)

// Login is who to log in as, with SASL. The zero value does not log in.
type Login struct {
	Mechanism Mechanism
	User      string
	Password  Secret
	// Token says that User and Password are the id and HMAC of a delegation token (tokenauth). It needs SCRAM.
	Token bool
}

// Secret is text that fmt, log/slog and encoding/json do not show.
type Secret string

const hidden = "(hidden)"

// Format implements fmt.Formatter.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hidden) }

// MarshalText implements encoding.TextMarshaler.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// Errors of security. None passes by itself.
var (
	// ErrAuthenticationFailed reports a wrong user or password, or a certificate that either end does not trust.
	ErrAuthenticationFailed error = kafkaError(58, false, "authentication failed")
	// ErrTopicAuthorizationFailed reports that no ACL allows the call on a topic.
	ErrTopicAuthorizationFailed error = kafkaError(29, false, "not authorized for the topic")
	// ErrGroupAuthorizationFailed reports that no ACL allows the call on a group.
	ErrGroupAuthorizationFailed error = kafkaError(30, false, "not authorized for the group")
	// ErrTransactionalIDAuthorizationFailed reports that no ACL allows the use of a transactional id.
	ErrTransactionalIDAuthorizationFailed error = kafkaError(53, false, "not authorized for the transactional id")
	// ErrClusterAuthorizationFailed reports that no ACL allows the call on the cluster.
	ErrClusterAuthorizationFailed error = kafkaError(31, false, "not authorized for the cluster")
	// ErrSecurityDisabled refuses a call about ACLs on a broker that does not apply them.
	ErrSecurityDisabled error = kafkaError(54, false, "authorization is turned off")
	// ErrUserNotFound reports that there is no such user, or no such password of theirs.
	ErrUserNotFound error = kafkaError(91, false, "unknown resource")
	// ErrTokensDisabled refuses a call about delegation tokens on a broker without delegation.token.secret.key.
	ErrTokensDisabled error = kafkaError(61, false, "delegation tokens are turned off: the broker has no delegation.token.secret.key")
	// ErrTokenNotFound reports that no delegation token has that HMAC. One that has expired is soon removed.
	ErrTokenNotFound error = kafkaError(62, false, "unknown delegation token")
	// ErrTokenOwnerMismatch refuses to renew or expire a delegation token for anyone but its owner and renewers.
	ErrTokenOwnerMismatch error = kafkaError(63, false, "not the delegation token's owner or renewer")
	// ErrTokenRequestNotAllowed refuses a call about delegation tokens from a client that has not authenticated, or did so with one.
	ErrTokenRequestNotAllowed error = kafkaError(64, false, "calls about delegation tokens need a login by password or certificate")
	// ErrTokenAuthorizationFailed reports that no ACL allows creating a delegation token for that owner.
	ErrTokenAuthorizationFailed error = kafkaError(65, false, "not authorized for the delegation token")
	// ErrTokenExpired refuses to change the expiry of a delegation token that has expired.
	ErrTokenExpired error = kafkaError(66, false, "delegation token has expired")
	// ErrInvalidPrincipalType refuses a delegation token's owner or renewer that is not User:NAME.
	ErrInvalidPrincipalType error = kafkaError(67, false, "principal is not User:NAME")
)
