package simnet

import (
	"context"
	"net"
	"strconv"
	"syscall"
	"time"
)

// Host is one boot of one machine.
type Host struct {
	net  *Network
	name string
	// dead refuses every call on this Host. With poweredOff, the machine is silent too.
	dead, poweredOff bool
}

// Boot starts a machine, or starts it again after Kill or PowerOff. The
// connections that a power cut left behind are reset once anything is sent on them.
func (n *Network) Boot(name string) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.hosts[name]; old != nil && old.poweredOff {
		old.poweredOff = false
		for c := range n.conns {
			if c.peer.host == old && c.out.size > 0 {
				c.reset()
			}
		}
	}
	n.hosts[name] = &Host{net: n, name: name}
	n.changed.broadcast()
	return n.hosts[name]
}

// Kill ends the machine's process: its connections are reset, and dials are refused.
func (h *Host) Kill() { h.stop(false) }

// PowerOff ends the machine without a sign: its connections and dials to it hang.
func (h *Host) PowerOff() { h.stop(true) }

func (h *Host) stop(poweredOff bool) {
	n := h.net
	n.mu.Lock()
	defer n.mu.Unlock()
	h.dead, h.poweredOff = true, poweredOff
	for c := range n.conns {
		switch {
		case c.host != h:
		case poweredOff:
			c.out.dropHeld()
			c.closeLocal()
		case !c.closed:
			c.closeWith(syscall.ECONNRESET)
		}
	}
	n.changed.broadcast()
}

// Listen takes an address, which is any HOST:PORT that is not in use.
func (h *Host) Listen(address string) (net.Listener, error) {
	n := h.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.listeners[address]; old != nil && old.open() {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: addr(address), Err: syscall.EADDRINUSE}
	}
	n.listeners[address] = &listener{host: h, address: addr(address)}
	return n.listeners[address], nil
}

// Dial connects to an address. It is a rillog.DialFunc.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	n := h.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		l := n.listeners[address]
		var err error
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case h.dead:
			err = syscall.ENETDOWN
		case l != nil && (l.host.poweredOff || n.faults[path{h.name, l.host.name}].cut || n.faults[path{l.host.name, h.name}].cut):
			n.wait(ctx, &n.changed, time.Time{})
			continue
		case l == nil || !l.open():
			err = syscall.ECONNREFUSED
		default:
			return h.connect(l), nil
		}
		return nil, &net.OpError{Op: "dial", Net: network, Addr: addr(address), Err: err}
	}
}

func (h *Host) connect(l *listener) *conn {
	n := h.net
	n.lastPort = n.lastPort%65535 + 1
	near := &conn{host: h, local: addr(net.JoinHostPort(h.name, strconv.Itoa(n.lastPort)))}
	far := &conn{host: l.host, local: l.address, accepted: true, peer: near}
	near.peer = far
	n.conns[near], n.conns[far] = struct{}{}, struct{}{}
	l.backlog = append(l.backlog, far)
	n.changed.broadcast()
	return near
}

type listener struct {
	host    *Host
	address addr
	backlog []*conn
	closed  bool
}

func (l *listener) open() bool     { return !l.closed && !l.host.dead }
func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	n := l.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for l.open() {
		if len(l.backlog) > 0 {
			c := l.backlog[0]
			l.backlog = l.backlog[1:]
			return c, nil
		}
		n.wait(context.Background(), &n.changed, time.Time{})
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	n := l.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	for _, c := range l.backlog {
		if !c.closed {
			c.closeWith(syscall.ECONNRESET)
		}
	}
	l.closed, l.backlog = true, nil
	n.changed.broadcast()
	return nil
}

const network = "sim"

type addr string

func (addr) Network() string  { return network }
func (a addr) String() string { return string(a) }
