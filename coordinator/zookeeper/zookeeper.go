// Package zookeeper is the coordinator that keeps its tree in Apache ZooKeeper,
// under the paths that Kafka used. It runs the same logic as package watch.
//
//	coord, err := zookeeper.Open(ctx, zookeeper.Config{Servers: servers, Chroot: "/rillog/prod"})
//	b, err := broker.Open(ctx, broker.Config{Dir: "data", ID: 1, Listener: listener, Coordinator: coord})
package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/watcher"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/shutdown"
)

const (
	defaultSessionTimeout = 18 * time.Second
	minSessionTimeout     = 100 * time.Millisecond
	maxSessionTimeout     = 24 * time.Hour
)

// Config says how to reach the ensemble. Only Servers is required.
type Config struct {
	// Servers lists the ensemble's HOST:PORT addresses. A name is looked up at
	// each attempt to connect.
	Servers []string
	// Chroot is the node, such as "/rillog/prod", that holds the cluster's tree.
	// It is created if it is missing. Empty means ZooKeeper's root, for an
	// ensemble that serves nothing else: the controller reads the whole tree.
	Chroot string
	// User and Password are for digest authentication. With them, the nodes that
	// are created are closed to all other users. Without, they are open to all.
	User     string
	Password rillog.Secret
	// SessionTimeout is how long a broker may be unreachable before its
	// session expires. The ensemble may grant more or less. Zero means 18 seconds.
	SessionTimeout time.Duration
	// Logger receives warnings of lost connections and sessions. Nil discards them.
	Logger *slog.Logger

	// dial is set only by tests. Nil means TCP.
	dial dialFunc
}

func (c Config) check() error {
	if len(c.Servers) == 0 {
		return errors.New("no ZooKeeper server is given")
	}
	for _, server := range c.Servers {
		host, port, err := net.SplitHostPort(server)
		if n, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || host == "" || n == 0 {
			return fmt.Errorf("the ZooKeeper server %q is not HOST:PORT", server)
		}
	}
	if c.Chroot != "" && znode.CheckPath(c.Chroot) != nil {
		return fmt.Errorf("the chroot %q is not a ZooKeeper path, such as /rillog", c.Chroot)
	}
	if (c.User == "") != (c.Password == "") || strings.Contains(c.User, ":") {
		return errors.New("digest authentication needs both a user, without a colon, and a password")
	}
	if c.SessionTimeout < minSessionTimeout || c.SessionTimeout > maxSessionTimeout {
		return fmt.Errorf("the session timeout %v is not between %v and %v", c.SessionTimeout, minSessionTimeout, maxSessionTimeout)
	}
	return nil
}

// Coordinator is a [coordinator.Coordinator].
type Coordinator struct {
	logic *watcher.Coordinator
}

// Open tries a session on the ensemble, so that a wrong address or password
// shows at once. It fails with rillog.ErrNetwork if no server answers within the
// session timeout, and with rillog.ErrAuthenticationFailed if it refuses the
// credentials or their absence. After Open, Join retries both.
func Open(ctx context.Context, cfg Config) (*Coordinator, error) {
	e, err := openEnsemble(ctx, cfg, (*session).prepareAndCheckRoot)
	if err != nil {
		return nil, err
	}
	return &Coordinator{logic: watcher.New(e, clock.System)}, nil
}

// Members lists a cluster's live brokers by id. It writes nothing, and fails as Open does.
func Members(ctx context.Context, cfg Config) (members []coordinator.Member, err error) {
	e, err := openEnsemble(ctx, cfg, func(s *session, ctx context.Context) error {
		if err = s.login(ctx); err == nil {
			members, err = watcher.ReadMembers(ctx, s, false)
		}
		if errors.Is(err, znode.ErrNoNode) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return members, e.Close(ctx)
}

// openEnsemble checks cfg, runs work in a session that it then closes, and returns the ensemble.
func openEnsemble(ctx context.Context, cfg Config, work func(*session, context.Context) error) (*ensemble, error) {
	cfg.Servers = slices.Clone(cfg.Servers)
	cfg.SessionTimeout = cmp.Or(cfg.SessionTimeout, defaultSessionTimeout)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if cfg.dial == nil {
		cfg.dial = new(net.Dialer).DialContext
	}
	if cfg.Chroot == znode.Root {
		cfg.Chroot = ""
	}
	if err := cfg.check(); err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
	}
	e := newEnsemble(ctx, cfg)
	s, err := e.connectOnce(ctx, work)
	if err == nil {
		err = s.Close(ctx)
	}
	if err != nil {
		_ = e.Close(ctx) // it fails only with ctx, and finishes by itself
		return nil, fmt.Errorf("open ZooKeeper at %s%s: %w", strings.Join(cfg.Servers, ","), cfg.Chroot, err)
	}
	return e, nil
}

// Describe implements [coordinator.Describer].
func (*Coordinator) Describe() coordinator.Info { return coordinator.Info{Name: "zookeeper"} }

// Join registers a member, in a ZooKeeper session of its own, and makes it a
// candidate for controller.
func (c *Coordinator) Join(ctx context.Context, m coordinator.Member) (coordinator.Session, error) {
	return c.logic.Join(ctx, m)
}

// Close ends all sessions. One that cannot reach a server is left to expire.
//
// A ctx that was cancelled before the call gives it 5 seconds. A deadline still holds.
func (c *Coordinator) Close(ctx context.Context) error {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	return c.logic.Close(ctx)
}
