package rillog

import (
	"context"
	"net"
)

// Authenticator is the server's side of TLS and SASL. Package broker/security
// supplies it, so that only programs that import that package link them.
// It is wiring, and may change.
type Authenticator interface {
	// Handshake does that of TLS, if there is one. The identity holds unless SASL gives another.
	Handshake(ctx context.Context, conn net.Conn) (secured net.Conn, who *Identity, err error)
	// Mechanisms lists those of SASL. If there are any, every client must log in.
	Mechanisms() []string
	// Begin starts a login by one of the Mechanisms.
	Begin(mechanism string) SASLStep
}

// SASLStep takes a client's next SASL message and returns the answer. The identity is nil
// until the last message. ErrAuthenticationFailed is sent to the client; any other error
// only closes the connection, so that the client tries again. It is wiring, and may change.
type SASLStep func(ctx context.Context, received []byte) (toSend []byte, who *Identity, err error)

// Identity is who a client has proved to be. It is wiring, and may change.
type Identity struct {
	// Principal is as in User:alice, and Canonical is the spelling in which principals are compared.
	Principal, Canonical string
	// Peer says that the client may act as a broker.
	Peer bool
	// ByToken says that the client logged in with a delegation token of the principal's.
	ByToken bool
	// Check is nil if the login holds for as long as the connection.
	Check LoginCheck
}

// LoginCheck fails once a login has been revoked. Until then it returns a channel that is closed
// when that may have changed. It is safe for concurrent use, and cheap enough for every request.
// It is wiring, and may change.
type LoginCheck func() (again <-chan struct{}, err error)

// Credentials are the client's side of TLS and SASL. The zero value does neither.
// It is wiring, and may change.
type Credentials struct {
	// TLS is nil for plain text.
	TLS ClientTLS
	// Mechanism, unless empty, is that of SASL by which LogIn logs in.
	Mechanism string
	// LogIn calls exchange to send each SASL message and get the server's.
	LogIn func(exchange func(toSend []byte) (received []byte, err error)) error
}

// ClientTLS is the client's side of TLS. It is wiring, and may change.
type ClientTLS interface {
	// Connect does the handshake with the server at HOST:PORT. If it fails, it closes conn.
	Connect(ctx context.Context, conn net.Conn, addr string) (net.Conn, error)
	// AuthError returns ErrAuthenticationFailed if err says that either end refused the other, and else nil.
	AuthError(err error) error
}
