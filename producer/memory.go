package producer

import (
	"context"
	"fmt"
	"math/bits"
	"sync"

	"github.com/rillog/rillog"
)

// memory accounts for buffer.memory. Senders that find none wait in line, so
// that small records cannot starve a large one.
type memory struct {
	limit, used int
	// settled is the part of used that only waits for callbacks to run.
	settled int
	// blocked counts the senders in line. The one at the front holds turn.
	blocked int
	turn    chan struct{}
	// changed, if anyone waits on it, is closed when memory is freed or settled.
	changed chan struct{}
}

// footprint is what a batch is charged: its bytes, itself, and a callback for each record.
func footprint(size int, records int32) int { return size + 256 + 16*int(records) }

// admits lets any record into an empty buffer, so that bookkeeping cannot make it too large.
func (m *memory) admits(n int, out *outgoing) bool {
	used := m.used
	if out.inCallback {
		used -= m.settled // it cannot be freed until this very callback returns
	} else if m.blocked > 0 && !out.hasTurn {
		return false
	}
	return used+n <= m.limit || used == 0
}

func (m *memory) charge(b *pending, n int) {
	b.charged += n
	m.used += n
}

func (m *memory) announce() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

func (m *memory) passTurn() {
	m.blocked--
	<-m.turn // never waits: the caller put it there
}

// awaitRoom returns when it is worth trying again. It lets go of mu.
func (p *Producer) awaitRoom(ctx context.Context, out *outgoing) error {
	m := &p.memory
	full := func() error {
		return fmt.Errorf("%w: buffer.memory is %d bytes, and no room came within max.block.ms (%v)", rillog.ErrBufferFull, m.limit, p.cfg.MaxBlock)
	}
	if !out.hasTurn && !out.inCallback {
		if out.inCallback = m.settled > 0 && p.inCallback(); out.inCallback {
			return nil
		}
		m.blocked++
		select {
		case m.turn <- struct{}{}:
			out.hasTurn = true
			return nil
		default:
		}
		err := p.block(ctx, out, nil, m.turn, full)
		if !out.hasTurn {
			m.blocked--
		}
		return err
	}
	if p.cfg.Linger > 0 { // lingering is pointless when no record can join
		p.flushing++
		p.offerAll()
		defer func() { p.flushing-- }()
	}
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return p.block(ctx, out, m.changed, nil, full)
}

// release frees a batch that has its outcome and no callback left to run.
func (p *Producer) release(b *pending) {
	p.memory.used -= b.charged
	p.memory.announce()
	if !b.lent {
		p.batches.put(b)
	}
}

// batchPool keeps batches for reuse, by the size of their buffer: powers of two, from 256 bytes to 1 MiB.
type batchPool [maxClass + 1]sync.Pool

const minClass, maxClass = 8, 20

func class(size int) int { return max(bits.Len(uint(max(size, 1)-1)), minClass) }

// bufferFor rounds a size up, so that a batch grows by doubling. One that would
// take a large share of the memory is rounded less.
func (m *memory) bufferFor(size int) int {
	if c := class(size); c <= maxClass && 1<<c <= m.limit/4 {
		return 1 << c
	}
	return max(size, min(size+size/8, m.limit/2))
}

// get returns an empty batch with a buffer of exactly this size.
func (pool *batchPool) get(size int) *pending {
	var b *pending
	if c := class(size); c <= maxClass && size == 1<<c {
		b, _ = pool[c].Get().(*pending)
	}
	if b == nil {
		b = &pending{buf: make([]byte, size)}
	}
	b.builder.Reset(b.buf)
	return b
}

// grow moves b to a larger buffer. The list of callbacks goes with the buffer, since their sizes go together.
func (pool *batchPool) grow(b *pending, size int) {
	spare := pool.get(size)
	b.builder.Move(spare.buf)
	b.buf, spare.buf = spare.buf, b.buf
	b.callbacks, spare.callbacks = append(spare.callbacks, b.callbacks...), b.callbacks
	pool.put(spare)
}

func (pool *batchPool) put(b *pending) {
	if c := class(len(b.buf)); c <= maxClass && len(b.buf) == 1<<c {
		clear(b.callbacks)
		clear(b.waiters)
		*b = pending{buf: b.buf, callbacks: b.callbacks[:0], waiters: b.waiters[:0]}
		pool[c].Put(b)
	}
}
