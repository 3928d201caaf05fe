// Package clientauth is the client's side of TLS and SASL.
package clientauth

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/xdg-go/scram"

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
	// Kafka takes names and passwords as they are, without SASLprep.
	client, err := scram.HashGeneratorFcn(s.Hash).NewClientUnprepped(l.User, string(l.Password), "")
	if err != nil {
		return fmt.Errorf("%w: %w", rillog.ErrAuthenticationFailed, err)
	}
	conversation := client.NewConversation()
	for received := []byte(nil); ; {
		if n := iterationsIn(string(received)); n > secure.MaxIterations {
			return fmt.Errorf("%w: the broker asks for %d iterations, and the limit is %d", rillog.ErrAuthenticationFailed, n, secure.MaxIterations)
		}
		toSend, err := conversation.Step(string(received))
		if err != nil {
			return fmt.Errorf("%w: the broker's half of %s: %w", rillog.ErrAuthenticationFailed, s.Name, err)
		}
		if conversation.Done() {
			return nil
		}
		if received, err = exchange([]byte(toSend)); err != nil {
			return err
		}
	}
}

// iterationsIn reads ahead of the library, whose hashing no context can end.
func iterationsIn(message string) (most int) {
	for field := range strings.SplitSeq(message, ",") {
		if digits, ok := strings.CutPrefix(field, "i="); ok {
			n, _ := strconv.Atoi(digits) // the library refuses what is not a number
			most = max(most, n)
		}
	}
	return most
}
