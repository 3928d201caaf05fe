package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// GroupSummary is a group as [Client.ListGroups] shows it.
type GroupSummary struct {
	Name string
	// State is Kafka's name for it: Empty, Stable, or during a rebalance PreparingRebalance and
	// CompletingRebalance in a classic group, and Assigning and Reconciling in a consumer group.
	State string
	// Type is the protocol that the group runs on: classic or consumer.
	Type string
}

// GroupInfo describes a consumer group.
type GroupInfo struct {
	Name string
	// State and Type are as in [GroupSummary].
	State, Type string
	// Assignor is the strategy that the members agreed on or that the broker runs, such as range.
	Assignor    string
	Coordinator Broker
	// Members are sorted by ID.
	Members []Member
	// Partitions has each partition that is assigned or has a committed offset,
	// sorted by topic and partition.
	Partitions []GroupPartition
}

// Member is one consumer in a group.
type Member struct {
	ID string
	// InstanceID is empty unless the member is static.
	InstanceID string
	ClientID   string
	Host       string
	// Type is the protocol that it speaks: classic or consumer. It is empty if the broker does not say.
	Type string
}

// GroupPartition is how far a group has come in a partition.
type GroupPartition struct {
	Topic     string
	Partition int32
	// Committed is the next offset that the group will read, or -1 if it has committed none.
	Committed int64
	// End is the partition's end offset, or -1 if it has no leader or was deleted.
	End int64
	// Lag is how far Committed is behind End, or -1 if either is unknown.
	Lag int64
	// Member is the ID of the member that it is assigned to, if any.
	Member string
}

// ListGroups lists the groups of all coordinators, sorted by name.
func (c *Client) ListGroups(ctx context.Context) ([]GroupSummary, error) {
	return get(ctx, c, "list groups", func(ctx context.Context, s *session) ([]GroupSummary, error) {
		answers, err := askAll(ctx, s, kmsg.NewPtrListGroupsRequest(), func(resp *kmsg.ListGroupsResponse) int16 { return resp.ErrorCode })
		byName := map[string]GroupSummary{}
		for _, a := range answers {
			for _, g := range a.resp.Groups {
				byName[g.Group] = GroupSummary{g.Group, g.GroupState, cmp.Or(strings.ToLower(g.GroupType), kafka.ClassicGroup)}
			}
		}
		var groups []GroupSummary
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			groups = append(groups, byName[name])
		}
		return groups, err
	})
}

// DescribeGroup returns a group's members, offsets and lag. It fails with
// [rillog.ErrGroupNotFound] if the group has neither members nor offsets.
func (c *Client) DescribeGroup(ctx context.Context, group string) (GroupInfo, error) {
	return get(ctx, c, fmt.Sprintf("describe group %q", group), func(ctx context.Context, s *session) (GroupInfo, error) {
		if s.topicAbsent(ctx, kafka.OffsetsTopic) {
			return GroupInfo{}, rillog.ErrGroupNotFound
		}
		info, owners, err := s.describeGroup(ctx, group)
		if err != nil {
			return GroupInfo{}, err
		}
		coordinator, err := s.Resolve(ctx, client.Group(group))
		if err != nil {
			return GroupInfo{}, err
		}
		committed, err := s.committed(ctx, group)
		if err != nil {
			return GroupInfo{}, err
		}
		info.Coordinator = Broker{ID: coordinator.ID, Addr: coordinator.Addr}
		slices.SortFunc(info.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
		info.Partitions = groupPartitions(committed, owners)
		return info, s.addLag(ctx, info.Partitions)
	})
}

// ClassicMembers lists the members of a group on the classic protocol. Unlike DescribeGroup,
// it asks only the group's coordinator. It is wiring, and may change.
func (c *Client) ClassicMembers(ctx context.Context, group string) ([]Member, error) {
	return get(ctx, c, fmt.Sprintf("list the members of group %q", group), func(ctx context.Context, s *session) ([]Member, error) {
		if s.topicAbsent(ctx, kafka.OffsetsTopic) {
			return nil, rillog.ErrGroupNotFound
		}
		info, _, err := s.describeClassicGroup(ctx, group)
		return info.Members, err
	})
}

// topicAbsent reports that an internal topic is known not to exist. A read must not
// then look for a coordinator, which would create it.
func (s *session) topicAbsent(ctx context.Context, topic string) bool {
	m, err := s.Refresh(ctx, []string{topic}, false)
	return err == nil && errors.Is(m.Topics[topic].Err, rillog.ErrUnknownTopicOrPartition)
}

func groupPartitions(committed map[rillog.TopicPartition]int64, owned map[rillog.TopicPartition]string) []GroupPartition {
	var partitions []GroupPartition
	add := func(tp rillog.TopicPartition, offset int64) {
		partitions = append(partitions, GroupPartition{tp.Topic, tp.Partition, offset, -1, -1, owned[tp]})
	}
	for tp, offset := range committed {
		add(tp, offset)
	}
	for tp := range owned {
		if _, ok := committed[tp]; !ok {
			add(tp, -1)
		}
	}
	slices.SortFunc(partitions, func(a, b GroupPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return partitions
}

// addLag fills in End and Lag, for partitions that are sorted by topic.
func (s *session) addLag(ctx context.Context, partitions []GroupPartition) error {
	var ends map[int32]int64
	for i := range partitions {
		p := &partitions[i]
		if i == 0 || p.Topic != partitions[i-1].Topic {
			var err error
			if ends, err = s.knownEnds(ctx, p.Topic); err != nil {
				return fmt.Errorf("topic %q: %w", p.Topic, err)
			}
		}
		if end, ok := ends[p.Partition]; ok {
			p.End = end
			if p.Committed >= 0 {
				p.Lag = max(end-p.Committed, 0)
			}
		}
	}
	return nil
}

// knownEnds leaves out what is offline or deleted, which is when a group most needs describing.
func (s *session) knownEnds(ctx context.Context, topic string) (map[int32]int64, error) {
	ends := map[int32]int64{}
	err := s.withLeaders(ctx, topic, func(partitions []PartitionInfo) error {
		led := slices.DeleteFunc(partitions, func(p PartitionInfo) bool { return p.Leader < 0 })
		offsets, err := s.askOffsets(ctx, topic, led, atEnd)
		for _, o := range offsets {
			ends[o.Partition] = o.Offset
		}
		return err
	})
	if errors.Is(err, rillog.ErrUnknownTopicOrPartition) || errors.Is(err, rillog.ErrInvalidTopic) {
		err = nil
	}
	return ends, err
}

// DeleteGroup deletes a group and its offsets. It fails with
// [rillog.ErrGroupNotEmpty] while the group has members.
func (c *Client) DeleteGroup(ctx context.Context, group string) error {
	return c.do(ctx, fmt.Sprintf("delete group %q", group), func(ctx context.Context, s *session) error {
		req := kmsg.NewPtrDeleteGroupsRequest()
		req.Groups = []string{group}
		return change(ctx, s, client.Group(group), req, func(resp *kmsg.DeleteGroupsResponse) error {
			return only(resp.Groups, func(g kmsg.DeleteGroupsResponseGroup) error { return errcode.Decode(g.ErrorCode, g.ErrorMessage) })
		})
	})
}
