package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// carryOut runs n orders in turn. One that fails does not stop the others, and none waits on a stalled disk.
func (m *Manager) carryOut(ctx context.Context, n int, order func(ctx context.Context, i int) error) []error {
	var refusal error
	select {
	case m.ordering <- struct{}{}:
		defer func() { <-m.ordering }()
	case <-ctx.Done():
		refusal = context.Cause(ctx)
	case <-m.life.Done():
	}
	if !m.attached.Load() {
		refusal = errNotAttached
	}
	ctx, done := m.watchdog.whileAnswering(ctx)
	defer done()
	errs := make([]error, n)
	for i := range errs {
		if errs[i] = errors.Join(refusal, context.Cause(m.life)); errs[i] == nil {
			errs[i] = order(ctx, i)
		}
	}
	return errs
}

// Assign gives replicas their roles, and opens those that are new. A replica
// that cannot be opened answers every request with the reason.
func (m *Manager) Assign(ctx context.Context, roles []partition.Role) []error {
	return m.carryOut(ctx, len(roles), func(ctx context.Context, i int) error { return m.assign(ctx, roles[i]) })
}

func (m *Manager) assign(ctx context.Context, role partition.Role) error {
	switch last, ok := m.ordered(role.TopicPartition); {
	case !ok:
	case last.TopicID != role.TopicID:
		m.remove(role.TopicPartition)
		delete(m.troubled, role.TopicPartition)
	case role.LeaderEpoch < last.LeaderEpoch:
		return fmt.Errorf("%w: %v is at epoch %d, not %d", rillog.ErrFencedLeaderEpoch, role.TopicPartition, last.LeaderEpoch, role.LeaderEpoch)
	case role.LeaderEpoch == last.LeaderEpoch && role.PartitionEpoch < last.PartitionEpoch:
		return nil
	}
	if len(role.Replicas) > 1 {
		m.watchdog.start.Do(func() {
			m.work.Go(m.watchDisk)
			m.work.Go(m.keepISRs)
			m.work.Go(m.mend)
		})
	}
	t := m.troubleOf(role)
	t.role = role
	return m.reconcile(ctx, t)
}

// ordered returns the last role that a replica was given. It needs ordering.
func (m *Manager) ordered(tp rillog.TopicPartition) (partition.Role, bool) {
	if t := m.troubled[tp]; t != nil {
		return t.role, true
	}
	if h, _ := m.lookUp(tp); h.Replica != nil {
		return h.Role(), true
	}
	return partition.Role{}, false
}

// apply sets a role, and tells those who depend on it.
func (m *Manager) apply(ctx context.Context, p *partition.Replica, role partition.Role) error {
	old := p.Role()
	if err := p.SetRole(ctx, role); err != nil {
		return err
	}
	m.follow(role.TopicPartition, p, old.Leader, role.Leader)
	led, leads := old.Leader == m.broker.ID, role.Leader == m.broker.ID
	if led && leads {
		m.shrinks.Add(missing(old.ISR, role.ISR))
		m.expansions.Add(missing(role.ISR, old.ISR))
	}
	if led != leads || leads && old.LeaderEpoch != role.LeaderEpoch {
		m.announce(role, leads)
	}
	return nil
}

// missing counts the brokers that are not among others.
func missing(brokers, others []int32) (n int64) {
	for _, id := range brokers {
		if !slices.Contains(others, id) {
			n++
		}
	}
	return n
}

// Stop gives replicas up. Data is deleted only if it carries the order's topic id.
func (m *Manager) Stop(ctx context.Context, stops []partition.Stop) []error {
	return m.carryOut(ctx, len(stops), func(ctx context.Context, i int) error { return m.stop(ctx, stops[i]) })
}

// remove is stopServing for a replica that gets no successor. It needs commandLock.
func (m *Manager) remove(tp rillog.TopicPartition) {
	m.mu.Lock()
	m.endHandle(tp) // first, so that the calls which then fail can say why
	m.mu.Unlock()
	m.letGo(tp)
}

