package connpool_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/internal/connpool"
)

type conn struct {
	closes  atomic.Int32
	inUse   atomic.Bool
	onClose func()
}

func (c *conn) Close() error {
	if c.closes.Add(1); c.onClose != nil {
		c.onClose()
	}
	return nil
}

func put(p *connpool.Pool[string, *conn], to string) *conn {
	c := &conn{}
	p.Put(to, c)
	return c
}

// assertHolds empties a destination, and checks that its connections come open and in order.
func assertHolds(t *testing.T, p *connpool.Pool[string, *conn], to string, want ...*conn) {
	t.Helper()
	for _, c := range want {
		got, ok := p.Take(to)
		assert.True(t, ok)
		assert.Same(t, c, got)
		assert.Zero(t, c.closes.Load())
	}
	_, ok := p.Take(to)
	assert.False(t, ok)
}

func TestEachDestinationKeepsUpToMaxIdleAndGivesTheNewestFirst(t *testing.T) {
	p := connpool.New[string, *conn](2)
	older, newer, excess, other := put(p, "a"), put(p, "a"), put(p, "a"), put(p, "b")
	assert.EqualValues(t, 1, excess.closes.Load())
	assertHolds(t, p, "a", newer, older)
	assertHolds(t, p, "b", other)
}

func TestDropClosesOnlyOneDestinationsConnections(t *testing.T) {
	p := connpool.New[string, *conn](2)
	first, second, other := put(p, "a"), put(p, "a"), put(p, "b")
	p.Drop("a")
	assert.EqualValues(t, 1, first.closes.Load())
	assert.EqualValues(t, 1, second.closes.Load())
	assertHolds(t, p, "a", put(p, "a"))
	assertHolds(t, p, "b", other)
}

func TestCloseClosesIdleConnectionsAndThosePutLater(t *testing.T) {
	p := connpool.New[string, *conn](2)
	conns := []*conn{put(p, "a"), put(p, "b")}
	p.Close()
	conns = append(conns, put(p, "a"))
	assertHolds(t, p, "a")
	p.Drop("a")
	p.Close()
	for _, c := range conns {
		assert.EqualValues(t, 1, c.closes.Load())
	}
}

func TestConnectionsAreClosedOutsideTheLock(t *testing.T) {
	p, closed := connpool.New[string, *conn](1), 0
	for _, to := range []string{"a", "a", "b"} {
		p.Put(to, &conn{onClose: func() { p.Take("c"); closed++ }})
	}
	p.Drop("a")
	p.Close()
	assert.Equal(t, 3, closed)
}

func TestConcurrentCallersNeitherShareNorLeakAConnection(t *testing.T) {
	p := connpool.New[string, *conn](2)
	dialed := make([][]*conn, 8)
	var callers sync.WaitGroup
	for i := range dialed {
		callers.Go(func() {
			for call := range 500 {
				c, ok := p.Take("a")
				if !ok {
					c = &conn{}
					dialed[i] = append(dialed[i], c)
				}
				assert.False(t, c.inUse.Swap(true))
				if call%50 == 0 {
					p.Drop("a")
				}
				assert.Zero(t, c.closes.Load())
				c.inUse.Store(false)
				p.Put("a", c)
			}
		})
	}
	callers.Wait()
	p.Close()
	for _, conns := range dialed {
		for _, c := range conns {
			assert.EqualValues(t, 1, c.closes.Load())
		}
	}
}
