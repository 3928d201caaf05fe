// Package member takes part in a consumer group, by Kafka's classic protocol or its consumer protocol (KIP-848).
// One goroutine rebalances and another sends heartbeats, so neither a busy
// application nor a slow callback costs the member its place.
package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

const noGeneration = -1

// Hook is told of partitions while reads are suspended.
type Hook func(keys []rillog.TopicPartition) error

// Config is complete: it has no defaults.
type Config struct {
	Group, InstanceID string
	// Topics are subscribed to even while they do not exist.
	Topics []string
	// ConsumerProtocol has the broker assign the partitions, by the one of Strategies if there is one.
	ConsumerProtocol bool
	// Strategies is empty for a consumer that only keeps its offsets in the group.
	Strategies []string
	// Latest says that the group starts at the end of what is older than it.
	Latest bool
	// Committed is told of the starts that the member commits by itself.
	Committed func([]fetch.OffsetCommit)

	SessionTimeout, HeartbeatInterval time.Duration
	MaxPollInterval, MetadataMaxAge   time.Duration

	Assigned, Revoked, Lost Hook
	Logger                  *slog.Logger
}

// Member is safe for concurrent use.
type Member struct {
	cfg             Config
	coordinator     client.Target
	instanceID      *string
	client          *client.Client
	joinClient      *client.Client // for joins and syncs, which would hold up commits
	heartbeatClient *client.Client // for heartbeats, which must not wait behind a commit
	fetcher         *fetch.Fetcher
	offsetMetadata  offsetMetadata

	wake         chan struct{} // tells Run that the membership changed
	committing   chan struct{} // admits one commit, so that none overtakes a later one
	heartbeatNow chan struct{} // has the next heartbeat sent at once, on the consumer protocol
	// maxOffsets, unless 0, bounds one request of a commit. It belongs to the commit under way.
	maxOffsets int

	// These belong to Run's goroutine.
	owned    []rillog.TopicPartition // sorted
	joinInfo joinInfo
	// rejoinsForUnassigned counts the joins in a row for a partition without a reader. If the
	// first did not help, a catch-up no longer waits for it.
	rejoinsForUnassigned int
	// reconciledView has the ids of the owned topics, on the consumer protocol.
	reconciledView fetch.View
	// unreleasedSince is when the joins began to fail because another member has the instance id.
	unreleasedSince time.Time

	mu sync.Mutex
	membership
	lastResponse time.Time // when the last answered request was sent
	// abandonJoin ends the join in progress.
	abandonJoin context.CancelFunc
	consumer    consumerState
	// heartbeatDone is closed, and replaced, after each turn of the heartbeats' goroutine.
	heartbeatDone chan struct{}
}

// membership is the member's place in the group.
type membership struct {
	id string
	// generation is noGeneration while the member has no right to any partition.
	generation int32
	// synced is the last generation in which the member, since it took its place, was given an assignment.
	synced int32
	// incarnation counts the joins by the consumer protocol.
	incarnation int
	// joining is non-nil from a JoinGroup to the end of its SyncGroup, and then closed.
	joining       chan struct{}
	rebalancing   bool // the coordinator has asked the member to join again
	leftUntilRead bool // the member has left until the application reads again
	fenced        error
}

// New starts nothing.
func New(c *client.Client, f *fetch.Fetcher, cfg Config) *Member {
	m := &Member{
		cfg: cfg, coordinator: client.Group(cfg.Group), client: c, fetcher: f,
		joinClient:      c.Dedicated(cfg.MaxPollInterval),
		heartbeatClient: c.Dedicated(0),
		wake:            make(chan struct{}, 1),
		heartbeatNow:    make(chan struct{}, 1), heartbeatDone: make(chan struct{}),
		membership: membership{generation: noGeneration}, committing: make(chan struct{}, 1),
	}
	if cfg.InstanceID != "" {
		m.instanceID = &cfg.InstanceID
	}
	return m
}

// joins is false for a consumer that only keeps its offsets in the group.
func (m *Member) joins() bool { return len(m.cfg.Strategies) > 0 || m.cfg.ConsumerProtocol }

