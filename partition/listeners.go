package partition

import "slices"

// Listener is a watcher of many replicas, which needs to know which of them changed.
type Listener interface {
	// ReplicaChanged is called with the replica locked, so it must not block or call the replica.
	ReplicaChanged()
}

// Listen tells l of each change that may alter the result of a fetch, until Unlisten.
func (p *Replica) Listen(l Listener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = append(p.listeners, l)
}

// Unlisten undoes one Listen.
func (p *Replica) Unlisten(l Listener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.listeners, l); i >= 0 {
		p.listeners = slices.Delete(p.listeners, i, i+1)
	}
}
