// Package replica holds the replicas on one broker: it applies the controller's
// orders to them, copies them from and to other brokers, parks fetches until
// they have data, and runs their retention and compaction. It is wiring for
// package broker, and has nothing for applications.
package replica

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

// Manager is safe for concurrent use.
type Manager struct {
	host  Config
	store *log.Store
	coder *batch.Coder
	wall  clock.Wall

	life    context.Context // ends at Close
	end     context.CancelCauseFunc
	work    sync.WaitGroup
	stopped chan struct{} // closed once the background work has ended

	supervisor                       *supervisor
	watchdog                         watchdog
	leaderThrottle, followerThrottle throttle
	lastSession                      atomic.Int64
	shrinks, expansions              atomic.Int64

	// ordering is held while an order is carried out, so that observers hear of changes in order.
	ordering chan struct{}
	// It guards these three. leaving has the stopped replicas that may still be appending.
	leaving  map[rillog.TopicPartition]*partition.Replica
	troubled map[rillog.TopicPartition]*trouble
	fetchers map[int32]*fetcher // by leader

	mu        sync.RWMutex
	replicas  map[rillog.TopicPartition]held
	topics    map[rillog.TopicID]*heldTopic
	named     map[string][]*heldTopic // several while a deleted topic's replicas remain
	observers map[string]func(Leadership)
	sessions  map[int32]*session // by follower
}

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

// New starts a manager without replicas. The store stays the caller's to close.
func New(ctx context.Context, host Config, store *log.Store) *Manager {
	host.Logger = cmp.Or(host.Logger, slog.New(slog.DiscardHandler))
	host.View = cmp.Or(host.View, metadata.NewView())
	host.MaxLag = cmp.Or(host.MaxLag, DefaultMaxLag)
	host.FetchWait = cmp.Or(host.FetchWait, DefaultFetchWait)
	host.DiskTimeout = cmp.Or(host.DiskTimeout, DefaultDiskTimeout)
	m := &Manager{
		supervisor: newSupervisor(), troubled: map[rillog.TopicPartition]*trouble{}, fetchers: map[int32]*fetcher{}, sessions: map[int32]*session{},
		leaderThrottle:   throttle{setting: "leader.replication.throttled.rate", broker: host.BrokerID},
		followerThrottle: throttle{setting: "follower.replication.throttled.rate", broker: host.BrokerID},
		host:             host, store: store, coder: batch.NewBoundedCoder(runtime.GOMAXPROCS(0)), wall: clock.Of(store.Clock()),
		stopped: make(chan struct{}), ordering: make(chan struct{}, 1),
		replicas: map[rillog.TopicPartition]held{}, topics: map[rillog.TopicID]*heldTopic{}, named: map[string][]*heldTopic{},
		observers: map[string]func(Leadership){}, leaving: map[rillog.TopicPartition]*partition.Replica{},
	}
	m.life, m.end = context.WithCancelCause(context.WithoutCancel(ctx))
	m.watchdog.set(false, false)
	m.startUpkeep()
	go func() {
		<-m.life.Done()
		// No order starts any work once this has had its turn.
		m.ordering <- struct{}{}
		<-m.ordering
		m.work.Wait()
		close(m.stopped)
	}()
	return m
}

func (m *Manager) self() partition.BrokerSession {
	return partition.BrokerSession{ID: m.host.BrokerID, Epoch: m.host.View.BrokerEpoch()}
}

// Stats takes time in proportion to the replicas held.
func (m *Manager) Stats() Stats {
	stats := Stats{Shrinks: m.shrinks.Load(), Expansions: m.expansions.Load(), Impaired: m.watchdog.impaired.Load()}
	m.mu.RLock()
	all := slices.Collect(maps.Values(m.replicas))
	m.mu.RUnlock()
	stats.Replicas = len(all)
	for _, h := range all {
		if h.Replica == nil {
			stats.Offline++
		} else if role := h.Role(); role.Leader == m.host.BrokerID {
			stats.Leaders++
			if len(role.ISR) < len(role.Replicas)-len(role.Adding) {
				stats.UnderReplicated++
			}
			if len(role.ISR) < int(role.MinISR) {
				stats.UnderMinISR++
			}
		}
	}
	return stats
}

// Host describes the broker.
func (m *Manager) Host() Config { return m.host }

// Observe tells fn, in order, when this broker begins or ceases to lead a
// partition of the topic. Call it before the first Assign. fn must not block.
func (m *Manager) Observe(topic string, fn func(Leadership)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.observers[topic] = fn
}

// Partition returns this broker's replica. Without one it fails with ErrNotLeader.
func (m *Manager) Partition(tp rillog.TopicPartition) (*partition.Replica, error) {
	h, ok := m.lookUp(tp)
	switch {
	case m.life.Err() != nil:
		return nil, rillog.ErrClosed
	case !ok:
		return nil, fmt.Errorf("%v: %w", tp, rillog.ErrNotLeader)
	}
	return h.Replica, h.err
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

// StartSync begins one commit for all that was appended, to any partition, and sends it to the followers meanwhile.
func (m *Manager) StartSync() {
	m.mu.RLock()
	for _, s := range m.sessions {
		s.queue.Flush()
	}
	m.mu.RUnlock()
	m.store.StartSync() // last, or the followers' replies would queue behind a thread that is syncing
}

// Close releases everyone who waits on a replica, and ends the background work.
func (m *Manager) Close(ctx context.Context) error {
	m.end(rillog.ErrClosed)
	m.mu.RLock()
	for _, h := range m.replicas {
		if h.Replica != nil {
			h.Retire(partition.Retirement{Reason: errClosing})
		}
	}
	m.mu.RUnlock()
	select {
	case <-m.stopped:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// errClosing tells a remote client to look for the leader again.
var errClosing = fmt.Errorf("%w: %w", rillog.ErrClosed, rillog.ErrNotLeader)

// Stats counts the replicas on one broker.
type Stats struct {
	// Replicas are held here, Leaders of them lead, and Offline could not be opened.
	Replicas, Leaders, Offline int
	// UnderReplicated and UnderMinISR count partitions that are led here.
	UnderReplicated, UnderMinISR int
	// Shrinks and Expansions count, since the broker opened, the replicas that left and joined ISRs led here.
	Shrinks, Expansions int64
	// Impaired says that the disk has failed or is stalled.
	Impaired bool
}

// Leadership reports that this broker began or ceased to lead a partition.
type Leadership struct {
	Partition   int32
	LeaderEpoch int32
	Leading     bool
}
