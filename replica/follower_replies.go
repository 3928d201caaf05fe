package replica

import (
	"context"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/partition"
)

// maxPartitionReplyBytes bounds one partition's share of a reply to a follower.
const maxPartitionReplyBytes = 4 << 20

// takeReports attaches and detaches partitions as the follower asks, and gives each its
// follower's position, which may advance its high watermark.
func (m *Manager) takeReports(s *session, reports []fetchReport) {
	now := time.Now()
	// First, so that it is known by the time that these positions acknowledge anything.
	s.full.Store(slices.ContainsFunc(reports, func(r fetchReport) bool { return r.Kind == reportFull }))
	for _, r := range reports {
		if f := s.partitions[r.Slot]; f != nil && r.Kind == reportConfirm {
			f.Leader.Confirm(f, r.Probe, now)
		}
		if r.Kind == reportFull || r.Kind == reportConfirm {
			continue
		}
		if f := s.partitions[r.Slot]; f != nil && r.Kind == reportRefuseTruncate {
			f.Leader.TruncateRefused(f, r.Refusal)
		}
		if r.Kind != reportAdvance {
			s.detach(r.Slot, r.Kind == reportWriteFailed)
		}
		if r.Kind == reportAttach {
			p, err := m.Partition(r.Replica.TopicPartition)
			if err == nil && p.Role().TopicID != r.Replica.TopicID {
				err = rillog.ErrUnknownTopicID
			}
			if err != nil {
				s.replies = append(s.replies, partition.FollowerReply{Slot: r.Slot, Action: partition.ActionRefuse, Err: err})
				continue
			}
			s.partitions[r.Slot] = &partition.SessionPartition{Follower: s.from, Slot: r.Slot, Queue: s.queue, Leader: p}
		}
		if f := s.partitions[r.Slot]; f != nil {
			f.Position = r.Position
			f.Leader.UpdateFollower(f, now)
		}
	}
}

// awaitReplies waits until there is something that the follower must act on.
func (m *Manager) awaitReplies(ctx context.Context, s *session, req *fetchRequest) (*pool.Buffer, error) {
	defer func() {
		s.loans.Release()
		clear(s.replies)
		s.replies = s.replies[:0]
	}()
	wait := min(req.MaxWait, m.cfg.MaxLag/4)
	now := time.Now()
	deadline := now.Add(wait)
	var timer *time.Timer
	for last := req.Sequence == 0 || len(s.replies) > 0; ; now = time.Now() {
		allowance, refill := m.leaderThrottle.allowance(m.broker.View, now)
		last = !s.reading(now) || last || !now.Before(deadline)
		sendWatermarks := last || now.Sub(s.watermarksSentAt) >= m.cfg.FetchWait
		if sendWatermarks {
			s.watermarksSentAt = now
		}
		m.collectReplies(ctx, s, partition.ReadLimits{Leader: allowance, Follower: req.Allowance, Allocator: &s.loans}, sendWatermarks)
		s.fetchTimes(time.Now(), m.slowRead())
		if s.reading(time.Time{}); last || len(s.replies) > 0 {
			return encodeReply(s.replies), nil
		}
		if wait = deadline.Sub(now); len(s.throttled) > 0 && refill > 0 {
			wait = min(wait, refill)
		}
		if timer == nil {
			timer = time.NewTimer(wait)
			defer timer.Stop()
		} else {
			timer.Reset(wait)
		}
		select {
		case <-s.queue.Woken():
		case <-timer.C:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-m.ctx.Done():
			return nil, errClosing
		}
	}
}

// collectReplies adds the replies of the partitions that have changed. Those that do not fit go first next time.
func (m *Manager) collectReplies(ctx context.Context, s *session, limits partition.ReadLimits, sendWatermarks bool) {
	partitions := s.queue.Take(s.taken[:0], sendWatermarks)
	for _, f := range partitions {
		delete(s.throttled, f)
	}
	for f := range s.throttled {
		partitions = append(partitions, f)
	}
	clear(s.throttled)
	room := maxFetchBytes
	for _, f := range partitions {
		if s.partitions[f.Slot] != f {
			continue
		}
		if s.probe(f); room <= 0 {
			f.MarkReady()
			continue
		}
		limits.Bytes = min(room, maxPartitionReplyBytes)
		reply, status := f.Leader.ReadForFollower(ctx, f, limits)
		if status == partition.Throttled {
			s.throttled[f] = true
		}
		if status != partition.HasReply {
			continue
		}
		size := len(reply.Data)
		s.replies, room = append(s.replies, reply), room-size
		if reply.LeaderThrottled && limits.Leader != partition.Unlimited {
			limits.Leader = max(0, limits.Leader-size)
			m.leaderThrottle.spend(size)
		}
		if reply.FollowerThrottled && limits.Follower != partition.Unlimited {
			limits.Follower = max(0, limits.Follower-size)
		}
		if reply.Action == partition.ActionRefuse {
			s.detach(f.Slot, false)
		}
	}
	clear(partitions)
	s.taken = partitions
}
