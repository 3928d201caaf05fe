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
		}
		s := m.state()
		if activity := m.fetcher.Activity(); activity.Waiting || activity != seen {
			seen, activeAt = activity, time.Now()
		}
		switch {
		case s.generation == noGeneration:
		case s.joining == nil && time.Since(activeAt) > m.cfg.MaxPollInterval:
			m.leaveUntilRead(ctx, errStalled)
		default:
			m.sendHeartbeat(ctx, s)
		}
	}
}

func (m *Member) sendHeartbeat(ctx context.Context, s membership) {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.Generation, req.MemberID, req.InstanceID = m.cfg.Group, s.generation, s.id, m.instanceID
	sent := time.Now()
	m.mu.Lock()
	deadline := m.lastResponse.Add(m.cfg.SessionTimeout)
	m.mu.Unlock()
	attempt, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	resp, err := client.Do(attempt, m.heartbeatClient, m.coordinator, req, func(resp *kmsg.HeartbeatResponse) error {
		return errcode.Decode(resp.ErrorCode, nil)
	})
	m.handleError(s, err)

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case resp != nil && !errcode.Retriable(err):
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
