package wire

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/pool"
)

var (
	errIdle       = errors.New("it was idle for connections.max.idle.ms")
	errTooMany    = errors.New("max.connections is reached")
	errHungUp     = errors.New("the client hung up")
	errServerDown = errors.New("the broker is closing")
	errPanic      = errors.New("panic")
)

// serverConn is one client's connection. One goroutine reads requests and
// hands them to the handler in order; another awaits their Replies in order
// and writes the responses.
type serverConn struct {
	server *Server
	conn   net.Conn
	// socket is conn without TLS.
	socket net.Conn
	// control holds the memory of requests to and from the controller, and account that of the rest.
	account, control *account
	idle             *time.Timer
	// spareTimer is nil unless the connection is past the limit. It closes one that proves not to be a broker's.
	spareTimer *time.Timer
	// peer says that the client is a broker, which may use the memory and connections kept for those.
	peer bool
	// check is nil unless the login can be revoked. Altering counts the unanswered requests that change users.
	check    rillog.LoginCheck
	altering atomic.Int32
	throttle Throttle

	lifetime context.Context // its cause is why the connection ended
	end      context.CancelCauseFunc
	// pending holds two less than the depth: the reader and the writer hold one each.
	pending chan pendingRequest
	queries chan struct{} // one for each unanswered query

	// Only the reading goroutine uses these.
	reader *bufio.Reader
	head   [4 + fixedHeader]byte
	from   Caller
	// warned says that a request that is not served has been logged.
	warned bool

	// Only the writing goroutine uses these.
	encoder encoder
	pieces  net.Buffers
	loans   pool.Loans
	// answered says that a request other than ApiVersions has had its response.
	answered bool
}

// pendingRequest is a request that awaits its answer.
type pendingRequest struct {
	kind   *Kind
	id     int32
	reply  rillog.Reply
	query  bool         // it holds a place in queries
	alters bool         // it is counted in altering
	held   int64        // of the connection's account
	frame  *pool.Buffer // to reuse once it is handled, or nil
}

func (s *Server) serve(conn net.Conn, spare bool) {
	c := &serverConn{
		server:  s,
		peer:    s.limits.Authenticator == nil,
		conn:    conn,
		socket:  conn,
		pending: make(chan pendingRequest, pipelineDepth-2),
		queries: make(chan struct{}, queryDepth),
		reader:  bufio.NewReaderSize(conn, readBufferSize),
		from:    Caller{Host: hostOf(conn.RemoteAddr())},
	}
	c.from.Loans, c.from.Throttle = &c.loans, &c.throttle
	c.lifetime, c.end = context.WithCancelCause(s.lifetime)
	c.account = &account{budget: s.budget, evict: c.end}
	c.control = &account{budget: s.controlBudget, evict: c.end}
	if spare {
		wait := spareTimeout
		if s.limits.Authenticator != nil {
			wait = spareLoginTimeout
		}
		c.spareTimer = time.AfterFunc(wait, func() { c.end(errTooMany) })
		defer c.spareTimer.Stop()
	}
	c.idle = time.AfterFunc(s.limits.Idle, func() { c.end(errIdle) })
	defer c.idle.Stop()

	closed, written := make(chan struct{}), make(chan struct{})
	context.AfterFunc(c.lifetime, func() {
		defer close(closed)
		if !worthRetrying(context.Cause(c.lifetime)) {
			resetOnClose(conn, false)
		}
		_ = conn.Close() // nothing more could be done for this client
	})
	if authn := s.limits.Authenticator; authn != nil {
		if err := c.authenticate(authn); err != nil {
			if c.lifetime.Err() == nil {
				resetOnClose(conn, false) // a reset could overtake the response that says why
			}
			c.end(err)
		}
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	if c.check != nil {
		watching.Go(c.endWhenRevoked)
	}
	go func() {
		defer close(written)
		c.writeResponses()
	}()
	c.readRequests()
	<-written
	<-closed
	c.logEnd(context.Cause(c.lifetime))
}

// hostOf is never empty: an empty host means a caller in this process, which may do anything.
func hostOf(addr net.Addr) string {
	const unknown = "unknown"
	switch addr.(type) {
	case nil:
		return unknown
	case *net.UnixAddr:
		return "unix" // the client chooses its name, which may look like any HOST:PORT
	}
	host, _, _ := net.SplitHostPort(addr.String())
	return cmp.Or(host, addr.Network(), unknown)
}

func (c *serverConn) logEnd(cause error) {
	level := slog.LevelWarn
	switch {
	case errors.Is(cause, errHungUp), errors.Is(cause, errIdle), errors.Is(cause, errServerDown):
		level = slog.LevelDebug
	case errors.Is(cause, errPanic):
		level = slog.LevelError
	}
	c.server.logger.Log(c.lifetime, level, "closed a connection", "client", c.conn.RemoteAddr(), "client_id", c.from.ClientID, "reason", cause)
}

// recoverPanic confines a bug that a request provokes to that request's connection.
func recoverPanic(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%w: %v\n%s", errPanic, value, debug.Stack())
	}
}

func (c *serverConn) accountFor(kind *Kind) *account {
	if c.peer && kind.Is(control) {
		return c.control
	}
	return c.account
}

func (c *serverConn) writeResponses() {
	for h := range c.pending {
		err := c.respond(h)
		if h.alters && c.altering.Add(-1) == 0 {
			err = cmp.Or(err, c.revoked())
		}
		if err != nil {
			c.end(err)
		}
		c.release(h, err == nil)
	}
}

// respond calls the Reply even if the connection has ended, so that it can clean up.
func (c *serverConn) respond(h pendingRequest) (err error) {
	defer recoverPanic(&err)
	defer c.loans.Release()
	if h.kind.Is(readsLog) {
		// No more is read from disk while unread responses overdraw the budget.
		// This fails only when the connection ends, which the Reply sees too.
		_ = c.account.reserve(c.lifetime, 0)
	}
	resp, err := h.reply(c.lifetime)
	if err != nil || resp == nil || c.lifetime.Err() != nil {
		return err
	}
	defer c.encoder.reset(maxKeptResponse)
	if own, ok := resp.(*PrivateReply); ok {
		defer own.Memory.Release()
	}
	if err := c.revoked(); err != nil && !h.alters {
		return err
	}
	var size int64
	if c.pieces, size = c.encoder.frame(h.id, resp); size > math.MaxInt32 {
		return fmt.Errorf("a %s response of %d bytes does not fit a frame", h.kind.Name(), size)
	}
	c.accountFor(h.kind).overdraw(size)
	defer c.accountFor(h.kind).release(size, false)
	if _, err := c.pieces.WriteTo(c.conn); err != nil {
		return fmt.Errorf("%w: %w", errHungUp, err)
	}
	if !c.answered && h.kind.Key() != kmsg.ApiVersions.Int16() {
		c.answered = true
		resetOnClose(c.socket, false)
	}
	c.idle.Reset(c.server.limits.Idle)
	return nil
}

func (c *serverConn) release(h pendingRequest, answered bool) {
	if h.query {
		<-c.queries
	}
	h.frame.Release()
	c.accountFor(h.kind).release(h.held, answered)
}
