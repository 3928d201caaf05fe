package simnet

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

// window is how many unread bytes make a writer wait. A Write is taken whole.
const window = 256 << 10

// conn is one end of a connection.
type conn struct {
	host     *Host
	local    addr
	peer     *conn
	accepted bool
	out      stream

	closed, broken              bool
	readDeadline, writeDeadline time.Time
}

// stream is what one end has written and the other has not read.
type stream struct {
	segments []segment
	size     int
	// gap says that bytes were lost, and so are all that follow.
	gap     bool
	changed signal
}

// segment is some bytes, or the end of the stream.
type segment struct {
	data []byte
	end  error
	due  time.Time
	held bool
}

func (s segment) arrived() bool { return !s.held && !time.Now().Before(s.due) }

func (s *stream) release(delay time.Duration) {
	for i := range s.segments {
		if seg := &s.segments[i]; seg.held {
			seg.held, seg.due = false, time.Now().Add(delay)
			s.changed.broadcast()
		}
	}
}

func (s *stream) dropHeld() {
	s.segments = slices.DeleteFunc(s.segments, func(seg segment) bool { return seg.held })
}

// ended reports whether the reader's machine knows that the writer has gone.
func (s *stream) ended() bool {
	last := len(s.segments) - 1
	return last >= 0 && s.segments[last].end != nil && s.segments[last].arrived()
}

func (c *conn) path() path { return path{c.host.name, c.peer.host.name} }

func (c *conn) send(seg segment) {
	faults := c.host.net.faults
	if c.out.gap = c.out.gap || c.accepted && faults[c.peer.path()].loseReplies; c.out.gap {
		return
	}
	f := faults[c.path()]
	seg.held, seg.due = f.cut, time.Now().Add(c.host.net.latency()+f.delay)
	c.out.segments = append(c.out.segments, seg)
	c.out.size += len(seg.data)
	c.out.changed.broadcast()
}

func (c *conn) wake() {
	c.out.changed.broadcast()
	c.peer.out.changed.broadcast()
}

// closeWith closes this end, and tells the other behind all that was written.
func (c *conn) closeWith(end error) {
	c.send(segment{end: end})
	c.closeLocal()
}

func (c *conn) closeLocal() {
	c.closed = true
	c.wake()
	if !c.out.gap && !slices.ContainsFunc(c.out.segments, func(seg segment) bool { return seg.held }) {
		delete(c.host.net.conns, c)
	}
}

func (c *conn) reset() {
	c.broken, c.peer.broken = true, true
	c.wake()
}

// failure says why a call with this deadline cannot go on.
func (c *conn) failure(deadline time.Time) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.broken:
		return syscall.ECONNRESET
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *conn) Read(p []byte) (int, error) {
	n, in := c.host.net, &c.peer.out
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		if err := c.failure(c.readDeadline); err != nil {
			return 0, err
		}
		until := c.readDeadline
		if len(in.segments) > 0 {
			next := in.segments[0]
			if next.arrived() {
				return in.take(p), next.end
			}
			if !next.held && (until.IsZero() || next.due.Before(until)) {
				until = next.due
			}
		}
		n.wait(context.Background(), &in.changed, until)
	}
}

// take fills p from the bytes that have arrived.
func (s *stream) take(p []byte) (taken int) {
	for taken < len(p) && len(s.segments) > 0 && s.segments[0].end == nil && s.segments[0].arrived() {
		next := &s.segments[0]
		copied := copy(p[taken:], next.data)
		taken += copied
		if next.data = next.data[copied:]; len(next.data) == 0 {
			next.data, s.segments = nil, s.segments[1:]
		}
	}
	s.size -= taken
	s.changed.broadcast()
	return taken
}

func (c *conn) Write(p []byte) (int, error) {
	n := c.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		if err := c.failure(c.writeDeadline); err != nil {
			return 0, err
		}
		if c.peer.out.ended() {
			return 0, syscall.EPIPE
		}
		if c.out.size < window {
			break
		}
		n.wait(context.Background(), &c.out.changed, c.writeDeadline)
	}
	if len(p) > 0 {
		c.send(segment{data: bytes.Clone(p)})
	}
	if far := c.peer.host; far.dead && !far.poweredOff && !n.faults[c.path()].cut && !n.faults[c.peer.path()].cut {
		c.reset() // the machine is up, and does not know the connection
	}
	return len(p), nil
}

func (c *conn) Close() error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.closeWith(io.EOF)
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.peer.local }

func (c *conn) SetDeadline(t time.Time) error      { return c.set(t, &c.readDeadline, &c.writeDeadline) }
func (c *conn) SetReadDeadline(t time.Time) error  { return c.set(t, &c.readDeadline) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.set(t, &c.writeDeadline) }

func (c *conn) set(t time.Time, deadlines ...*time.Time) error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for _, deadline := range deadlines {
		*deadline = t
	}
	c.wake()
	return nil
}
