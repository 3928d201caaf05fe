package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// The settings that make a throttle: two of a broker's, and two of a topic's.
const (
	leaderRate       = "leader.replication.throttled.rate"
	followerRate     = "follower.replication.throttled.rate"
	leaderReplicas   = "leader.replication.throttled.replicas"
	followerReplicas = "follower.replication.throttled.replicas"
)

// Throttle limits what each live broker sends, and what it receives, for the
// moves in plan and those under way. Call it before [Client.Reassign], and again
// to change the rate. A rate below that at which the partitions grow never
// finishes. The throttle stays until [Client.Unthrottle].
func (c *Client) Throttle(ctx context.Context, plan []Assignment, bytesPerSecond int64) error {
	return c.do(ctx, "throttle reassignments", func(ctx context.Context, s *session) error {
		if bytesPerSecond < 1 {
			return fmt.Errorf("%w: the rate is %d but must be 1 or more", rillog.ErrInvalidConfig, bytesPerSecond)
		}
		moves, err := s.movesWith(ctx, plan)
		if err != nil {
			return err
		}
		senders, takers := map[string][]string{}, map[string][]string{}
		for _, tp := range slices.SortedFunc(maps.Keys(moves), kafka.ComparePartitions) {
			for _, id := range moves[tp].from {
				senders[tp.Topic] = append(senders[tp.Topic], fmt.Sprintf("%d:%d", tp.Partition, id))
			}
			for _, id := range without(moves[tp].to, moves[tp].from) {
				takers[tp.Topic] = append(takers[tp.Topic], fmt.Sprintf("%d:%d", tp.Partition, id))
			}
		}
		for _, topic := range slices.Sorted(maps.Keys(takers)) {
			lists := map[string]string{leaderReplicas: strings.Join(senders[topic], ","), followerReplicas: strings.Join(takers[topic], ",")}
			if err := s.reconfigure(ctx, topicResource(topic), lists, nil); err != nil {
				return fmt.Errorf("topic %q: %w", topic, err)
			}
		}
		rate := strconv.FormatInt(bytesPerSecond, 10)
		return s.reconfigureBrokers(ctx, map[string]string{leaderRate: rate, followerRate: rate}, nil)
	})
}

type move struct{ from, to []int32 }

// movesWith lists the moves that there will be once plan has started.
func (s *session) movesWith(ctx context.Context, plan []Assignment) (map[TopicPartition]move, error) {
	if err := checkAssignments(plan); err != nil {
		return nil, err
	}
	running, err := s.reassignments(ctx)
	if err != nil {
		return nil, err
	}
	moves, topics := map[TopicPartition]move{}, map[string][]PartitionInfo{}
	for _, r := range running {
		moves[TopicPartition{Topic: r.Topic, Partition: r.Partition}] = move{r.Origin(), r.Target()}
	}
	for _, a := range plan {
		if topics[a.Topic] == nil {
			info, err := s.describeTopic(ctx, a.Topic)
			if err != nil {
				return nil, fmt.Errorf("topic %q: %w", a.Topic, err)
			}
			topics[a.Topic] = info.Partitions
		}
		if a.Partition < 0 || int(a.Partition) >= len(topics[a.Topic]) {
			return nil, fmt.Errorf("%w: %s", rillog.ErrUnknownTopicOrPartition, a.partition())
		}
		m, moving := moves[a.partition()]
		if !moving {
			m.from = topics[a.Topic][a.Partition].Replicas
		}
		moves[a.partition()] = move{m.from, a.Replicas}
	}
	return moves, nil
}

// Unthrottle removes the rates from all live brokers, which frees every move,
// and the lists of throttled replicas from these topics.
func (c *Client) Unthrottle(ctx context.Context, topics ...string) error {
	return c.do(ctx, "remove the throttle", func(ctx context.Context, s *session) error {
		for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
			err := s.reconfigure(ctx, topicResource(topic), nil, []string{leaderReplicas, followerReplicas})
			if err != nil && !errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
				return fmt.Errorf("topic %q: %w", topic, err)
			}
		}
		return s.reconfigureBrokers(ctx, nil, []string{leaderRate, followerRate})
	})
}

func (s *session) reconfigureBrokers(ctx context.Context, set map[string]string, unset []string) error {
	brokers, err := s.brokers(ctx)
	if err != nil {
		return err
	}
	for _, b := range brokers {
		if err := s.reconfigure(ctx, brokerResource(b.ID), set, unset); err != nil && !errors.Is(err, errNoSuchBroker) {
			return fmt.Errorf("broker %d: %w", b.ID, err)
		}
	}
	return nil
}
