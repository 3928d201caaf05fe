package zookeeper

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

// redialPause is the time between two attempts to connect.
const redialPause = 100 * time.Millisecond

// The requests that a socket looks out for.
const (
	opPing       = 11
	opSetWatches = 101
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// connector is the client's zk.HostProvider and its dialer. It dials nothing once ctx has ended, which is
// what keeps the client from quietly replacing an expired session with a new one.
type connector struct {
	ctx        context.Context
	servers    []string
	dialServer dialFunc
	// restored is called when a connection after the first has its watches back.
	restored func()
	// next and dialed belong to the client's own goroutine.
	next   int
	dialed bool

	mu     sync.Mutex
	socket net.Conn
	// lastRead is when a server last sent anything, on the monotonic clock.
	lastRead time.Time
	// timeout is the session's: as asked for, and then as granted.
	timeout time.Duration
	// lastErr is why the last attempt to connect failed, or a reply was refused.
	lastErr error
	// timeoutChanged receives when timeout has changed.
	timeoutChanged chan struct{}
}

func (c *connector) Init([]string) error { c.next = rand.IntN(len(c.servers)); return nil }
func (c *connector) Len() int            { return len(c.servers) }
func (c *connector) Connected()          {}

// Next asks for the client's pause only at the end: it is a whole second long,
// but it is also the only place where a client without a server sees Close.
func (c *connector) Next() (server string, pause bool) {
	c.next = (c.next + 1) % len(c.servers)
	return c.servers[c.next], c.ctx.Err() != nil
}

func (c *connector) dial(network, address string, _ time.Duration) (net.Conn, error) {
	c.closeSocket()
	if c.dialed {
		select {
		case <-time.After(redialPause):
		case <-c.ctx.Done():
		}
	}
	c.dialed = true
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	// A silent server must leave time to try the others.
	_, timeout, _ := c.status()
	connectTimeout := timeout / time.Duration(max(3, len(c.servers)))
	ctx, cancel := context.WithTimeout(c.ctx, connectTimeout)
	defer cancel()
	conn, err := c.dialServer(ctx, network, address)
	if err != nil {
		return nil, c.failed(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.ctx.Err(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c.socket = conn
	return &socket{Conn: conn, connector: c, in: bufio.NewReader(conn), connectTimeout: connectTimeout}, nil
}

func (c *connector) failed(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.lastErr = err
	}
	return err
}

func (c *connector) closeSocket() {
	c.mu.Lock()
	conn := c.socket
	c.socket = nil
	c.mu.Unlock()
	if conn != nil {
		_ = conn.Close() // the client may have closed it already
	}
}

// status gives the time until the ensemble may have expired the session.
func (c *connector) status() (left, timeout time.Duration, lastErr error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.timeout - time.Since(c.lastRead), c.timeout, c.lastErr
}

// socket is one connection. It checks the replies, and reports to the connector what the client does not
// expose: the last read, the granted timeout and the restoring of watches.
type socket struct {
	net.Conn
	connector      *connector
	in             *bufio.Reader
	connectTimeout time.Duration
	// unread is what is left of the current frame.
	unread int
	// unread and handshakeRead belong to the reader, and the other two to the writer.
	handshakeRead, wrote, restored bool
}

func (s *socket) Read(p []byte) (int, error) {
	if !s.handshakeRead {
		if err := s.readHandshake(); err != nil {
			return 0, s.connector.failed(err)
		}
		s.handshakeRead = true
	}
	if s.unread == 0 {
		if err := s.beginFrame(); err != nil {
			return 0, err
		}
	}
	n, err := s.in.Read(p[:min(len(p), s.unread)])
	if s.unread -= n; n > 0 {
		s.connector.mu.Lock()
		s.connector.lastRead = time.Now()
		s.connector.mu.Unlock()
	}
	return n, err
}

// beginFrame checks a reply's length. The client panics at one that has no room for a header.
func (s *socket) beginFrame() error {
	const header = 16
	b, err := s.in.Peek(4)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(b)
	if size < header || size > maxReplyBytes {
		return s.connector.failed(fmt.Errorf("the server at %s sent a reply of %d bytes, and the limits are %d and %d", s.RemoteAddr(), size, header, maxReplyBytes))
	}
	s.unread = 4 + int(size)
	return nil
}

// readHandshake checks the reply to the handshake, which the client would trust
// with an allocation of any size, and a timer of any length.
func (s *socket) readHandshake() error {
	// A length, a protocol version, the timeout in milliseconds, and the session.
	const header, shortest, longest = 20, 36, 256
	if err := s.SetReadDeadline(time.Now().Add(s.connectTimeout)); err != nil {
		return err
	}
	b, err := s.in.Peek(header)
	if err != nil {
		return err
	}
	size, millis, id := binary.BigEndian.Uint32(b), int32(binary.BigEndian.Uint32(b[8:])), binary.BigEndian.Uint64(b[12:])
	if size < shortest || size > longest || id != 0 && millis <= 0 {
		return errors.New("the server at " + s.RemoteAddr().String() + " does not speak ZooKeeper's protocol")
	}
	if _, err := s.in.Peek(4 + int(size)); err != nil || id == 0 {
		return err
	}
	s.connector.mu.Lock()
	defer s.connector.mu.Unlock()
	s.connector.timeout, s.connector.lastErr = time.Duration(millis)*time.Millisecond, nil
	signal(s.connector.timeoutChanged)
	return nil
}

// Write takes one whole request. It reports a failure by closing the connection,
// for the reader to find: after a write error the client answers the request
// twice, which can block it for good.
func (s *socket) Write(p []byte) (int, error) {
	if _, err := s.Conn.Write(p); err != nil {
		_ = s.Close()
		return len(p), nil //nolint:nilerr // see above
	}
	// After the handshake come a length, an id and the kind of request. A client
	// with no watches to restore shows it by getting as far as a ping.
	if s.wrote && !s.restored && len(p) >= 12 {
		if op := binary.BigEndian.Uint32(p[8:]); op == opSetWatches || op == opPing {
			s.restored = true
			s.connector.restored()
		}
	}
	s.wrote = true
	return len(p), nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
