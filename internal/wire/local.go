package wire

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
)

var (
	errBrokerClosed = fmt.Errorf("broker: %w", rillog.ErrClosed)
	errLinkClosed   = fmt.Errorf("%w: the link was closed", rillog.ErrNetwork)
)

// Local is the rillog.Dialer of a broker in this process. A request to that
// broker is a call of its handler on the sender's goroutine.
type Local struct {
	self    rillog.Node
	peers   *Remote
	network *LocalNetwork

	Owner

	handler Handler       // set before serving is closed
	serving chan struct{} // closed by Serve
	done    chan struct{} // closed by Close
	drained chan struct{} // closed after done, when calls reaches zero

	// mu also guards the mutable fields of every link and scope.
	mu     sync.Mutex
	closed bool
	calls  int // goroutines inside the handler or one of its Replies
	links  map[*localLink]struct{}
}

// NewLocal makes the dialer of broker self. It exists before the handler does,
// because the handler's parts need it. Other brokers are reached with dial, or
// if they have no listener through the LocalNetwork.
func NewLocal(ctx context.Context, dial rillog.DialFunc, self rillog.Node) *Local {
	return &Local{
		self:    self,
		peers:   NewRemote(ctx, dial, nil, 0),
		serving: make(chan struct{}),
		done:    make(chan struct{}),
		drained: make(chan struct{}),
		links:   map[*localLink]struct{}{},
	}
}

// Serve supplies the handler, for which Dial waits. Call it once.
func (d *Local) Serve(handler Handler) {
	d.handler = handler
	close(d.serving)
}

// Seeds implements rillog.Dialer.
func (d *Local) Seeds() []rillog.Node { return []rillog.Node{d.self} }

// Done implements rillog.Dialer.
func (d *Local) Done() <-chan struct{} { return d.done }

// Dial implements rillog.Dialer.
func (d *Local) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	if node.ID == d.self.ID {
		return d.accept(ctx, d, clientID)
	}
	if other := d.network.find(node.ID); other != nil && node.Addr == "" {
		return other.accept(ctx, d, clientID)
	}
	link, err := d.peers.Dial(ctx, node, clientID)
	if errors.Is(err, rillog.ErrAuthenticationFailed) {
		// A broker must keep retrying another that rejects its credentials, as it does in an outage.
		err = fmt.Errorf("%w: %s", rillog.ErrNetwork, err.Error())
	}
	return link, err
}

// accept makes a link to d for a caller that uses the given dialer.
func (d *Local) accept(ctx context.Context, dialer *Local, clientID string) (rillog.Link, error) {
	select {
	case <-d.serving:
	case <-d.done:
	case <-dialer.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	l := &localLink{owner: d, dialer: dialer, from: Caller{ClientID: clientID}, scopes: map[<-chan struct{}]*scope{}}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := l.failure(); err != nil {
		return nil, err
	}
	d.links[l] = struct{}{}
	if dialer != d {
		l.stopAfterFunc = context.AfterFunc(dialer.peers.life, func() { _ = l.Close() })
	}
	return l, nil
}

// Close refuses new calls, cancels those under way and waits for them to return.
func (d *Local) Close(ctx context.Context) error {
	d.mu.Lock()
	if !d.closed {
		d.closed = true
		close(d.done)
		for l := range d.links {
			l.fail(errBrokerClosed)
		}
		if d.calls == 0 {
			close(d.drained)
		}
	}
	d.mu.Unlock()
	if err := d.peers.Close(ctx); err != nil {
		return err
	}
	return chans.Await(ctx, d.drained)
}
