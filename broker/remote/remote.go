// Package remote connects producers, consumers and admin clients to brokers in
// other processes: Rillog's or Apache Kafka's.
package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/secure/clientauth"
	"github.com/rillog/rillog/internal/secure/tlsfiles"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/internal/wire"
)

// Config says how to reach a cluster.
type Config struct {
	// Brokers lists HOST:PORT of one or more brokers, which name the rest
	// (bootstrap.servers).
	Brokers []string
	// DialTimeout limits each attempt to connect to a broker
	// (socket.connection.setup.timeout.ms). Zero means 10 seconds.
	DialTimeout time.Duration
	// TLS encrypts the connections (security.protocol=SSL or SASL_SSL). Nil means
	// plain text, and an empty one trusts the system's authorities.
	TLS *rillog.TLS
	// Login is for brokers that use SASL (sasl.mechanism, sasl.jaas.config).
	Login rillog.Login
	// Logger hears of the settings that an admin client's EnsureTopic leaves as they are. Nil is silent.
	Logger *slog.Logger
	// Dial connects to a broker. Nil means TCP.
	Dial rillog.DialFunc
}

// loginQuestionTimeout bounds a question that only improves an error.
const loginQuestionTimeout = 2 * time.Second

// Conn is a rillog.Conn over TCP. Any number of clients may share it. Each opens
// the connections that it needs, and opens them again when they break.
type Conn struct {
	dialer  *wire.Remote
	closing atomic.Bool
}

// Dial checks that one of the brokers answers. If none does, it fails with
// rillog.ErrNetwork or rillog.ErrAuthenticationFailed, and does not retry.
func Dial(ctx context.Context, cfg Config) (*Conn, error) {
	seeds, err := cfg.seeds()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
	}
	credentials, err := cfg.credentials()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
	}
	dialer := wire.NewRemote(ctx, cfg.Dial, seeds, cfg.DialTimeout)
	dialer.Log = cfg.Logger
	dialer.SetCredentials(credentials)
	if err := probe(ctx, dialer, cfg.Login.Mechanism != ""); err != nil {
		return nil, errors.Join(err, dialer.Close(context.WithoutCancel(ctx)))
	}
	return &Conn{dialer: dialer}, nil
}

// Dialer implements rillog.Conn. It is wiring, and may change.
func (c *Conn) Dialer() rillog.Dialer { return c.dialer }

// Close delivers what c's producers still hold, or fails with rillog.ErrUndelivered, and
// ends every connection. Calls of the clients that use c then fail with rillog.ErrClosed.
// It may be called more than once.
//
// A ctx that was cancelled before the call gives it 5 seconds. A deadline still holds.
func (c *Conn) Close(ctx context.Context) error {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	if c.closing.Swap(true) {
		// The first call may still be delivering.
		if err := chans.Await(ctx, c.dialer.Done()); err != nil {
			return err
		}
	}
	undelivered := c.dialer.Drain(ctx)
	return errors.Join(undelivered, c.dialer.Close(ctx))
}

func (c Config) seeds() ([]string, error) {
	if len(c.Brokers) == 0 {
		return nil, errors.New("bootstrap.servers names no broker")
	}
	if c.DialTimeout < 0 {
		return nil, fmt.Errorf("socket.connection.setup.timeout.ms is negative: %v", c.DialTimeout)
	}
	seeds := make([]string, len(c.Brokers))
	for i, addr := range c.Brokers {
		seeds[i] = strings.TrimSpace(addr)
		if name, rest, ok := strings.Cut(seeds[i], "://"); ok {
			if used := (secure.Protocol{TLS: c.TLS != nil, SASL: c.Login.Mechanism != ""}); name != used.String() {
				return nil, fmt.Errorf("bootstrap.servers has %q, which is not HOST:PORT, and security.protocol is %s", addr, used)
			}
			seeds[i] = rest
		}
		_, port, _ := net.SplitHostPort(seeds[i])
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, fmt.Errorf("bootstrap.servers has %q, which is not HOST:PORT", addr)
		}
	}
	return seeds, nil
}

func (c Config) credentials() (_ rillog.Credentials, err error) {
	var files *tlsfiles.TLS
	if c.TLS != nil {
		files, err = tlsfiles.Load(*c.TLS, nil)
	}
	return clientauth.Credentials(files, c.Login), errors.Join(err, secure.CheckLogin(c.Login))
}

// probe tries all seeds at once, so that a silent one delays nothing.
func probe(ctx context.Context, dialer *wire.Remote, logsIn bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	seeds := dialer.Seeds()
	results := make(chan error)
	for _, seed := range seeds {
		go func() { results <- greet(ctx, dialer, seed, logsIn) }()
	}
	var failures []error
	for range seeds {
		if err := <-results; err != nil {
			failures = append(failures, err)
		} else {
			cancel()
		}
	}
	if len(failures) < len(seeds) {
		return nil
	}
	return errors.Join(failures...)
}

func greet(ctx context.Context, dialer *wire.Remote, seed rillog.Node, logsIn bool) error {
	link, err := dialer.Dial(ctx, seed, "rillog")
	if err != nil {
		return err
	}
	if !logsIn {
		ctx, cancel := context.WithTimeout(ctx, loginQuestionTimeout)
		defer cancel()
		if mechanisms := wire.LoginRequired(ctx, link); len(mechanisms) > 0 {
			err = fmt.Errorf("%w: %s needs a login by %s", rillog.ErrAuthenticationFailed, seed.Addr, strings.Join(mechanisms, " or "))
		}
	}
	return errors.Join(err, link.Close())
}
