package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/internal/chans"
)

var (
	errBrokerClosed = fmt.Errorf("broker: %w", base.ErrClosed)
	errLinkClosed   = fmt.Errorf("%w: the link was closed", base.ErrNetwork)
)

// Local is the base.Dialer of a broker in this process. A request to that
// broker is a call of its handler on the sender's goroutine.
type Local struct {
	self  base.Node
	peers *Remote
	board *Switchboard

	handler base.Handler  // set before serving is closed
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
// because the handler's parts need it. Other brokers are reached over TCP, or
// if they have no listener through the Switchboard.
func NewLocal(ctx context.Context, self base.Node) *Local {
	return &Local{
		self:    self,
		peers:   NewRemote(ctx, nil, 0),
		serving: make(chan struct{}),
		done:    make(chan struct{}),
		drained: make(chan struct{}),
		links:   map[*localLink]struct{}{},
	}
}

// Serve supplies the handler, for which Dial waits. Call it once.
func (d *Local) Serve(handler base.Handler) {
	d.handler = handler
	close(d.serving)
}

// Seeds implements base.Dialer.
func (d *Local) Seeds() []base.Node { return []base.Node{d.self} }

// Done implements base.Dialer.
func (d *Local) Done() <-chan struct{} { return d.done }

// Dial implements base.Dialer.
func (d *Local) Dial(ctx context.Context, node base.Node, clientID string) (base.Link, error) {
	if node.ID == d.self.ID {
		return d.accept(ctx, d, clientID)
	}
	if other := d.board.find(node.ID); other != nil && node.Addr == "" {
		return other.accept(ctx, d, clientID)
	}
	link, err := d.peers.Dial(ctx, node, clientID)
	if errors.Is(err, base.ErrAuthenticationFailed) {
		// Brokers must outlast a mistake in each other's credentials, as they do an outage.
		err = fmt.Errorf("%w: %s", base.ErrNetwork, err.Error())
	}
	return link, err
}

// accept makes a link to d for a caller that uses the given dialer.
func (d *Local) accept(ctx context.Context, dialer *Local, clientID string) (base.Link, error) {
	select {
	case <-d.serving:
	case <-d.done:
	case <-dialer.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	l := &localLink{owner: d, dialer: dialer, from: base.Caller{ClientID: clientID}, scopes: map[<-chan struct{}]*scope{}}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := l.failure(); err != nil {
		return nil, err
	}
	d.links[l] = struct{}{}
	if dialer != d {
		l.unhook = context.AfterFunc(dialer.peers.life, func() { _ = l.Close() })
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

type localLink struct {
	// owner is the broker that is called, and dialer the one that its caller uses.
	owner, dialer *Local
	from          base.Caller
	unhook        func() bool // stops the dialer's Close from closing the link

	err    error
	scopes map[<-chan struct{}]*scope
	recent *scope // kept though unused, since most callers bring the same context again
}

// scope is a caller's context that also ends when the link does.
type scope struct {
	ctx    context.Context
	cancel context.CancelFunc
	key    <-chan struct{} // Done of the caller's context
	users  int
}

// InProcess reports whether a link's bytes never leave this process.
func InProcess(link base.Link) bool {
	_, local := link.(*localLink)
	return local
}

func (l *localLink) Send(ctx context.Context, req kmsg.Request) (base.Reply, error) {
	s, err := l.enter(ctx)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(ctx.Err(), negotiate(req, l.owner.handler)); err != nil {
		l.leave(s)
		return nil, err
	}
	// The scope is kept until the Reply returns: the handler may still be using it.
	defer l.leave()
	reply := l.owner.handler.Handle(s.ctx, l.from, req)
	return func(ctx context.Context) (kmsg.Response, error) { return l.await(ctx, s, reply) }, nil
}

func (l *localLink) await(ctx context.Context, sent *scope, reply base.Reply) (kmsg.Response, error) {
	s, err := l.enter(ctx)
	if err != nil {
		abandon(ctx, reply)
		return nil, err
	}
	defer l.leave(sent, s)
	resp, err := reply(s.ctx)
	if s.ctx.Err() == nil {
		return resp, err
	}
	// The handler may have turned the cancellation into an error code.
	l.owner.mu.Lock()
	err = l.failure()
	l.owner.mu.Unlock()
	if err == nil {
		err = s.ctx.Err()
	}
	return nil, err
}

// abandon lets a Reply that nobody will hear release what it holds.
func abandon(ctx context.Context, reply base.Reply) {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	_, _ = reply(ctx)
}

func (l *localLink) enter(ctx context.Context) (*scope, error) {
	key := ctx.Done()
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	if err := l.failure(); err != nil {
		return nil, err
	}
	s := l.scopes[key]
	if s == nil {
		s = &scope{key: key}
		s.ctx, s.cancel = context.WithCancel(ctx)
		l.scopes[key] = s
	}
	s.users++
	l.owner.calls++
	return s, nil
}

// leave ends a call, and one use of each scope.
func (l *localLink) leave(finished ...*scope) {
	d := l.owner
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range finished {
		s.users--
		if old := l.recent; old != nil && old != s && old.users == 0 {
			old.cancel()
			delete(l.scopes, old.key)
		}
		l.recent = s
	}
	if d.calls--; d.closed && d.calls == 0 {
		close(d.drained)
	}
}

func (l *localLink) Close() error {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	l.fail(errLinkClosed)
	return nil
}

func (l *localLink) failure() error {
	switch {
	case chans.Closed(l.dialer.done):
		return errBrokerClosed
	case l.owner.closed:
		// Only the end of a caller's own broker is final.
		return fmt.Errorf("%w: broker %d has stopped", base.ErrNetwork, l.owner.self.ID)
	}
	return l.err
}

func (l *localLink) fail(err error) {
	l.err = err
	for _, s := range l.scopes {
		s.cancel()
	}
	delete(l.owner.links, l)
	if l.unhook != nil {
		l.unhook()
	}
}
