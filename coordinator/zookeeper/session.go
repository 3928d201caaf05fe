package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// maxReplyBytes bounds what a server can make the client allocate.
const maxReplyBytes = 64 << 20

// session is a znode.Session: one ZooKeeper session, over any number of
// connections, with a client of its own.
type session struct {
	*ensemble
	client    *zk.Conn
	connector *connector
	// ctx ends with the session, and its cause is the reason.
	ctx context.Context
	end context.CancelCauseFunc
	// stopped is closed when the client has stopped.
	stopped chan struct{}
	ready   chan struct{}

	// id and counterPath are set by prepare.
	id          int64
	counterPath string
	// writer holds a token during a transaction. It guards written, the version of the node at counterPath.
	writer  chan struct{}
	written int32

	mu sync.Mutex
	// up is closed while calls may be sent. They wait while the client restores
	// its watches, because a reply before that makes it skip what it has missed.
	up    chan struct{}
	state connState
	// watches holds the event that each set watch would give, and events those that fired.
	watches, events map[znode.Event]struct{}
}

type connState uint8

const (
	starting connState = iota
	connected
	reconnecting
)

// newSession also returns the function that must run for as long as the session.
func newSession(e *ensemble) (*session, func(), error) {
	s := &session{
		ensemble: e,
		stopped:  make(chan struct{}),
		ready:    make(chan struct{}, 1),
		writer:   make(chan struct{}, 1),
		up:       make(chan struct{}),
		watches:  map[znode.Event]struct{}{},
		events:   map[znode.Event]struct{}{},
	}
	s.ctx, s.end = context.WithCancelCause(e.ctx)
	s.connector = &connector{
		ctx: s.ctx, servers: e.Servers, dialServer: e.dial, restored: s.restored,
		lastRead: time.Now(), timeout: e.SessionTimeout, timeoutChanged: make(chan struct{}, 1),
	}
	client, events, err := zk.Connect(e.Servers, e.SessionTimeout,
		zk.WithHostProvider(s.connector), zk.WithDialer(s.connector.dial), zk.WithEventCallback(s.onEvent),
		zk.WithLogger(clientLog{e}), zk.WithLogInfo(false), zk.WithMaxBufferSize(maxReplyBytes))
	if err != nil {
		s.end(err)
		return nil, nil, err
	}
	s.client = client
	return s, func() {
		s.expireOnSilence()
		signal(s.ready)
		client.Close() // waits up to a second for the server to end the session
		s.connector.closeSocket()
		for range events { // it closes when the client has stopped
		}
		close(s.stopped)
	}, nil
}

// clientLog keeps the client off standard error.
type clientLog struct{ *ensemble }

func (l clientLog) Printf(format string, args ...any) {
	l.Logger.Debug("ZooKeeper client: " + fmt.Sprintf(format, args...))
}

// expireOnSilence returns when the session ends. No news of its expiry can reach a
// client that is cut off, so a silence of the session timeout ends it here.
func (s *session) expireOnSilence() {
	for s.ctx.Err() == nil {
		left, timeout, lastErr := s.connector.status()
		if left <= 0 {
			why := fmt.Errorf("%w: no ZooKeeper server has answered for %v", rillog.ErrNetwork, timeout)
			if lastErr != nil {
				why = fmt.Errorf("%w: %s", why, lastErr.Error()) // as text: a dial's timeout is not the caller's
			}
			s.expire(why)
			return
		}
		select {
		case <-time.After(left):
		case <-s.connector.timeoutChanged:
		case <-s.ctx.Done():
		}
	}
}

func (s *session) expire(why error) { s.end(fmt.Errorf("%w: %w", coordinator.ErrSessionExpired, why)) }

// onEvent runs on the client's goroutines, and must not block. Unlike the client's
// channel, it misses no event.
func (s *session) onEvent(e zk.Event) {
	switch e.Type {
	case zk.EventSession:
		s.changeState(e.State)
	case zk.EventNodeDataChanged:
		s.fire(e.Path, znode.DataChanged, znode.DataChanged)
	case zk.EventNodeChildrenChanged:
		s.fire(e.Path, znode.ChildrenChanged, znode.ChildrenChanged)
	case zk.EventNodeDeleted:
		s.fire(e.Path, znode.Deleted, znode.DataChanged, znode.ChildrenChanged)
	}
}

func (s *session) changeState(state zk.State) {
	s.mu.Lock()
	lost := state == zk.StateDisconnected && s.state == connected
	switch {
	case state == zk.StateExpired:
		s.expire(errors.New("ZooKeeper has ended it"))
	case state == zk.StateHasSession && s.state == starting:
		s.state = connected
		close(s.up)
	case lost:
		s.state, s.up = reconnecting, make(chan struct{})
	}
	s.mu.Unlock()
	if lost && s.ctx.Err() == nil {
		logger := s.Logger
		if _, _, lastErr := s.connector.status(); lastErr != nil {
			logger = logger.With("error", lastErr)
		}
		logger.Warn("lost the connection to ZooKeeper; reconnecting")
	}
}

// restored has everything that is watched read again. The server reports what
// was missed, but only since the last reply, and a second loss of the
// connection can move that mark before all the watches are back.
func (s *session) restored() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == reconnecting {
		s.state = connected
		maps.Copy(s.events, s.watches)
		close(s.up)
		signal(s.ready)
	}
}

func (s *session) fire(fullPath string, what znode.EventType, triggered ...znode.EventType) {
	path := s.withoutChroot(fullPath)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, watch := range triggered {
		delete(s.watches, znode.Event{Type: watch, Path: path})
	}
	s.events[znode.Event{Type: what, Path: path}] = struct{}{}
	signal(s.ready)
}

func (s *session) ID() int64 { return s.id }

func (s *session) Ready() <-chan struct{} { return s.ready }

func (s *session) Events() ([]znode.Event, error) {
	if s.ctx.Err() != nil {
		return nil, context.Cause(s.ctx)
	}
	s.mu.Lock()
	events := s.events
	s.events = map[znode.Event]struct{}{}
	s.mu.Unlock()
	return slices.SortedFunc(maps.Keys(events), func(a, b znode.Event) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Type, b.Type))
	}), nil
}

// Close does not wait for a session that has expired, whose client takes a
// second to give up. The ensemble's Close does.
func (s *session) Close(ctx context.Context) error {
	if s.end(rillog.ErrClosed); errors.Is(context.Cause(s.ctx), coordinator.ErrSessionExpired) {
		return nil
	}
	return await(ctx, s.stopped)
}
