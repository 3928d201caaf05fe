package wire

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
)

// DefaultDialTimeout covers connecting, agreeing on versions and logging in.
const DefaultDialTimeout = 10 * time.Second

var errConnClosed = fmt.Errorf("connection to the cluster: %w", rillog.ErrClosed)

// OrTCP returns the dial function that a config names: nil dials TCP.
func OrTCP(dial rillog.DialFunc) rillog.DialFunc {
	if dial != nil {
		return dial
	}
	return func(ctx context.Context, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
}

// Remote is the rillog.Dialer of a cluster that is reached over TCP.
type Remote struct {
	seeds   []rillog.Node
	timeout time.Duration
	dial    rillog.DialFunc

	credentials rillog.Credentials
	Owner

	lifetime context.Context
	end      context.CancelFunc
	drained  chan struct{} // closed after lifetime ends, when links is empty

	mu    sync.Mutex
	links map[*remoteLink]struct{} // each has a goroutine that reads
}

// NewRemote makes a dialer without connecting. A nil dial and a zero timeout take the defaults.
func NewRemote(ctx context.Context, dial rillog.DialFunc, seeds []string, timeout time.Duration) *Remote {
	d := &Remote{
		timeout: cmp.Or(timeout, DefaultDialTimeout),
		dial:    OrTCP(dial),
		drained: make(chan struct{}),
		links:   map[*remoteLink]struct{}{},
	}
	d.lifetime, d.end = context.WithCancel(context.WithoutCancel(ctx))
	for _, addr := range seeds {
		d.seeds = append(d.seeds, rillog.Node{ID: -1, Addr: addr})
	}
	return d
}

// Seeds implements rillog.Dialer.
func (d *Remote) Seeds() []rillog.Node { return slices.Clone(d.seeds) }

// Done implements rillog.Dialer.
func (d *Remote) Done() <-chan struct{} { return d.lifetime.Done() }

// Dial implements rillog.Dialer.
func (d *Remote) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	switch {
	case d.lifetime.Err() != nil:
		return nil, errConnClosed
	case node.Addr == "":
		return nil, fmt.Errorf("%w: broker %d has no listener", rillog.ErrBrokerNotAvailable, node.ID)
	case len(clientID) > maxString:
		return nil, fmt.Errorf("%w: client.id is %d bytes long, and the limit is %d", rillog.ErrInvalidConfig, len(clientID), maxString)
	}
	setup, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	defer context.AfterFunc(d.lifetime, cancel)()
	l, err := d.connect(setup, node.Addr, clientID)
	switch {
	case err == nil:
		return l, nil
	case d.lifetime.Err() != nil:
		return nil, errConnClosed
	case ctx.Err() != nil:
		return nil, fmt.Errorf("connect to %s: %w", node.Addr, ctx.Err())
	case setup.Err() != nil:
		return nil, fmt.Errorf("%w: %s did not answer within %v", rillog.ErrNetwork, node.Addr, d.timeout)
	case d.credentials.TLS != nil && d.credentials.TLS.AuthError(err) != nil:
		return nil, fmt.Errorf("connect to %s: %w", node.Addr, d.credentials.TLS.AuthError(err))
	default:
		return nil, err
	}
}

func (d *Remote) connect(ctx context.Context, addr, clientID string) (*remoteLink, error) {
	conn, err := d.dial(ctx, addr)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrNetwork, err)
	}
	if tls := d.credentials.TLS; tls != nil {
		if conn, err = tls.Connect(ctx, conn, addr); err != nil {
			return nil, fmt.Errorf("%w: %s: %w", rillog.ErrNetwork, addr, err)
		}
	}
	l := newRemoteLink(d, conn, addr, clientID)
	if !d.addLink(l) {
		l.fail(errConnClosed)
		return nil, errConnClosed
	}
	go func() {
		defer d.removeLink(l)
		l.fail(l.broken(l.readResponses()))
		l.writeLock <- struct{}{} // waits for logInAgain
	}()
	l.versions, err = askVersions(ctx, l)
	if err == nil && d.credentials.Mechanism != "" {
		if err = l.lock(ctx); err == nil {
			err = l.logIn(ctx)
			l.unlock()
		}
	}
	if err != nil {
		l.fail(err)
		return nil, err
	}
	return l, nil
}

// askVersions uses version 0, which every broker knows.
func askVersions(ctx context.Context, l *remoteLink) (advertised, error) {
	reply, err := l.send(ctx, kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		return nil, err
	}
	resp, err := reply(ctx)
	if err != nil {
		return nil, err
	}
	return advertisedIn(resp)
}

func (d *Remote) addLink(l *remoteLink) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lifetime.Err() != nil {
		return false
	}
	d.links[l] = struct{}{}
	return true
}

func (d *Remote) removeLink(l *remoteLink) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.links, l)
	if d.lifetime.Err() != nil && len(d.links) == 0 {
		close(d.drained)
	}
}

// Close ends every link and waits for their goroutines.
func (d *Remote) Close(ctx context.Context) error {
	var links []*remoteLink
	d.mu.Lock()
	if d.lifetime.Err() == nil {
		d.end()
		for l := range d.links {
			links = append(links, l)
		}
		if len(links) == 0 {
			close(d.drained)
		}
	}
	d.mu.Unlock()
	for _, l := range links {
		l.fail(errConnClosed)
	}
	return chans.Await(ctx, d.drained)
}
