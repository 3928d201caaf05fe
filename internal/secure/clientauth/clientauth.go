// Package clientauth is the client's side of TLS and SASL.
package clientauth

import (
	"context"
	"net"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/secure/tlsfiles"
)

// Credentials connects with TLS unless files is nil, and logs in unless login is zero.
func Credentials(files *tlsfiles.TLS, login rillog.Login) rillog.Credentials {
	c := rillog.Credentials{
		Mechanism: string(login.Mechanism),
		LogIn:     func(exchange exchangeFunc) error { return logIn(login, exchange) },
	}
	if files != nil {
		c.TLS = client{files}
	}
	return c
}

// exchangeFunc sends one SASL message and returns the server's.
type exchangeFunc = func(toSend []byte) (received []byte, err error)

type client struct{ files *tlsfiles.TLS }

func (c client) Connect(ctx context.Context, conn net.Conn, addr string) (net.Conn, error) {
	secured, err := c.files.Connect(ctx, conn, addr)
	if err != nil {
		return nil, err
	}
	return secured, nil
}

func (client) AuthError(err error) error { return tlsfiles.AuthError(err) }

func logIn(l rillog.Login, exchange exchangeFunc) error {
	s, ok := secure.ScramNamed(string(l.Mechanism))
	if !ok {
		_, err := exchange([]byte("\x00" + l.User + "\x00" + string(l.Password)))
		return err
	}
	return logInByScram(s, l, exchange)
}
