package replica

import (
	"github.com/rillog/rillog/partition"
)

// Leadership reports that this broker began or ceased to lead a partition.
type Leadership struct {
	Partition   int32
	LeaderEpoch int32
	Leading     bool
}

// Observe tells fn, in order, when this broker begins or ceases to lead a
// partition of the topic. Call it before the first Assign. fn must not block.
func (m *Manager) Observe(topic string, fn func(Leadership)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.observers[topic] = fn
}

func (m *Manager) notifyObserver(role partition.Role, leading bool) {
	m.mu.RLock()
	observer := m.observers[role.Topic]
	m.mu.RUnlock()
	if observer != nil {
		observer(Leadership{Partition: role.Partition, LeaderEpoch: role.LeaderEpoch, Leading: leading})
	}
}
