package group

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/internal/kafka"
)

// committed is a stored offset.
type committed struct {
	offset      int64
	leaderEpoch int32
	metadata    string
	// topicID tells the topic from a later one of the same name. Records in
	// Kafka's older formats leave it zero.
	topicID rillog.TopicID
	// at is the time of the commit, and expires is 0 unless the client chose it.
	at, expires int64
	// order is higher for a later commit. It is 0 in the offsets topic alone, whose log gives the order.
	order int64
}

// maxRetentionMs keeps a client's choice from overflowing a timestamp.
const maxRetentionMs = 1 << 62

// commit answers with an error for each offset, or one for all.
func (m *machine) commit(req Commit, reply func([]error, error)) {
	change(m, req.Group, reply, func(g *group) {
		if err := m.checkCommitter(g, req); err != nil {
			fail(reply, err)
			return
		}
		var (
			errs    = make([]error, len(req.Offsets))
			records []statelog.Record
			size    int
		)
		if m.OffsetsInCoordinator {
			m.order++
		}
		for i, o := range req.Offsets {
			c := committed{offset: o.Offset, leaderEpoch: o.LeaderEpoch, metadata: o.Metadata, at: m.timestamp(), order: m.order}
			if req.RetentionMs > 0 && m.OffsetsRetention > 0 {
				c.expires = c.at + min(req.RetentionMs, maxRetentionMs)
			}
			var exists bool
			if c.topicID, exists = m.topicID(o.TopicPartition); !exists {
				errs[i] = rillog.ErrUnknownTopicOrPartition
				continue
			}
			if o.TopicID != c.topicID && o.TopicID != (rillog.TopicID{}) {
				errs[i] = rillog.ErrUnknownTopicID
				continue
			}
			if len(o.Metadata) > m.OffsetMetadataMaxBytes {
				errs[i] = rillog.ErrOffsetMetadataTooLarge
				continue
			}
			r := statelog.Record{Key: offsetKey(req.Group, o.TopicPartition), Value: c.encode(), Within: req.Within}
			if size += len(r.Key) + len(r.Value); size > maxCommitBytes {
				fail(reply, fmt.Errorf("%w: the limit is %d bytes", rillog.ErrInvalidCommitOffsetSize, maxCommitBytes))
				return
			}
			records = append(records, r)
		}
		if len(records) == 0 {
			reply(errs, nil)
			return
		}
		g, err := m.create(req.Group)
		if err != nil {
			fail(reply, err)
			return
		}
		m.write(g, records, func(err error) { reply(failRest(errs, err), nil) })
	})
}

// failRest gives err to the entries that have no error of their own.
func failRest(errs []error, err error) []error {
	for i := range errs {
		if errs[i] == nil {
			errs[i] = err
		}
	}
	return errs
}

// A client that is too old for the first code of these gets the second.
var (
	errStaleEpoch = fmt.Errorf("%w: %w", rillog.ErrStaleMemberEpoch, rillog.ErrRebalanced)
	errGroupGone  = fmt.Errorf("%w: %w", rillog.ErrGroupNotFound, rillog.ErrRebalanced)
)

func (m *machine) checkCommitter(g *group, req Commit) error {
	c, transactional := req.Membership, req.Within != nil
	switch {
	case c.Generation < 0 && (g == nil || g.isEmpty()):
		return nil
	case g == nil:
		return errGroupGone
	case transactional && c.Generation < 0 && c.Identity == Identity{}:
		return nil // an older producer, which cannot say whose offsets these are
	case g.consumers != nil:
		return m.checkConsumerCommit(g.consumers, req)
	}
	mb, err := g.verify(c)
	if err != nil {
		return err
	}
	// The member has this generation's number but not yet its assignment.
	if g.state == CompletingRebalance && !transactional {
		return rillog.ErrRebalanceInProgress
	}
	m.extendSession(mb)
	return nil
}

// fetch answers in the order asked, or with every offset if partitions is nil.
// It waits for earlier commits, so a client that pipelines reads what it wrote.
func (m *machine) fetch(id string, partitions []rillog.TopicPartition, stable bool, reply func([]Offset, error)) {
	change(m, id, reply, func(g *group) {
		if g == nil {
			g = newGroup(id)
		}
		m.afterWrites(g, func() {
			asked := partitions
			if asked == nil {
				asked = g.partitions(func(tp rillog.TopicPartition, c committed) bool { return !m.orphaned(tp, c) })
				if stable {
					asked = slices.AppendSeq(asked, maps.Keys(g.pending))
					slices.SortFunc(asked, kafka.ComparePartitions)
					asked = slices.Compact(asked)
				}
			}
			offsets := make([]Offset, len(asked))
			for i, tp := range asked {
				offsets[i] = Offset{TopicPartition: tp, Offset: -1, LeaderEpoch: -1}
				if stable && len(g.pending[tp]) > 0 {
					offsets[i].Unstable = true
				} else if c, ok := g.offsets[tp]; ok && !m.orphaned(tp, c) {
					offsets[i] = Offset{TopicPartition: tp, Offset: c.offset, LeaderEpoch: c.leaderEpoch, Metadata: c.metadata}
				}
			}
			if partitions == nil && len(g.pending[placeholder]) == 0 {
				if o, ok := m.placeholderOffset(g); ok {
					offsets = append(offsets, o)
				}
			}
			reply(offsets, nil)
		})
	})
}

// orphaned reports whether an offset's topic has been deleted since the commit.
func (m *machine) orphaned(tp rillog.TopicPartition, c committed) bool {
	id, ok := m.topicID(tp)
	if !ok {
		return m.hasMetadata()
	}
	return c.topicID != id && c.topicID != rillog.TopicID{}
}

// hasOffsetsOfUnknownTopics reports whether any offset is for a topic that the broker's image lacks.
func (m *machine) hasOffsetsOfUnknownTopics() bool {
	unknown := func(tp rillog.TopicPartition, c committed) bool {
		_, known := m.topicID(tp)
		return !known || m.orphaned(tp, c)
	}
	for _, g := range m.groups {
		for tp, c := range g.offsets {
			if unknown(tp, c) {
				return true
			}
		}
		for tp, list := range g.pending {
			if slices.ContainsFunc(list, func(p pending) bool { return unknown(tp, p.committed) }) {
				return true
			}
		}
	}
	return false
}

// partitions lists, in order, those whose offsets match.
func (g *group) partitions(match func(rillog.TopicPartition, committed) bool) []rillog.TopicPartition {
	all := slices.DeleteFunc(slices.Collect(maps.Keys(g.offsets)), func(tp rillog.TopicPartition) bool { return !match(tp, g.offsets[tp]) })
	slices.SortFunc(all, kafka.ComparePartitions)
	return all
}
