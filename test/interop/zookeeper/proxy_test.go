//go:build linux

package zookeeper

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	opGetData      = 4
	opMulti        = 14
	opCloseSession = 1<<32 - 11
)

// loss says where a connection breaks.
type loss struct {
	op uint32
	// reply lets the request through, and loses its answer.
	reply bool
	times int
}

// proxy stands between one coordinator and the shared server.
type proxy struct {
	listener net.Listener
	running  sync.WaitGroup

	mu       sync.Mutex
	pipes    map[*pipe]bool
	isolated bool
	loss     loss
}

// pipe is one connection through the proxy.
type pipe struct {
	client, server net.Conn
	// doomed is the id of the request whose reply is to be lost, or 0.
	doomed uint32
}

func (c *pipe) cut() { _, _ = c.client.Close(), c.server.Close() }

func newProxy(t *testing.T) *proxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{listener: l, pipes: map[*pipe]bool{}}
	p.running.Go(func() {
		defer p.heal()
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			p.serve(client)
		}
	})
	t.Cleanup(func() { _ = l.Close(); p.running.Wait() })
	return p
}

func (p *proxy) addr() string { return p.listener.Addr().String() }

func (p *proxy) serve(client net.Conn) {
	addr := shared.Address()
	if addr == "" {
		_ = client.Close()
		return
	}
	server, err := net.Dial("tcp", addr)
	if err != nil {
		_ = client.Close()
		return
	}
	c := &pipe{client: client, server: server}
	p.locked(func() { p.pipes[c] = true })
	p.running.Go(func() { p.forward(c, client, server) })
	p.running.Go(func() { p.forward(c, server, client) })
}

func (p *proxy) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// forward copies frames: a length, and after the handshake an id and a request's kind.
func (p *proxy) forward(c *pipe, from, to net.Conn) {
	defer p.locked(func() {
		if !p.isolated {
			c.cut()
			delete(p.pipes, c)
		}
	})
	for handshake := true; ; handshake = false {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(from, frame); err != nil {
			return
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
		if _, err := io.ReadFull(from, frame[4:]); err != nil {
			return
		}
		id, op := binary.BigEndian.Uint32(frame[4:]), binary.BigEndian.Uint32(frame[8:])
		var drop, lose bool
		p.locked(func() {
			switch drop = p.isolated; {
			case handshake:
			case from == c.server:
				lose = id != 0 && id == c.doomed
			case p.loss.times > 0 && op == p.loss.op:
				p.loss.times--
				c.doomed, lose = id, !p.loss.reply
			}
		})
		if lose {
			return
		}
		if !drop {
			_, _ = to.Write(frame) // the other direction finds a broken connection
		}
	}
}

// isolate drops everything in silence, as a broken network does.
func (p *proxy) isolate() { p.locked(func() { p.isolated = true }) }

// heal also cuts every connection, since frames are missing from them.
func (p *proxy) heal() {
	p.locked(func() {
		p.isolated = false
		for c := range p.pipes {
			c.cut()
		}
		clear(p.pipes)
	})
}

func (p *proxy) lose(l loss) { p.locked(func() { p.loss = l }) }

func (p *proxy) lossesLeft() (n int) {
	p.locked(func() { n = p.loss.times })
	return n
}

// expire ends the sessions on the server without their clients' knowledge.
func (p *proxy) expire() {
	var frame []byte
	for _, word := range []uint32{8, 1<<31 - 1, opCloseSession} {
		frame = binary.BigEndian.AppendUint32(frame, word)
	}
	p.locked(func() {
		for c := range p.pipes {
			_, _ = c.server.Write(frame) // one that is closing has no session to end
		}
	})
}
