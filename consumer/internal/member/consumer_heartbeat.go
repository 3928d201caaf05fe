package member

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// The epochs by which a member on the consumer protocol says what it wants.
const (
	joinEpoch        = 0
	leaveEpoch       = -1
	staticLeaveEpoch = -2
)

// partitionID is a partition as the consumer protocol names it.
type partitionID struct {
	topicID rillog.TopicID
	number  int32
}

func comparePartitionIDs(a, b partitionID) int {
	return cmp.Or(bytes.Compare(a.topicID[:], b.topicID[:]), cmp.Compare(a.number, b.number))
}

func union(a, b []partitionID) []partitionID {
	all := slices.Concat(a, b)
	slices.SortFunc(all, comparePartitionIDs)
	return slices.Compact(all)
}

// report is what a heartbeat says of the member. Both lists are sorted.
type report struct {
	topics []string
	owned  []partitionID
}

// consumerState is what the consumer protocol adds to a membership, whose generation is then the member epoch.
type consumerState struct {
	// assigned is the broker's latest assignment, and held what Run reads or is about to. The member
	// reports both as owned, so the broker hands on a partition only when neither has it.
	assigned, held []partitionID
	// reported is what the broker is known to have been told, or nil.
	reported *report
}

// joinByHeartbeat makes the member part of the group, with no partitions.
func (m *Member) joinByHeartbeat(ctx context.Context) error {
	if err := m.fetcher.Refresh(ctx); err != nil {
		return err
	}
	m.mu.Lock()
	m.fetcher.SetFenced(false) // whatever was lost has been given up
	// Under an id that it still has, the member takes its own place at once.
	m.id, m.leftUntilRead, m.consumer = cmp.Or(m.id, rand.Text()), false, consumerState{}
	m.incarnation++
	s := m.membership
	m.mu.Unlock()

	sent := time.Now()
	_, err := m.exchange(ctx, s, joinEpoch)
	if !errors.Is(err, rillog.ErrUnreleasedInstanceID) {
		m.unreleasedSince = time.Time{}
	} else if m.unreleasedSince.IsZero() {
		m.unreleasedSince = sent
		m.cfg.Logger.Warn("consumer waits for the last member with its instance id to time out", "group", m.cfg.Group, "instance", m.cfg.InstanceID)
	}
	switch {
	case err == nil:
		m.mu.Lock()
		defer m.mu.Unlock()
		m.recordResponse(sent)
		return nil
	case errors.Is(err, rillog.ErrUnsupportedVersion):
		return fmt.Errorf("join by the consumer protocol, which needs Rillog at feature level 2 or Kafka 4: %w", err)
	case errors.Is(err, rillog.ErrGroupNotFound): // which Run would take to mean that the group has moved on
		return fmt.Errorf("join: %w: %s", rillog.ErrInconsistentGroupProtocol, err.Error())
	// A change of coordinator starts the other's session afresh.
	case !m.unreleasedSince.IsZero() && time.Since(m.unreleasedSince) < 2*m.cfg.SessionTimeout:
		return fmt.Errorf("%w: %w", errInterrupted, err)
	}
	return fmt.Errorf("join: %w", err)
}

// sendConsumerHeartbeat returns the time until the next.
func (m *Member) sendConsumerHeartbeat(ctx context.Context, s membership) time.Duration {
	interval := m.cfg.HeartbeatInterval
	m.withinSession(ctx, func(ctx context.Context) (answered bool, err error) {
		resp, err := m.exchange(ctx, s, s.generation)
		switch {
		case err == nil && resp.HeartbeatIntervalMillis > 0:
			interval = min(interval, time.Duration(resp.HeartbeatIntervalMillis)*time.Millisecond)
		case err != nil && resp != nil && !errcode.Retriable(err):
			// If the refusal lasts, the next join meets it too, and reports it.
			m.mu.Lock()
			defer m.mu.Unlock()
			if m.continues(s) {
				m.loseMembership(err)
			}
		}
		return resp != nil, err
	})
	return interval
}