// letGo ends a replica's service, and leaves its log to drain. It needs ordering.
func (m *Manager) letGo(tp rillog.TopicPartition) {
	h, _ := m.lookUp(tp)
	if m.release(tp); h.Replica == nil {
		return
	}
	h.Retire(rillog.ErrNotLeader)
	m.leaving[tp] = h.Replica
	role := h.Role()
	m.follow(tp, nil, role.Leader, metadata.NoBroker)
	if role.Leader == m.broker.ID {
		m.announce(role, false)
	}
}

func (m *Manager) stop(ctx context.Context, order partition.Stop) error {
	h, ok := m.lookUp(order.TopicPartition)
	last, ordered := m.ordered(order.TopicPartition)
	switch {
	case ordered && last.TopicID == order.TopicID && last.PartitionEpoch > order.PartitionEpoch:
		return nil // the replica has been given back since
	case !ok || h.topicID == order.TopicID:
		if m.remove(order.TopicPartition); last.TopicID == order.TopicID {
			delete(m.troubled, order.TopicPartition)
		}
	case h.Replica != nil:
		return nil // the order is for an earlier topic of this name, whose data is gone
	}
	if err := m.drain(ctx, order.TopicPartition); err != nil || !order.Delete {
		return err
	}
	if h.Replica == nil {
		// The owner is checked before anything that damage could make fail.
		_, err := m.store.Log(ctx, order.String(), log.Config{Owner: order.TopicID.String()})
		if errors.Is(err, rillog.ErrInconsistentTopicID) {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return m.store.Remove(ctx, order.String())
}

// drain waits until a stopped replica has let go of its log. Its successor would not know of a later append.
func (m *Manager) drain(ctx context.Context, tp rillog.TopicPartition) error {
	if p := m.leaving[tp]; p != nil {
		if err := p.Drain(ctx); err != nil {
			return err
		}
		delete(m.leaving, tp)
	}
	return nil
}

// Configure applies a topic's new settings to its replicas here.
func (m *Manager) Configure(topic string, cfg *topicconfig.Config) {
	errs := m.carryOut(m.life, 1, func(ctx context.Context, _ int) (err error) {
		for _, tp := range m.partitionsOf(topic) {
			if role, ok := m.ordered(tp); ok && *role.Config != *cfg {
				role.Config = cfg
				err = errors.Join(err, m.assign(ctx, role))
			}
		}
		return err
	})
	if errs[0] != nil && m.life.Err() == nil {
		m.cfg.Logger.Error("settings were not applied", "topic", topic, "error", errs[0])
	}
}

// LogEnds says where logs end, for a controller that must choose among replicas
// that may all be incomplete. It does not guess at one that it has not opened.
func (m *Manager) LogEnds(ctx context.Context, replicas []partition.Ref) ([]log.End, error) {
	ends := make([]log.End, len(replicas))
	errs := m.carryOut(ctx, len(replicas), func(_ context.Context, i int) error {
		ends[i] = m.logEnd(replicas[i])
		return nil
	})
	return ends, cmp.Or(errs...)
}

// logEnd needs ordering.
func (m *Manager) logEnd(ref partition.Ref) log.End {
	h, _ := m.lookUp(ref.TopicPartition)
	t := m.troubleOf(partition.Role{TopicPartition: ref.TopicPartition})
	switch {
	case t.unapplied, h.topicID == ref.TopicID && h.Replica == nil && !t.damaged:
		return log.End{LastEpoch: -1, Closed: true}
	case h.topicID != ref.TopicID:
		return log.End{LastEpoch: -1, Closed: slices.Contains(m.store.Names(), ref.String())}
	case h.Replica == nil:
		end := m.store.Reached(ref.String())
		end.Damaged, end.Closed = true, true
		return end
	}
	end := h.LogEnd()
	end.Damaged = end.Damaged || t.damaged
	return end
}
