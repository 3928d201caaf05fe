package raft

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/connpool"
)

const maxIdle = 4

// errNoReply reports a request that may have arrived.
var errNoReply = fmt.Errorf("%w: no reply", rillog.ErrNetwork)

// pool makes calls to other nodes, and reuses their connections. Each carries one call at a time.
type pool struct {
	dial rillog.DialFunc
	// timeout bounds a dial and each frame.
	timeout time.Duration
	idle    *connpool.Pool[string, idleConn]
}

type idleConn struct {
	net.Conn
	since time.Time
}

func newPool(dial rillog.DialFunc, timeout time.Duration) *pool {
	return &pool{dial: dial, timeout: timeout, idle: connpool.New[string, idleConn](maxIdle)}
}

// exchangeOrRetry is exchange with a second try, since the other node may have restarted
// under an idle connection.
func (p *pool) exchangeOrRetry(ctx context.Context, address string, req *request) (*reply, error) {
	got, err := p.exchange(ctx, address, req)
	if errors.Is(err, errNoReply) {
		return p.exchange(ctx, address, req)
	}
	return got, err
}

// exchange sends a request at most once.
func (p *pool) exchange(ctx context.Context, address string, req *request) (*reply, error) {
	conn, err := p.take(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrNetwork, err)
	}
	detach := context.AfterFunc(ctx, func() { _ = conn.Close() })
	got, err := p.roundTrip(conn, req)
	if intact := detach(); !intact || err != nil {
		_ = conn.Close()
	} else {
		p.idle.Put(address, idleConn{conn, time.Now()})
	}
	if err != nil {
		p.idle.Drop(address)
		return nil, fmt.Errorf("%w from %s: %w", errNoReply, address, err)
	}
	return got, nil
}

func (p *pool) roundTrip(conn net.Conn, req *request) (*reply, error) {
	if err := errors.Join(setTimeout(conn, p.timeout), writeFrame(conn, req)); err != nil {
		return nil, err
	}
	wait := p.timeout
	for chunk := range slices.Chunk(req.snapshot, snapshotChunk) {
		if err := errors.Join(setTimeout(conn, p.timeout), writeFrame(conn, &chunk)); err != nil {
			return nil, err
		}
		wait += time.Second // the receiver must store and load it all
	}
	if err := setTimeout(conn, wait); err != nil {
		return nil, err
	}
	return readFrame[reply](conn)
}

func setTimeout(conn net.Conn, d time.Duration) error { return conn.SetDeadline(time.Now().Add(d)) }

func (p *pool) take(ctx context.Context, address string) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if last, ok := p.idle.Take(address); ok {
		// The other end closes a connection that is idle for twice as long.
		if time.Since(last.since) < p.timeout {
			return last.Conn, nil
		}
		_ = last.Close()
		p.idle.Drop(address)
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	return p.dial(ctx, address)
}

func (p *pool) close() { p.idle.Close() }
