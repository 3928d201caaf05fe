package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/assign"
	"github.com/rillog/rillog/internal/kafka"
)

// awaitingInterval is the heartbeat interval of a member that waits for partitions, which nobody reads once they are free.
const awaitingInterval = 500 * time.Millisecond

// consumerHeartbeat is a ConsumerHeartbeat that has been checked, and put in the machine's terms.
type consumerHeartbeat struct {
	ConsumerHeartbeat
	owned partitionSet
	// matcher is nil unless the request brings a pattern.
	matcher *topicMatcher
}

// prepare does what needs no group, so that it need not hold up a machine.
func (req ConsumerHeartbeat) prepare(image *metadata.Image) (consumerHeartbeat, error) {
	hb := consumerHeartbeat{ConsumerHeartbeat: req}
	err := cmp.Or(image.Level.Require(metadata.Level2, "the consumer group protocol"), req.check())
	if err != nil {
		return hb, err
	}
	if req.Topics != nil {
		hb.Topics = legalTopics(req.Topics)
	}
	if req.Owned != nil {
		hb.owned = partitionSet{}
		for _, t := range req.Owned {
			for _, number := range t.Partitions {
				hb.owned[partitionID{t.TopicID, number}] = partitionInfo{}
			}
		}
	}
	if valueOf(req.Pattern) != "" {
		if hb.matcher, err = newTopicMatcher(*req.Pattern); err == nil {
			hb.matcher.update(image)
		}
	}
	return hb, err
}

// legalTopics sorts a subscription, and leaves out what no topic can be called.
func legalTopics(names []string) []string {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return kafka.CheckTopicName(name) != nil })
	slices.Sort(names)
	return slices.Compact(names)
}

func (req ConsumerHeartbeat) check() error {
	invalid := func(text string) error { return fmt.Errorf("%w: %s", rillog.ErrInvalidRequest, text) }
	for _, name := range []*string{req.InstanceID, req.Rack} {
		if name != nil && (*name == "" || len(*name) > maxName || !utf8.ValidString(*name)) {
			return invalid(fmt.Sprintf("an instance id or rack must be 1 to %d bytes of UTF-8", maxName))
		}
	}
	switch joins := req.Generation == joinEpoch; {
	case req.MemberID == "" && (!joins || !req.MayOmitMemberID), len(req.MemberID) > maxName:
		return invalid(fmt.Sprintf("the member id must be 1 to %d bytes", maxName))
	case req.Generation < staticLeaveEpoch:
		return invalid("the member epoch is below -2")
	case joins && (req.RebalanceTimeout < 0 || req.Topics == nil && req.Pattern == nil):
		return invalid("a member that joins must give its rebalance timeout, and topics or a pattern")
	case joins && (req.Owned == nil || len(req.Owned) > 0):
		return invalid("a member that joins must give an empty list of partitions")
	case req.Assignor != nil && *req.Assignor != assign.Uniform && *req.Assignor != assign.Range:
		return fmt.Errorf("%w: use %s or %s, and not %.100q", rillog.ErrUnsupportedAssignor, assign.Uniform, assign.Range, *req.Assignor)
	}
	return nil
}

// consumerHeartbeat answers once what it changes is stored. One that changes nothing
// does not wait for a frozen group, so a slow disk ends no session.
func (m *machine) consumerHeartbeat(req consumerHeartbeat, reply func(ConsumerAssignment, error)) {
	if req.MemberID == "" {
		req.MemberID = m.unique()
	}
	if g := m.groups[req.Group]; g != nil && g.frozen && g.consumers != nil {
		if next, answer, err := m.decideHeartbeat(g, req); err == nil && next.equal(g.consumers) {
			reply(answer, nil)
			return
		}
	}
	change(m, req.Group, reply, func(g *group) {
		var err error
		if req.Generation == joinEpoch {
			g, err = m.create(req.Group)
		} else if g == nil || g.consumers == nil {
			err = rillog.ErrUnknownMemberID
		}
		if err != nil {
			fail(reply, err)
			return
		}
		next, answer, err := m.decideHeartbeat(g, req)
		if err != nil {
			fail(reply, err)
			return
		}
		m.save(g, next, func(err error) {
			if err != nil {
				fail(reply, err)
				return
			}
			m.extendConsumerSession(g, req.MemberID)
			g.keepMatcher(valueOf(req.Pattern), req.matcher)
			reply(answer, nil)
		})
	})
}

