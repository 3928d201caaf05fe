// Package simnet is a network in memory for tests. Its connections are buffered
// byte streams that work inside testing/synctest, and fail as TCP's do.
package simnet

import (
	"context"
	"sync"
	"time"
)

// Network joins named machines. It starts no goroutine.
type Network struct {
	// mu guards everything in the package.
	mu sync.Mutex
	// hosts holds the latest boot of each machine.
	hosts     map[string]*Host
	listeners map[string]*listener // by address, also once closed
	conns     map[*conn]struct{}   // the ends that are open, or have bytes held by a cut
	faults    map[path]fault
	changed   signal // wakes dials and accepts
	lastPort  int
	latency   func() time.Duration
}

// path is one direction between two machines.
type path struct{ from, to string }

type fault struct {
	cut   bool
	delay time.Duration
	// loseReplies applies to the connections that were dialed along the path.
	loseReplies bool
}

// New returns a network without machines.
func New() *Network {
	return &Network{
		latency: func() time.Duration { return 0 },
		hosts:   map[string]*Host{}, listeners: map[string]*listener{}, conns: map[*conn]struct{}{}, faults: map[path]fault{},
	}
}

// SetLatency makes each write take what the function returns, on top of any Delay.
func (n *Network) SetLatency(latency func() time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.latency = latency
}

// SetCut begins or ends a cut, which silently holds back what one machine sends
// to another. As with TCP, that arrives when the cut ends, even if its sender has
// given up by then. A dial waits while either direction is cut.
func (n *Network) SetCut(from, to string, cut bool) {
	n.change(from, to, func(f *fault) { f.cut = cut })
}

// Delay makes what one machine sends to another take this long.
func (n *Network) Delay(from, to string, d time.Duration) {
	n.change(from, to, func(f *fault) { f.delay = d })
}

// LoseReplies drops what server sends on the connections that client dialed.
// Restore resets those that lost anything, as a stream cannot go on after a gap.
func (n *Network) LoseReplies(client, server string) {
	n.change(client, server, func(f *fault) { f.loseReplies = true })
}

// Restore ends every delay and loss. Cuts stay.
func (n *Network) Restore() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for p, f := range n.faults {
		n.faults[p] = fault{cut: f.cut}
	}
	for c := range n.conns {
		if c.out.gap {
			c.reset()
		}
	}
	n.release()
}

// Reset breaks the connections between two machines, and both ends notice.
func (n *Network) Reset(a, b string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.path() == (path{a, b}) || c.path() == (path{b, a}) {
			c.reset()
		}
	}
}

func (n *Network) change(from, to string, edit func(*fault)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f := n.faults[path{from, to}]
	if edit(&f); f == n.faults[path{from, to}] {
		return
	}
	n.faults[path{from, to}] = f
	n.release()
}

// release sends on what is held by cuts that have ended.
func (n *Network) release() {
	for c := range n.conns {
		if f := n.faults[c.path()]; !f.cut {
			c.out.release(n.latency() + f.delay)
			if c.closed && (!c.out.gap || c.broken) {
				delete(n.conns, c)
			}
		}
	}
	n.changed.broadcast()
}

// signal wakes all who wait for a change. The network's mutex guards it.
type signal struct{ c chan struct{} }

func (s *signal) broadcast() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}

// wait gives up the mutex until s fires, ctx ends, or it is time. A zero time never comes.
func (n *Network) wait(ctx context.Context, s *signal, until time.Time) {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	fired := s.c
	n.mu.Unlock()
	defer n.mu.Lock()
	var due <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(time.Until(until))
		defer timer.Stop()
		due = timer.C
	}
	select {
	case <-fired:
	case <-due:
	case <-ctx.Done():
	}
}
