package replica

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

// held is a replica, or the reason why it could not be opened.
type held struct {
	*partition.Replica
	topicID rillog.TopicID
	err     error
}

type heldTopic struct {
	name       string
	partitions map[int32]bool
}

// Partition returns this broker's replica. Without one it fails with ErrNotLeader.
func (m *Manager) Partition(tp rillog.TopicPartition) (*partition.Replica, error) {
	h, ok := m.lookUp(tp)
	switch {
	case m.ctx.Err() != nil:
		return nil, rillog.ErrClosed
	case !ok:
		return nil, fmt.Errorf("%v: %w", tp, rillog.ErrNotLeader)
	}
	return h.Replica, h.err
}

// Handle returns the side of a replica that is for applications. It fails as Partition does.
func (m *Manager) Handle(tp rillog.TopicPartition) (*partition.Partition, error) {
	if _, err := m.Partition(tp); err != nil {
		return nil, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if holder := m.holders[tp]; holder != nil {
		return holder.Partition(), nil
	}
	return nil, fmt.Errorf("%v: %w", tp, rillog.ErrNotLeader) // it is being removed
}

var errRemoved = fmt.Errorf("%w: %w", rillog.ErrNotLeader, partition.ErrRemoved)

// endHandle tells applications that a replica has left for good. It needs mu.
func (m *Manager) endHandle(tp rillog.TopicPartition) {
	if holder := m.holders[tp]; holder != nil {
		holder.End(errRemoved)
		delete(m.holders, tp)
	}
}

// bindHandle points applications at a replica that has just been opened. It needs mu.
func (m *Manager) bindHandle(tp rillog.TopicPartition, h held) {
	if holder := m.holders[tp]; holder != nil && holder.TopicID() != h.topicID {
		m.endHandle(tp)
	}
	switch holder := m.holders[tp]; {
	case h.Replica == nil || m.ctx.Err() != nil:
	case holder != nil:
		holder.Replace(h.Replica)
	default:
		m.holders[tp] = partition.NewHolder(h.Replica)
	}
}

func (m *Manager) lookUp(tp rillog.TopicPartition) (held, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	h, ok := m.replicas[tp]
	return h, ok
}

// TopicName finds a topic that has a replica here.
func (m *Manager) TopicName(id rillog.TopicID) (string, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if t := m.topics[id]; t != nil {
		return t.name, true
	}
	return "", false
}

// Held lists the replicas here, in order.
func (m *Manager) Held() []rillog.TopicPartition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.SortedFunc(maps.Keys(m.replicas), kafka.ComparePartitions)
}

func (m *Manager) hold(tp rillog.TopicPartition, h held) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replicas[tp] = h
	m.bindHandle(tp, h)
	if m.topics[h.topicID] == nil {
		m.topics[h.topicID] = &heldTopic{name: tp.Topic, partitions: map[int32]bool{}}
		m.named[tp.Topic] = append(m.named[tp.Topic], m.topics[h.topicID])
	}
	m.topics[h.topicID].partitions[tp.Partition] = true
}

func (m *Manager) release(tp rillog.TopicPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if h, ok := m.replicas[tp]; ok {
		delete(m.replicas, tp)
		t := m.topics[h.topicID]
		if delete(t.partitions, tp.Partition); len(t.partitions) == 0 {
			delete(m.topics, h.topicID)
			m.named[t.name] = slices.DeleteFunc(m.named[t.name], func(other *heldTopic) bool { return other == t })
			if len(m.named[t.name]) == 0 {
				delete(m.named, t.name)
			}
		}
	}
}

func (m *Manager) partitionsOf(topic string) (found []rillog.TopicPartition) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, t := range m.named[topic] {
		for id := range t.partitions {
			found = append(found, rillog.TopicPartition{Topic: topic, Partition: id})
		}
	}
	return found
}
