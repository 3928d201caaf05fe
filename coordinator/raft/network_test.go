package raft

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rillog/rillog/internal/chans"
)

// network joins nodes with pipes. What it cuts vanishes without a sign.
type network struct {
	mu        sync.Mutex
	listeners map[string]*listener
	isolated  map[string]bool
	// tap sees each request, and says what to lose.
	tap func(from, to string, req *request) loss
	// firewall may fail a dial.
	firewall func(from, to string) error
	conns    []net.Conn
}

type loss int

const (
	loseNothing loss = iota
	loseRequest
	loseReply
)

func newNetwork() *network {
	return &network{listeners: map[string]*listener{}, isolated: map[string]bool{}}
}

func (n *network) isolate(address string, cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated[address] = cut
}

func (n *network) setTap(tap func(from, to string, req *request) loss) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tap = tap
}

func (n *network) setFirewall(firewall func(from, to string) error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.firewall = firewall
}

// reset breaks every connection, and both ends see it.
func (n *network) reset() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conn := range n.conns {
		_ = conn.Close()
	}
	n.conns = nil
}

func (n *network) cut(from, to string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return from != to && (n.isolated[from] || n.isolated[to])
}

func (n *network) listen(address string) *listener {
	l := &listener{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[address] = l
	return l
}

func (n *network) dial(ctx context.Context, from, to string) (net.Conn, error) {
	for n.cut(from, to) {
		if !chans.Sleep(ctx, time.Second) {
			return nil, ctx.Err()
		}
	}
	n.mu.Lock()
	l, firewall := n.listeners[to], n.firewall
	n.mu.Unlock()
	if firewall != nil {
		if err := firewall(from, to); err != nil {
			return nil, err
		}
	}
	refused := syscall.ECONNREFUSED
	if l == nil {
		return nil, refused
	}
	near, far := net.Pipe()
	n.mu.Lock()
	n.conns = append(n.conns, near)
	n.mu.Unlock()
	link := &link{network: n, from: from, to: to}
	select {
	case l.conns <- &end{Conn: far, link: link}:
		return &end{Conn: near, link: link, caller: true}, nil
	case <-l.closed:
		return nil, refused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type link struct {
	*network
	from, to string
	// dead is for good, since a stream cannot go on after a gap.
	dead atomic.Bool
}

type end struct {
	net.Conn
	link   *link
	caller bool
}

// Write is given whole frames.
func (e *end) Write(frame []byte) (int, error) {
	l, lose := e.link, loseNothing
	l.mu.Lock()
	tap := l.tap
	l.mu.Unlock()
	if e.caller && tap != nil {
		if req, err := readFrame[request](bytes.NewReader(frame)); err == nil {
			lose = tap(l.from, l.to, req)
		}
	}
	if l.dead.Load() || lose == loseRequest || l.cut(l.from, l.to) {
		l.dead.Store(true)
		return len(frame), nil
	}
	l.dead.Store(lose == loseReply)
	return e.Conn.Write(frame)
}

type listener struct {
	address string
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: l.address} }
