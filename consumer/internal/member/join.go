package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/assign"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/origin"
)

// joinInfo is the strategy and the topics with which the current generation was assigned.
type joinInfo struct {
	strategy string
	topics   []string
	// counts has the partitions of every member's topics. Only the leader has it.
	counts map[string]int
	// brokerAssigns says that no member leads, as the group is on the consumer protocol.
	brokerAssigns bool
}

// join returns the member's assignment in the next generation.
func (m *Member) join(ctx context.Context) ([]rillog.TopicPartition, error) {
	if err := m.fetcher.Refresh(ctx); err != nil {
		return nil, err
	}
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	m.mu.Lock()
	if m.generation == noGeneration && len(m.owned) > 0 {
		m.mu.Unlock()
		return nil, errInterrupted
	}
	if m.generation == noGeneration {
		m.synced = noGeneration
	}
	m.fetcher.SetFenced(false) // whatever was lost has been given up
	m.joining, m.abandonJoin, m.rebalancing, m.leftUntilRead = make(chan struct{}), cancel, false, false
	m.mu.Unlock()

	m.joinInfo = joinInfo{topics: m.subscription(m.fetcher.View())}
	assignment, err := m.joinAndSync(attempt)

	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.joining)
	m.joining, m.abandonJoin = nil, nil
	switch {
	case attempt.Err() != nil:
		return nil, errInterrupted
	case errors.Is(err, rillog.ErrFencedInstanceID):
		m.loseMembership(err)
		return nil, errInterrupted
	case errors.Is(err, rillog.ErrUnknownMemberID), errors.Is(err, rillog.ErrRebalanced):
		m.loseMembership(err)
	case err == nil:
		m.synced = m.generation
		m.recordResponse(time.Now())
	}
	return assignment, err
}

func (m *Member) joinAndSync(ctx context.Context) ([]rillog.TopicPartition, error) {
	joined, err := m.sendJoin(ctx)
	if errors.Is(err, rillog.ErrMemberIDRequired) {
		joined, err = m.sendJoin(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("join: %w", err)
	}
	if joined.Protocol == nil || !slices.Contains(m.cfg.Strategies, *joined.Protocol) {
		return nil, fmt.Errorf("%w: the coordinator chose an assignor that was not offered", rillog.ErrInconsistentGroupProtocol)
	}
	m.joinInfo.strategy, m.joinInfo.brokerAssigns = *joined.Protocol, joined.LeaderID == ""

	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.Generation, req.MemberID, req.InstanceID = m.cfg.Group, joined.Generation, joined.MemberID, m.instanceID
	req.ProtocolType, req.Protocol = new(assign.ProtocolType), joined.Protocol
	if joined.LeaderID == joined.MemberID {
		if req.GroupAssignment, err = m.assignAsLeader(ctx, joined); err != nil {
			return nil, fmt.Errorf("assign partitions: %w", err)
		}
	}
	synced, err := sendAndWait(ctx, m, req, func(resp *kmsg.SyncGroupResponse) error {
		return errcode.Decode(resp.ErrorCode, nil)
	})
	if err != nil {
		return nil, fmt.Errorf("sync: %w", err)
	}
	assignment, userData, err := assign.DecodeAssignment(synced.MemberAssignment)
	if m.cfg.Latest {
		m.offsetMetadata.mergeOrigin(origin.Decode(userData).Origin)
	}
	// A static member that restarts with other topics is first given its old assignment.
	return slices.DeleteFunc(assignment, func(key rillog.TopicPartition) bool { return !slices.Contains(m.joinInfo.topics, key.Topic) }), err
}

func (m *Member) sendJoin(ctx context.Context) (*kmsg.JoinGroupResponse, error) {
	s := m.state()
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.InstanceID, req.ProtocolType = m.cfg.Group, s.id, m.instanceID, assign.ProtocolType
	req.SessionTimeoutMillis = int32(m.cfg.SessionTimeout.Milliseconds())
	req.RebalanceTimeoutMillis = int32(m.cfg.MaxPollInterval.Milliseconds())
	self := assign.Member{Topics: m.joinInfo.topics, Owned: m.owned, Generation: s.generation}
	for _, strategy := range m.cfg.Strategies {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: strategy, Metadata: self.Subscription(strategy)})
	}
	resp, err := sendAndWait(ctx, m, req, func(resp *kmsg.JoinGroupResponse) error {
		return errcode.Decode(resp.ErrorCode, nil)
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil || errors.Is(err, rillog.ErrMemberIDRequired) {
		m.id = resp.MemberID
	}
	// The group keeps a static member that misses a generation, in which others may have had its partitions.
	// A group without a leader skips generations, and hands on nothing that the member has not given up.
	if err == nil && m.instanceID != nil && resp.LeaderID != "" && len(m.owned) > 0 && resp.Generation > s.generation+1 {
		m.loseMembership(fmt.Errorf("%w: it went from %d to %d", rillog.ErrRebalanced, s.generation, resp.Generation))
	}
	if err == nil && ctx.Err() == nil { // an abandoned join must not undo the loss that ended it
		m.generation = resp.Generation
		m.recordResponse(time.Now())
	}
	return resp, err
}

// minJoinWait keeps a short session from making a slow rebalance busy.
const minJoinWait = 10 * time.Second

// sendAndWait sends a join or a sync, and gives up after a session so that it is sent
// again. A coordinator that lost power and came back will never answer it, yet
// would hold up the whole group for a member whose heartbeats it receives.
func sendAndWait[R kmsg.Response](ctx context.Context, m *Member, req kmsg.Request, check func(R) error) (R, error) {
	limited, cancel := context.WithTimeout(ctx, max(m.cfg.SessionTimeout, minJoinWait))
	defer cancel()
	resp, err := client.Do(limited, m.joinClient, m.coordinator, req, check)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = rillog.ErrTimeout
	}
	return resp, err
}