// decideHeartbeat gives the group as a heartbeat leaves it, and the answer for when that is stored.
func (m *machine) decideHeartbeat(g *group, req consumerHeartbeat) (next *consumerGroup, answer ConsumerAssignment, err error) {
	image := m.image()
	if g.consumers != nil {
		g.consumers.assignmentOutdated(image) // so that later clones need not look again
		next = g.consumers.clone()
	} else if next, err = g.upgraded(image); err != nil {
		return nil, answer, err
	}
	current, err := m.sender(next, req)
	if err != nil {
		return nil, answer, err
	}
	m.extendConsumerSession(g, req.MemberID)
	answer = ConsumerAssignment{MemberID: req.MemberID, Epoch: req.Generation}
	if req.Generation < joinEpoch {
		next.leave(current, req.Generation == staticLeaveEpoch)
		return next, answer, nil
	}

	mb, err := m.updated(g, current, req, image)
	if err == nil && mb != current {
		if err = next.checkRoom(current, mb, m.MaxSize); err == nil {
			next.put(current, mb)
		}
	}
	if err != nil {
		return nil, answer, err
	}
	next.assign(image)
	mb = next.reconcile(mb.ID, req.owned)

	answer.Epoch, answer.Interval = mb.Epoch, m.ConsumerHeartbeatInterval
	if mb.Epoch == next.AssignmentEpoch && !next.reconciled(mb) {
		answer.Interval = min(answer.Interval, awaitingInterval)
	}
	// A client that has missed an answer sends every field.
	full := req.RebalanceTimeout >= 0 && (req.Topics != nil || req.Pattern != nil) && req.Owned != nil
	if full || req.Generation != current.Epoch || mb != current && !maps.Equal(mb.Assigned, current.Assigned) {
		answer.Assigned = new(mb.Assigned.byTopic())
	}
	return next, answer, nil
}

// sender finds the member that a heartbeat is from, or that it replaces. It is nil for a new one.
func (m *machine) sender(cg *consumerGroup, req consumerHeartbeat) (*consumer, error) {
	if req.Generation == joinEpoch {
		same, holder := cg.members[req.MemberID], cg.static(req.InstanceID)
		switch {
		case holder == nil || holder == same:
			return same, nil
		case same != nil:
			return nil, rillog.ErrFencedInstanceID
		// A classic member does not say that it leaves.
		case holder.Epoch == staticLeaveEpoch || holder.Classic != nil || m.process.isEarlierRun(holder.ClientHost):
			return holder, nil
		}
		return nil, fmt.Errorf("%w: %q belongs to member %q until that leaves or its session ends", rillog.ErrUnreleasedInstanceID, holder.InstanceID, holder.ID)
	}
	mb, err := cg.identify(req.Identity)
	switch {
	case err != nil:
		return nil, err
	case mb.Classic != nil:
		return nil, rillog.ErrUnknownMemberID
	case req.Generation < joinEpoch || req.Generation == mb.Epoch:
		return mb, nil
	case req.Generation == mb.PreviousEpoch && req.owned != nil: // it has missed an answer
		if _, extra := req.owned.split(mb.Assigned); len(extra) == 0 {
			return mb, nil
		}
	}
	return nil, fmt.Errorf("%w: the member is at %d, and not %d; it must give up its partitions and join again", rillog.ErrFencedMemberEpoch, mb.Epoch, req.Generation)
}

