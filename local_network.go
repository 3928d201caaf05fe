package rillog

import (
	"context"
	"sync"
)

// LocalNetwork lets the brokers of one cluster in one process reach each other
// without listeners. The zero value is ready to use. Its methods are wiring, and may change.
type LocalNetwork struct {
	mu      sync.Mutex
	brokers map[int32]LocalBroker
}

// LocalBroker is a broker on a [LocalNetwork]. It is wiring, and may change.
type LocalBroker interface {
	// Accept makes a link to this broker for a caller in the same process.
	// The context caller ends when the calling broker closes.
	Accept(ctx, caller context.Context, clientID string) (Link, error)
	// Done is closed when this broker closes.
	Done() <-chan struct{}
}

// Register makes b reachable until it closes. It reports false if an open broker has the id.
func (n *LocalNetwork) Register(id int32, b LocalBroker) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lookup(id) != nil {
		return false
	}
	if n.brokers == nil {
		n.brokers = map[int32]LocalBroker{}
	}
	n.brokers[id] = b
	return true
}

// Lookup returns the open broker with an id, or nil.
func (n *LocalNetwork) Lookup(id int32) LocalBroker {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.lookup(id)
}

func (n *LocalNetwork) lookup(id int32) LocalBroker {
	if b := n.brokers[id]; b != nil {
		select {
		case <-b.Done():
			delete(n.brokers, id)
		default:
			return b
		}
	}
	return nil
}
