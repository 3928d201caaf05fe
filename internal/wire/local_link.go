package wire

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
)

type localLink struct {
	// owner is the broker that is called. callerDone is closed when the calling broker closes.
	owner         *Local
	callerDone    <-chan struct{}
	from          Caller
	stopAfterFunc func() bool // stops the caller's Close from closing the link

	err    error
	scopes map[<-chan struct{}]*scope
	recent *scope // kept though unused, since most callers pass the same context again
}

// scope is a caller's context that also ends when the link does.
type scope struct {
	ctx    context.Context
	cancel context.CancelFunc
	key    <-chan struct{} // Done of the caller's context
	users  int
}

// InProcess reports whether a link's bytes never leave this process.
func InProcess(link rillog.Link) bool {
	_, local := link.(*localLink)
	return local
}

func (l *localLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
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

func (l *localLink) await(ctx context.Context, sent *scope, reply rillog.Reply) (kmsg.Response, error) {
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

// abandon lets a Reply whose response nobody wants release what it holds.
func abandon(ctx context.Context, reply rillog.Reply) {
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
	case chans.Closed(l.callerDone):
		return errBrokerClosed
	case l.owner.closed:
		// Only the end of a caller's own broker is final.
		return fmt.Errorf("%w: broker %d has stopped", rillog.ErrNetwork, l.owner.self.ID)
	}
	return l.err
}

func (l *localLink) fail(err error) {
	l.err = err
	for _, s := range l.scopes {
		s.cancel()
	}
	delete(l.owner.links, l)
	if l.stopAfterFunc != nil {
		l.stopAfterFunc()
	}
}
