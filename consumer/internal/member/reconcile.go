package member

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/backoff"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// recheckBackoff spaces out the looks at an assignment that is not complete.
var recheckBackoff = backoff.Exponential{First: 100 * time.Millisecond, Max: 5 * time.Second}

// reconcile is runGeneration for the consumer protocol. It brings what the member reads in line with
// the broker's latest assignment, and returns when that or the topics may have changed.
func (m *Member) reconcile(ctx context.Context) error {
	lost, err := m.prepare(ctx, true)
	if err == nil && lost {
		err = m.joinByHeartbeat(ctx)
	}
	if err != nil {
		return err
	}

	m.mu.Lock()
	assigned := m.consumer.assigned
	m.consumer.held = union(m.consumer.held, assigned)
	m.mu.Unlock()
	view := m.fetcher.View()
	wanted := resolve(view, assigned)
	// A partition of a topic that was made again is another partition.
	kept := slices.DeleteFunc(slices.Clone(wanted), func(key rillog.TopicPartition) bool {
		was := m.reconciledView.Topics[key.Topic]
		return was == nil || was.ID != view.Topics[key.Topic].ID
	})
	if err := m.revoke(ctx, without(m.owned, kept)); err != nil {
		return err
	}
	m.reconciledView = view
	m.mu.Lock()
	m.consumer.held = assigned
	m.mu.Unlock()
	chans.Nudge(m.heartbeatNow)
	if err := m.addPartitions(ctx, without(wanted, m.owned)); err != nil {
		return err
	}
	return m.awaitChange(ctx, view, len(wanted) == len(assigned))
}

// resolve names, in order, the partitions that the view has.
func resolve(view fetch.View, partitions []partitionID) (keys []rillog.TopicPartition) {
	names := make(map[rillog.TopicID]string, len(view.Topics))
	for name, topic := range view.Topics {
		names[topic.ID] = name
	}
	for _, p := range partitions {
		if key := (rillog.TopicPartition{Topic: names[p.topicID], Partition: p.number}); view.Has(key) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, kafka.ComparePartitions)
	return keys
}

// awaitChange returns when there is a reason to reconcile again. Resolved says that the view has all that is assigned.
func (m *Member) awaitChange(ctx context.Context, view fetch.View, resolved bool) error {
	for tries := 0; ; tries++ {
		var recheck <-chan time.Time
		if !resolved {
			if err := m.fetcher.Refresh(ctx); err != nil {
				return err
			}
		}
		if resolved && len(m.wake) == 0 && m.hasTarget(ctx, view) {
			m.fetcher.SetAssignedLayout(view.LayoutVersion)
		} else {
			recheck = time.After(recheckBackoff.Delay(tries))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.client.ConnDone():
			return m.client.Err()
		case <-recheck:
		case <-m.wake:
			return nil
		case <-m.fetcher.LayoutChanged():
			return nil
		}
	}
}

// hasTarget reports whether the broker has planned for every partition in the view, and the member reads
// all that is planned for it. If the broker will not say, a catch-up goes by what the member has.
func (m *Member) hasTarget(ctx context.Context, view fetch.View) bool {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Groups = []string{m.cfg.Group}
	resp, err := client.Do(ctx, m.client, m.coordinator, req, func(resp *kmsg.ConsumerGroupDescribeResponse) error {
		if len(resp.Groups) != 1 {
			return rillog.ErrUnknownServer
		}
		return errcode.Decode(resp.Groups[0].ErrorCode, nil)
	})
	if err != nil {
		return !errcode.Retriable(err) && !errors.Is(err, rillog.ErrGroupNotFound) && ctx.Err() == nil
	}
	group, id := resp.Groups[0], m.state().id
	planned, reconciled := map[rillog.TopicID]int{}, false
	for _, member := range group.Members {
		var target []partitionID
		for _, t := range member.TargetAssignment.TopicPartitions {
			planned[t.TopicID] += len(t.Partitions)
			for _, number := range t.Partitions {
				target = append(target, partitionID{t.TopicID, number})
			}
		}
		if member.MemberID == id {
			reconciled = member.MemberEpoch == group.Epoch && slices.Equal(resolve(view, target), m.owned)
		}
	}
	for _, topic := range view.Topics {
		reconciled = reconciled && planned[topic.ID] >= len(topic.Partitions)
	}
	return reconciled
}