// continues reports whether the member has neither lost its place nor left since s. It needs mu.
func (m *Member) continues(s membership) bool {
	return m.incarnation == s.incarnation && m.generation != noGeneration
}

// exchange sends one heartbeat, and takes in its answer. It leaves out the report if the broker has it.
func (m *Member) exchange(ctx context.Context, s membership, epoch int32) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	now := report{topics: m.subscription(m.fetcher.View())}
	m.mu.Lock()
	now.owned = union(m.consumer.assigned, m.consumer.held)
	last := m.consumer.reported
	m.consumer.reported = nil
	m.mu.Unlock()

	req := m.heartbeatRequest(s.id, epoch)
	if last == nil || !slices.Equal(now.topics, last.topics) || !slices.Equal(now.owned, last.owned) {
		m.addReport(req, now)
	}
	resp, err := m.send(ctx, req)
	if err != nil {
		return resp, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if epoch != joinEpoch && !m.continues(s) {
		return resp, nil
	}
	assigned := m.consumer.assigned
	if resp.Assignment != nil {
		assigned = nil
		for _, t := range resp.Assignment.Topics {
			for _, number := range t.Partitions {
				assigned = append(assigned, partitionID{t.TopicID, number})
			}
		}
		assigned = union(assigned, nil)
	}
	if resp.MemberEpoch != m.generation || !slices.Equal(assigned, m.consumer.assigned) {
		chans.Nudge(m.wake)
	}
	if resp.MemberID != nil && *resp.MemberID != "" {
		m.id = *resp.MemberID
	}
	m.generation, m.consumer.assigned, m.consumer.reported = resp.MemberEpoch, assigned, &now
	return resp, nil
}

func (m *Member) heartbeatRequest(id string, epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, req.MemberID, req.MemberEpoch, req.InstanceID = m.cfg.Group, id, epoch, m.instanceID
	return req
}

// addReport sets every field, which also asks for the whole assignment.
func (m *Member) addReport(req *kmsg.ConsumerGroupHeartbeatRequest, r report) {
	req.RebalanceTimeoutMillis = int32(m.cfg.MaxPollInterval.Milliseconds())
	if len(m.cfg.Strategies) > 0 {
		req.ServerAssignor = new(m.cfg.Strategies[0])
	}
	// Null would mean that a list has not changed.
	req.SubscribedTopicNames, req.Topics = append([]string{}, r.topics...), []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for i, p := range r.owned {
		if i == 0 || p.topicID != r.owned[i-1].topicID {
			req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: p.topicID})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, p.number)
	}
}

// send uses one link for joins, heartbeats and leaves, so that they arrive in order.
func (m *Member) send(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	return client.Do(ctx, m.heartbeatClient, m.coordinator, req, func(resp *kmsg.ConsumerGroupHeartbeatResponse) error {
		return errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
	})
}

// leaveByHeartbeat keeps a static member's partitions for the next one with its instance id.
func (m *Member) leaveByHeartbeat(ctx context.Context, id string) error {
	epoch := int32(leaveEpoch)
	if m.instanceID != nil {
		epoch = staticLeaveEpoch
	}
	_, err := m.send(ctx, m.heartbeatRequest(id, epoch))
	if outdated(err) || errors.Is(err, rillog.ErrFencedInstanceID) { // it is out already
		return nil
	}
	return err
}

// epochAdvanced follows a refused commit. The broker moves a member to a new epoch in a heartbeat,
// so this waits for one, and reports whether the member has a newer epoch than before.
func (m *Member) epochAdvanced(ctx context.Context, before membership) bool {
	m.mu.Lock()
	next := m.heartbeatDone
	unchanged := m.continues(before) && m.generation == before.generation
	m.mu.Unlock()
	if unchanged {
		chans.Nudge(m.heartbeatNow)
		if chans.Await(ctx, next) != nil {
			return false
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.continues(before) && m.generation != before.generation
}
