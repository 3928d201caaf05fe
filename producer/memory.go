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
	// awaitingCallbacks is the part of used that only waits for callbacks to run.
	awaitingCallbacks int
	// blocked counts the senders that wait for memory. Turn is a semaphore, held by the first of them.
	blocked int
	turn    chan struct{}
	// changed, if anyone waits on it, is closed when used falls or awaitingCallbacks rises.
	changed chan struct{}
}

// footprint is what a batch is charged: its bytes, itself, and a callback for each record.
func footprint(size int, records int32) int { return size + 256 + 16*int(records) }

// admits lets any record into an empty buffer, so that bookkeeping cannot make it too large.
func (m *memory) admits(n int, out *outgoing) bool {
	used := m.used
	if out.inCallback {
		used -= m.awaitingCallbacks // it cannot be freed until this very callback returns
	} else if m.blocked > 0 && !out.hasTurn {
		return false
	}
	return used+n <= m.limit || used == 0
}

func (m *memory) charge(b *pendingBatch, n int) {
	b.charged += n
	m.used += n
}

func (m *memory) notify() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

func (m *memory) passTurn() {
	m.blocked--
	<-m.turn // never blocks: the caller holds the semaphore
}

// awaitRoom returns when it is worth trying again. It releases mu.
func (p *Producer) awaitRoom(ctx context.Context, out *outgoing) error {
	m := &p.memory
	full := func() error {
		return fmt.Errorf("%w: buffer.memory is %d bytes, and no room came within max.block.ms (%v)", rillog.ErrBufferFull, m.limit, p.cfg.MaxBlock)
	}
	if !out.hasTurn && !out.inCallback {
		if out.inCallback = m.awaitingCallbacks > 0 && p.inCallback(); out.inCallback {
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
	if p.linger() > 0 { // lingering is pointless when no record can join
		p.flushing++
		p.markAllReady()
		defer func() { p.flushing-- }()
	}
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return p.block(ctx, out, m.changed, nil, full)
}

// release frees a batch that has its outcome and no callback left to run.
func (p *Producer) release(b *pendingBatch) {
	p.memory.used -= b.charged
	p.memory.notify()
	if !b.inFlight {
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
func (pool *batchPool) get(size int) *pendingBatch {
	var b *pendingBatch
	if c := class(size); c <= maxClass && size == 1<<c {
		b, _ = pool[c].Get().(*pendingBatch)
	}
	if b == nil {
		b = &pendingBatch{buf: make([]byte, size)}
	}
	b.builder.Reset(b.buf)
	return b
}

// grow moves b to a larger buffer. The list of callbacks goes with the buffer, since their sizes go together.
func (pool *batchPool) grow(b *pendingBatch, size int) {
	spare := pool.get(size)
	b.builder.Move(spare.buf)
	b.buf, spare.buf = spare.buf, b.buf
	b.callbacks, spare.callbacks = append(spare.callbacks, b.callbacks...), b.callbacks
	pool.put(spare)
}

func (pool *batchPool) put(b *pendingBatch) {
	if c := class(len(b.buf)); c <= maxClass && len(b.buf) == 1<<c {
		clear(b.callbacks)
		clear(b.waiters)
		*b = pendingBatch{buf: b.buf, callbacks: b.callbacks[:0], waiters: b.waiters[:0]}
		pool[c].Put(b)
	}
}
