package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

var errStalled = errors.New("the application read nothing for MaxPollInterval")

// Heartbeat keeps the member's place until ctx ends, for as long as the application shows signs of life.
func (m *Member) Heartbeat(ctx context.Context) {
	ticker := time.NewTicker(m.cfg.HeartbeatInterval)
	defer ticker.Stop()
	seen, activeAt := m.fetcher.Activity(), time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-m.heartbeatNow:
		}
		s := m.state()
		if activity := m.fetcher.Activity(); activity.Waiting || activity != seen {
			seen, activeAt = activity, time.Now()
		}
		switch {
		case s.generation == noGeneration:
		case s.joining == nil && time.Since(activeAt) > m.cfg.MaxPollInterval:
			m.leaveUntilRead(ctx, errStalled)
		case m.cfg.ConsumerProtocol:
			ticker.Reset(m.sendConsumerHeartbeat(ctx, s))
		default:
			m.sendHeartbeat(ctx, s)
		}
		m.finishHeartbeat()
	}
}

func (m *Member) finishHeartbeat() {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.heartbeatDone)
	m.heartbeatDone = make(chan struct{})
}

func (m *Member) sendHeartbeat(ctx context.Context, s membership) {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.Generation, req.MemberID, req.InstanceID = m.cfg.Group, s.generation, s.id, m.instanceID
	m.withinSession(ctx, func(ctx context.Context) (answered bool, err error) {
		resp, err := client.Do(ctx, m.heartbeatClient, m.coordinator, req, func(resp *kmsg.HeartbeatResponse) error {
			return errcode.Decode(resp.ErrorCode, nil)
		})
		m.handleError(s, err)
		return resp != nil, err
	})
}

// withinSession sends a heartbeat, and ends the membership if none has been answered for a session.
func (m *Member) withinSession(ctx context.Context, send func(context.Context) (answered bool, err error)) {
	sent := time.Now()
	m.mu.Lock()
	deadline := m.lastResponse.Add(m.cfg.SessionTimeout)
	m.mu.Unlock()
	attempt, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	answered, err := send(attempt)

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case answered && !errcode.Retriable(err):
		m.recordResponse(sent)
	case ctx.Err() == nil && m.generation != noGeneration && time.Since(m.lastResponse) >= m.cfg.SessionTimeout:
		// By now the group may have given the partitions away, and cannot tell us.
		m.client.Forget(m.coordinator)
		m.loseMembership(fmt.Errorf("no heartbeat was answered within SessionTimeout: %w", err))
	}
}

// recordResponse notes when a request that the coordinator answered was sent. It needs mu.
func (m *Member) recordResponse(at time.Time) {
	if at.After(m.lastResponse) {
		m.lastResponse = at
	}
}
