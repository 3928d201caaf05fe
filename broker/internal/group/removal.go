package group

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/internal/kafka"
)

// deleteGroup removes an empty group with its offsets.
func (m *machine) deleteGroup(id string, reply func(struct{}, error)) {
	change(m, id, reply, func(g *group) {
		switch {
		case g == nil:
			fail(reply, rillog.ErrGroupNotFound)
		case !g.isEmpty():
			fail(reply, rillog.ErrGroupNotEmpty)
		default:
			done := m.freezeToRemove(g, func(err error) { fail(reply, err) })
			// Commits under way bring offsets that must go too.
			m.afterWrites(g, func() {
				if len(g.pending) > 0 {
					done(fmt.Errorf("%w: an open transaction holds offsets for it", rillog.ErrGroupNotEmpty))
					return
				}
				m.erase(g, g.partitions(func(rillog.TopicPartition, committed) bool { return true }), true, done)
			})
		}
	})
}

// freezeToRemove is freeze for a client's removal. A group that is left unused is uncounted
// before the answer, as the client may at once create one on another partition.
func (m *machine) freezeToRemove(g *group, answer func(error)) func(error) {
	return m.freeze(g, func(err error) {
		m.reschedule(g)
		answer(err)
	})
}

// deleteOffsets removes offsets of topics that no member reads.
func (m *machine) deleteOffsets(id string, partitions []rillog.TopicPartition, reply func([]error, error)) {
	change(m, id, reply, func(g *group) {
		if g == nil {
			fail(reply, rillog.ErrGroupNotFound)
			return
		}
		if g.state != Empty && g.protocolType != consumerProtocol {
			fail(reply, rillog.ErrGroupNotEmpty)
			return
		}
		subscribed, known := g.subscriptions()
		errs, toDelete := make([]error, len(partitions)), map[rillog.TopicPartition]bool{}
		for i, tp := range partitions {
			if _, exists := m.topicID(tp); !exists {
				errs[i] = rillog.ErrUnknownTopicOrPartition
			} else if !known || subscribed[tp.Topic] {
				errs[i] = rillog.ErrGroupSubscribedToTopic
			} else {
				toDelete[tp] = true
			}
		}
		done := m.freezeToRemove(g, func(err error) { reply(errs, err) })
		m.afterWrites(g, func() {
			for i, tp := range partitions {
				if toDelete[tp] && len(g.pending[tp]) > 0 {
					errs[i] = fmt.Errorf("%w: an open transaction holds an offset for it", rillog.ErrGroupSubscribedToTopic)
				}
			}
			m.addOrphanedOrigins(g, toDelete)
			m.erase(g, g.partitions(func(tp rillog.TopicPartition, _ committed) bool { return toDelete[tp] && len(g.pending[tp]) == 0 }), false, done)
		})
	})
}

// erase removes offsets of a frozen group, a batch at a time, and then perhaps
// the group. It stops at the first failure.
func (m *machine) erase(g *group, partitions []rillog.TopicPartition, wholeGroup bool, done func(error)) {
	var records []statelog.Record
	n := min(len(partitions), tombstonesPerWrite)
	for _, tp := range partitions[:n] {
		records = append(records, statelog.Record{Key: offsetKey(g.id, tp)})
	}
	// The group's record goes in a write of its own, as offsets may be kept elsewhere.
	if n == 0 && wholeGroup && g.stored != nil {
		records = append(records, statelog.Record{Key: groupKey(g.id)})
	}
	if n == 0 && wholeGroup {
		records = append(records, g.consumerRecords(nil)...)
	}
	if len(records) == 0 {
		if wholeGroup {
			clear(g.pendingMembers)
		}
		done(nil)
		return
	}
	m.write(g, records, func(err error) {
		if err != nil {
			done(err)
			return
		}
		m.erase(g, partitions[n:], wholeGroup, done)
	})
}

// sweep removes the offsets that have expired or lost their topic, and the empty
// groups that have none left.
func (m *machine) sweep() {
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[id]
		// A tombstone behind a commit that is under way would remove the new offset.
		if g.writes > 0 || len(g.pending) > 0 {
			continue
		}
		expired := m.expiry(g)
		toDelete := g.partitions(func(tp rillog.TopicPartition, c committed) bool { return m.deleted(tp, c) || expired(tp, c) })
		wholeGroup := g.isEmpty() && len(g.pendingMembers) == 0 && len(toDelete) == len(g.offsets)
		if holder, ok := m.originHolder(g); ok && !expired(holder, g.offsets[holder]) {
			toDelete, wholeGroup = slices.DeleteFunc(toDelete, func(tp rillog.TopicPartition) bool { return tp == holder }), false
		}
		if len(toDelete) > 0 || wholeGroup {
			// After a failure, the next sweep tries again.
			m.erase(g, toDelete, wholeGroup, m.freeze(g, func(err error) {
				if err == nil && len(toDelete) > 0 {
					m.logger.Info("removed offsets that had expired or lost their topic", "group", id, "offsets", len(toDelete), "whole_group", wholeGroup)
				}
			}))
		}
	}
}

// deleted is a stricter orphaned, for removals, which cannot be undone. Deleting a topic removes its
// logs, so one that is still here may mean that the metadata is an older copy.
func (m *machine) deleted(tp rillog.TopicPartition, c committed) bool {
	return m.orphaned(tp, c) && (m.hasLog == nil || !m.hasLog(tp, c.topicID))
}

// dropAbandoned removes, at a load, the groups that have had neither members nor offsets for
// a check interval. They would pile up on a broker that never runs for as long as that.
func (m *machine) dropAbandoned() {
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[id]
		emptied, ok := g.emptied()
		if ok && len(g.offsets)+len(g.pending)+g.writes == 0 && m.now.Wall-emptied >= m.OffsetsRetentionCheckInterval.Milliseconds() {
			m.erase(g, nil, true, m.freeze(g, func(error) {})) // after a failure, the sweep tries again
		}
	}
}

// expiry returns the test for a group's offsets. Those of a topic that a member
// may be reading never expire. Without a retention none does, whatever its client asked for.
func (m *machine) expiry(g *group) func(rillog.TopicPartition, committed) bool {
	if m.OffsetsRetention == 0 {
		return func(rillog.TopicPartition, committed) bool { return false }
	}
	subscribed, known := g.subscriptions()
	settled := g.currentState() == Stable || g.isEmpty() && g.retryAt.IsZero() && len(g.pendingMembers) == 0
	emptied, _ := g.emptied()
	now := min(m.now.Wall, m.now.Steady(m.started))
	return func(tp rillog.TopicPartition, c committed) bool {
		switch {
		case !settled || !known || subscribed[tp.Topic]:
			return false
		case kafka.IsQueueLog(tp.Topic): // it says which follow-ups were forwarded
			return false
		case c.expires > 0:
			return now >= c.expires
		default:
			return now-max(c.at, emptied) >= m.OffsetsRetention.Milliseconds()
		}
	}
}

func (m *machine) timestamp() int64 { return max(m.now.Wall, m.now.Steady(m.started)) }
