// Package connpool keeps idle connections for protocols in which a call has a
// connection to itself. Callers dial, and judge whether an idle one is still good.
package connpool

import (
	"io"
	"sync"
)

// Pool holds idle connections by destination. It is safe for concurrent use. It closes
// connections outside its lock, and ignores the errors, since nothing is in flight on them.
type Pool[K comparable, C io.Closer] struct {
	maxIdle int

	mu   sync.Mutex
	idle map[K][]C // oldest first; nil once closed
}

// New returns a pool that keeps up to maxIdle connections for each destination.
func New[K comparable, C io.Closer](maxIdle int) *Pool[K, C] {
	return &Pool[K, C]{maxIdle: maxIdle, idle: map[K][]C{}}
}

// Take hands the caller the connection that was put last, if there is one.
func (p *Pool[K, C]) Take(to K) (conn C, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.idle[to]
	if len(conns) == 0 {
		return conn, false
	}
	last := len(conns) - 1
	conn, p.idle[to] = conns[last], conns[:last]
	clear(conns[last:])
	return conn, true
}

// Put takes over a connection, and closes it if the pool is full or closed.
func (p *Pool[K, C]) Put(to K, conn C) {
	p.mu.Lock()
	keep := p.idle != nil && len(p.idle[to]) < p.maxIdle
	if keep {
		p.idle[to] = append(p.idle[to], conn)
	}
	p.mu.Unlock()
	if !keep {
		_ = conn.Close()
	}
}

// Drop closes the idle connections to one destination.
func (p *Pool[K, C]) Drop(to K) {
	p.mu.Lock()
	conns := p.idle[to]
	delete(p.idle, to)
	p.mu.Unlock()
	closeAll(conns)
}

// Close closes the idle connections. Those in use are closed when they are put back.
func (p *Pool[K, C]) Close() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, conns := range idle {
		closeAll(conns)
	}
}

func closeAll[C io.Closer](conns []C) {
	for _, conn := range conns {
		_ = conn.Close()
	}
}
