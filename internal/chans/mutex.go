package chans

import (
	"context"
	"sync/atomic"
)

// Mutex is a lock whose wait a context ends. A channel would hand it to a parked goroutine at each
// Unlock, which costs every holder a wake-up for as long as any waits. Any goroutine may unlock it.
type Mutex struct {
	held    atomic.Bool
	waiters atomic.Int32
	// signals is made by the first waiter, before it counts itself. Most locks never have one.
	signals atomic.Pointer[mutexSignals]
}

type mutexSignals struct {
	freed chan struct{}
	// handed passes the lock, still held, to a waiter that keeps finding it taken again.
	handed chan struct{}
}

// mostLosses is how often a waiter wakes in vain before it is handed the lock. Without
// that, a holder that comes straight back would keep it from the others for good.
const mostLosses = 4

// TryLock reports whether it took the lock.
func (m *Mutex) TryLock() bool { return m.held.CompareAndSwap(false, true) }

// Lock fails only if it has to wait, and ctx ends.
func (m *Mutex) Lock(ctx context.Context) error {
	if m.TryLock() {
		return nil
	}
	if m.signals.Load() == nil {
		m.signals.CompareAndSwap(nil, &mutexSignals{freed: make(chan struct{}, 1), handed: make(chan struct{})})
	}
	signals := m.signals.Load()
	m.waiters.Add(1)
	defer m.waiters.Add(-1)
	var handed <-chan struct{}
	for losses := 0; !m.TryLock(); losses++ {
		if losses == mostLosses {
			handed = signals.handed
		}
		select {
		case <-handed:
			return nil
		case <-signals.freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Unlock releases the lock.
func (m *Mutex) Unlock() {
	if m.waiters.Load() > 0 {
		select {
		case m.signals.Load().handed <- struct{}{}:
			return
		default:
		}
	}
	m.held.Store(false)
	if m.waiters.Load() > 0 {
		Nudge(m.signals.Load().freed)
	}
}