func (m *Member) state() membership {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.membership
}

// commitState is the membership under which to commit. A coordinator stores a generation only with
// its assignments, so after a failover one that was only joined may come again with other owners.
func (m *Member) commitState() membership {
	s := m.state()
	if !m.cfg.ConsumerProtocol && s.generation != noGeneration {
		s.generation = s.synced
	}
	return s
}

// Owned is for use once Run has returned. It lists the partitions that the
// member still reads, and says whether others may have them.
func (m *Member) Owned() (keys []rillog.TopicPartition, lost bool) {
	return m.owned, m.state().generation == noGeneration
}

// handleError acts on the error in a response. Before is the membership with which the request was
// made. During a join the responses are about a generation that is being replaced.
func (m *Member) handleError(before membership, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case err == nil || before.id != m.id:
	case errors.Is(err, rillog.ErrFencedInstanceID):
		m.loseMembership(err)
	case m.cfg.ConsumerProtocol: // only a heartbeat tells whether the member has lost its place
	case before.joining != nil || m.joining != nil || before.generation != m.generation:
	case errors.Is(err, rillog.ErrRebalanceInProgress):
		m.rebalancing = true
		chans.Nudge(m.wake)
	case errcode.IsAny(err, rillog.ErrUnknownMemberID, rillog.ErrRebalanced, rillog.ErrGroupNotFound):
		m.loseMembership(err)
	}
}

// loseMembership ends the member's right to its partitions. It needs mu.
func (m *Member) loseMembership(cause error) {
	if m.generation != noGeneration {
		m.cfg.Logger.Warn("consumer lost its place in the group", "group", m.cfg.Group, "cause", cause)
	}
	m.generation = noGeneration
	m.fetcher.SetFenced(true)
	if errors.Is(cause, rillog.ErrUnknownMemberID) {
		m.id = ""
	}
	if errors.Is(cause, rillog.ErrFencedInstanceID) {
		m.fenced = fmt.Errorf("group %q, instance %q: %w", m.cfg.Group, m.cfg.InstanceID, rillog.ErrFencedInstanceID)
	}
	if m.abandonJoin != nil {
		m.abandonJoin()
	}
	chans.Nudge(m.wake)
}

// leaveUntilRead gives up the member's place until the application reads again.
func (m *Member) leaveUntilRead(ctx context.Context, cause error) {
	m.mu.Lock()
	m.leftUntilRead = true
	m.loseMembership(cause)
	id := m.takeMemberID()
	m.mu.Unlock()
	m.sendLeave(ctx, id)
}

// Leave lets the group rebalance at once. If it fails, the group waits out the session.
func (m *Member) Leave(ctx context.Context) {
	m.mu.Lock()
	m.generation = noGeneration
	id := m.takeMemberID()
	m.mu.Unlock()
	m.sendLeave(ctx, id)
}

// takeMemberID returns the id to leave under. A static member keeps its place. It needs mu.
func (m *Member) takeMemberID() string {
	switch {
	case m.instanceID != nil && m.cfg.ConsumerProtocol:
		return m.id
	case m.instanceID != nil:
		return ""
	}
	id := m.id
	m.id = ""
	return id
}

func (m *Member) sendLeave(ctx context.Context, id string) {
	if id == "" {
		return
	}
	leave := m.leaveGroup
	if m.cfg.ConsumerProtocol {
		leave = m.leaveByHeartbeat
	}
	var err error
	for range 2 { // the first attempt may only find out that its link is dead
		if err = leave(ctx, id); !client.Retriable(err) {
			break
		}
	}
	if err != nil {
		m.cfg.Logger.Warn("consumer could not leave its group", "group", m.cfg.Group, "error", err)
	}
}

func (m *Member) leaveGroup(ctx context.Context, id string) error {
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = m.cfg.Group, id
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: id}}
	_, err := client.Do(ctx, m.client, m.coordinator, req, func(resp *kmsg.LeaveGroupResponse) error {
		return errcode.Decode(resp.ErrorCode, nil)
	})
	return err
}
