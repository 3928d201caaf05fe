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

// dialKey holds a dialFunc in the context of a test that runs on fake time. It is not
// wire's, as a simulated cluster may still use a real ZooKeeper.
type dialKey struct{}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// link is the client's way to the servers: its zk.HostProvider and its dialer.
// It dials nothing once life has ended, which is what keeps the client from
// quietly replacing an expired session with a new one.
type link struct {
	life    context.Context
	servers []string
	// restored is called when a connection after the first has its watches back.
	restored func()
	// next and dialed belong to the client's own goroutine.
	next   int
	dialed bool

	mu     sync.Mutex
	socket net.Conn
	// heard is when a server last spoke, on the monotonic clock.
	heard time.Time
	// timeout is the session's: as asked for, and then as granted.
	timeout time.Duration
	// trouble is why the last attempt to connect failed, or a reply was refused.
	trouble error
	// granted receives when timeout has changed.
	granted chan struct{}
}

func (l *link) Init([]string) error { l.next = rand.IntN(len(l.servers)); return nil }
func (l *link) Len() int            { return len(l.servers) }
func (l *link) Connected()          {}

// Next asks for the client's pause only at the end: it is a whole second long,
// but it is also the only place where a client without a server sees Close.
func (l *link) Next() (server string, pause bool) {
	l.next = (l.next + 1) % len(l.servers)
	return l.servers[l.next], l.life.Err() != nil
}

func (l *link) dial(network, address string, _ time.Duration) (net.Conn, error) {
	l.hangUp()
	if l.dialed {
		select {
		case <-time.After(redialPause):
		case <-l.life.Done():
		}
	}
	l.dialed = true
	if err := l.life.Err(); err != nil {
		return nil, err
	}
	// A silent server must leave time to try the others.
	_, timeout, _ := l.status()
	patience := timeout / time.Duration(max(3, len(l.servers)))
	dial, replaced := l.life.Value(dialKey{}).(dialFunc)
	if !replaced {
		dial = (&net.Dialer{Timeout: patience}).DialContext
	}
	conn, err := dial(l.life, network, address)
	if err != nil {
		return nil, l.failed(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.life.Err(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	l.socket = conn
	return &socket{Conn: conn, link: l, in: bufio.NewReader(conn), patience: patience}, nil
}

func (l *link) failed(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() == nil {
		l.trouble = err
	}
	return err
}

func (l *link) hangUp() {
	l.mu.Lock()
	conn := l.socket
	l.socket = nil
	l.mu.Unlock()
	if conn != nil {
		_ = conn.Close() // the client may have closed it already
	}
}

// status gives the time until the ensemble may have expired the session.
func (l *link) status() (left, timeout time.Duration, trouble error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.timeout - time.Since(l.heard), l.timeout, l.trouble
}

// socket is one connection. It tells the link what the client keeps to itself.
type socket struct {
	net.Conn
	link     *link
	in       *bufio.Reader
	patience time.Duration
	// unread is what is left of the current frame.
	unread int
	// unread and greeted belong to the reader, and the other two to the writer.
	greeted, wrote, restored bool
}

func (s *socket) Read(p []byte) (int, error) {
	if !s.greeted {
		if err := s.readGreeting(); err != nil {
			return 0, s.link.failed(err)
		}
		s.greeted = true
	}
	if s.unread == 0 {
		if err := s.beginFrame(); err != nil {
			return 0, err
		}
	}
	n, err := s.in.Read(p[:min(len(p), s.unread)])
	if s.unread -= n; n > 0 {
		s.link.mu.Lock()
		s.link.heard = time.Now()
		s.link.mu.Unlock()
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
		return s.link.failed(fmt.Errorf("the server at %s sent a reply of %d bytes, and the limits are %d and %d", s.RemoteAddr(), size, header, maxReplyBytes))
	}
	s.unread = 4 + int(size)
	return nil
}

// readGreeting checks the reply to the handshake, which the client would trust
// with an allocation of any size, and a timer of any length.
func (s *socket) readGreeting() error {
	// A length, a protocol version, the timeout in milliseconds, and the session.
	const header, shortest, longest = 20, 36, 256
	if err := s.SetReadDeadline(time.Now().Add(s.patience)); err != nil {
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
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.link.timeout, s.link.trouble = time.Duration(millis)*time.Millisecond, nil
	signal(s.link.granted)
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
			s.link.restored()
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
