// Package proof is the dialer's half of TLS and SASL.
package proof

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
	"github.com/rillog/rillog/internal/wire"
)

// Credentials connects with TLS unless files is nil, and logs in unless login is zero.
func Credentials(files *tlsfiles.TLS, login secure.Login) wire.Credentials {
	c := wire.Credentials{
		Mechanism: login.Mechanism,
		Prove:     func(exchange wire.Exchange) error { return prove(login, exchange) },
	}
	if files != nil {
		c.TLS = client{files}
	}
	return c
}

type client struct{ files *tlsfiles.TLS }

func (c client) Connect(ctx context.Context, conn net.Conn, addr string) (net.Conn, error) {
	secured, err := c.files.Connect(ctx, conn, addr)
	if err != nil {
		return nil, err
	}
	return secured, nil
}

func (client) Distrust(err error) error { return tlsfiles.Distrust(err) }

func prove(l secure.Login, exchange wire.Exchange) error {
	s, ok := secure.ScramNamed(l.Mechanism)
	if !ok {
		_, err := exchange([]byte("\x00" + l.User + "\x00" + l.Password))
		return err
	}
	// Kafka takes names and passwords as they are, without SASLprep.
	client, err := scram.HashGeneratorFcn(s.Hash).NewClientUnprepped(l.User, l.Password, "")
	if err != nil {
		return fmt.Errorf("%w: %w", rillog.ErrAuthenticationFailed, err)
	}
	talk := client.NewConversation()
	for heard := []byte(nil); ; {
		if n := iterationsIn(string(heard)); n > secure.MaxIterations {
			return fmt.Errorf("%w: the broker asks for %d iterations, and the limit is %d", rillog.ErrAuthenticationFailed, n, secure.MaxIterations)
		}
		say, err := talk.Step(string(heard))
		if err != nil {
			return fmt.Errorf("%w: the broker's half of %s: %w", rillog.ErrAuthenticationFailed, s.Name, err)
		}
		if talk.Done() {
			return nil
		}
		if heard, err = exchange([]byte(say)); err != nil {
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