// updated is the member with the request's fields, and with the topics that its pattern now matches.
// It is current itself if that changes nothing.
func (m *machine) updated(g *group, current *consumer, req consumerHeartbeat, image *metadata.Image) (*consumer, error) {
	var mb consumer
	if req.Generation == joinEpoch {
		mb = *current.successor(req.MemberID)
		mb.InstanceID = valueOf(req.InstanceID)
		mb.ClientID, mb.ClientHost = m.client(req.ClientID, req.ClientHost)
	} else {
		mb = *current
	}
	mb.Rack, mb.Pattern, mb.Assignor = *cmp.Or(req.Rack, &mb.Rack), *cmp.Or(req.Pattern, &mb.Pattern), *cmp.Or(req.Assignor, &mb.Assignor)
	if req.RebalanceTimeout >= 0 {
		mb.RebalanceTimeoutMs = req.RebalanceTimeout.Milliseconds()
	}
	if req.Topics != nil {
		mb.Topics = req.Topics
	}
	if mb.Matched, mb.MatcherSize = nil, 0; mb.Pattern != "" {
		matcher, err := g.matcherOf(mb.Pattern, req.matcher)
		if err != nil {
			return nil, err
		}
		mb.Matched, mb.MatcherSize = matcher.visible(image, req.MayDescribe), matcher.size
	}
	if req.Generation != joinEpoch && mb.consumerSettings == current.consumerSettings && slices.Equal(mb.Topics, current.Topics) && slices.Equal(mb.Matched, current.Matched) {
		return current, nil
	}
	return &mb, nil
}

// leave removes a member, unless it is static and means to return within its session.
func (cg *consumerGroup) leave(mb *consumer, returns bool) {
	if !returns || mb.InstanceID == "" {
		cg.remove(mb)
		return
	}
	away := *mb
	away.Epoch, away.PreviousEpoch, away.Revoking = staticLeaveEpoch, staticLeaveEpoch, nil
	cg.members[mb.ID] = &away
}

// checkConsumerCommit takes a commit from an earlier epoch for the partitions that the member has held since then,
// as it learns of a new epoch only after the broker.
func (m *machine) checkConsumerCommit(cg *consumerGroup, req Commit) error {
	mb, err := cg.identify(req.Identity)
	if err != nil {
		return err
	}
	notHeldThen := func(o Offset) bool {
		topicID, exists := m.topicID(o.TopicPartition)
		info, held := mb.Assigned[partitionID{topicID, o.Partition}]
		if !held {
			info, held = mb.Revoking[partitionID{topicID, o.Partition}]
		}
		return exists && (!held || info.since > req.Generation)
	}
	switch stale := req.Generation < 0 || req.Generation > mb.Epoch || req.Generation < mb.Epoch && slices.ContainsFunc(req.Offsets, notHeldThen); {
	case !stale:
		return nil
	case mb.Classic != nil:
		return rillog.ErrRebalanced
	}
	return errStaleEpoch
}

// checkReader refuses a member that asks for offsets with another epoch than its own. A classic group refuses nobody.
func (m *machine) checkReader(c Membership) error {
	g := m.groups[c.Group]
	if g == nil || g.consumers == nil || c.MemberID == "" && c.Generation < 0 {
		return nil
	}
	mb, err := g.consumers.identify(c.Identity)
	if err == nil && mb.Epoch != c.Generation {
		return errStaleEpoch
	}
	return err
}

func (m *machine) describeConsumers(id string) (ConsumerGroupDescription, error) {
	switch g := m.groups[id]; {
	case g == nil:
		return ConsumerGroupDescription{}, fmt.Errorf("%w: %q", rillog.ErrGroupNotFound, id)
	case g.consumers == nil:
		return ConsumerGroupDescription{}, fmt.Errorf("%w: %q is a classic group", rillog.ErrGroupNotFound, id)
	default:
		return g.consumers.describe(id), nil
	}
}
