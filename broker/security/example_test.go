package security_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/broker/security"
)

func Example() {
	if err := logIn(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// guess is refused: true
	// secret is refused: false
}

func logIn(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "rillog")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	b, err := broker.Open(ctx, broker.Config{Dir: dir, Listener: listener, Security: security.Config{
		Mechanisms: []rillog.Mechanism{rillog.ScramSHA512},
		Users:      map[string]rillog.Secret{"alice": "secret"},
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close(ctx)) }()

	for _, password := range []string{"guess", "secret"} {
		conn, err := remote.Dial(ctx, remote.Config{
			Brokers: []string{b.Addr()},
			Login:   rillog.Login{Mechanism: rillog.ScramSHA512, User: "alice", Password: rillog.Secret(password)},
		})
		refused := errors.Is(err, rillog.ErrAuthenticationFailed)
		fmt.Println(password, "is refused:", refused)
		if err == nil {
			err = conn.Close(ctx)
		}
		if err != nil && !refused {
			return err
		}
	}
	return nil
}