// assignAsLeader assigns the partitions of every member's topics.
func (m *Member) assignAsLeader(ctx context.Context, joined *kmsg.JoinGroupResponse) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	members := make([]assign.Member, len(joined.Members))
	var topics []string
	for i, raw := range joined.Members {
		var err error
		if members[i], err = assign.ReadMember(raw); err != nil {
			m.cfg.Logger.Warn("a member of the group gets no partitions", "group", m.cfg.Group, "error", err)
		}
		topics = append(topics, members[i].Topics...)
	}
	slices.Sort(topics)
	var err error
	if m.joinInfo.counts, err = m.countPartitions(ctx, slices.Compact(topics)); err != nil || joined.SkipAssignment {
		return nil, err
	}
	userData, err := m.shareOrigin(ctx, len(members))
	if err != nil {
		return nil, err
	}
	plan, _ := assign.Assign(m.joinInfo.strategy, members, m.joinInfo.counts) // the strategy is one that we offered
	assignments := make([]kmsg.SyncGroupRequestGroupAssignment, len(members))
	for i, member := range members {
		assignments[i].MemberID, assignments[i].MemberAssignment = member.ID, assign.EncodeAssignment(plan[member.ID], userData)
	}
	return assignments, nil
}

// hasUnassigned reports whether some partition of the member's topics has no reader
// in this generation, as in the first half of a cooperative rebalance.
func (m *Member) hasUnassigned(ctx context.Context) (hasUnassigned, known bool) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{m.cfg.Group}
	resp, err := client.Do[*kmsg.DescribeGroupsResponse](ctx, m.client, m.coordinator, req, nil)
	if err != nil || len(resp.Groups) != 1 || resp.Groups[0].ErrorCode != 0 {
		return false, false
	}
	read := map[string]int{}
	for _, member := range resp.Groups[0].Members {
		assignment, _, _ := assign.DecodeAssignment(member.MemberAssignment) // an unreadable assignment covers nothing
		for _, key := range assignment {
			read[key.Topic]++
		}
	}
	for name, topic := range m.fetcher.View().Topics {
		if read[name] < len(topic.Partitions) {
			return true, true
		}
	}
	return false, true
}
