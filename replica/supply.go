package replica

import (
	"context"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/partition"
)

// maxSupplyBytes bounds one partition's share of a reply to a follower.
const maxSupplyBytes = 4 << 20

func (m *Manager) takeReports(s *session, reports []fetchReport) {
	now := time.Now()
	for _, r := range reports {
		if f := s.feeds[r.Slot]; f != nil && r.Verb == verbRefuseCut {
			f.Leader.Refused(f, r.Refusal)
		}
		if r.Verb != verbAdvance {
			s.detach(r.Slot, r.Verb == verbGiveUp)
		}
		if r.Verb == verbAttach {
			p, err := m.Partition(r.Replica.TopicPartition)
			if err == nil && p.Role().TopicID != r.Replica.TopicID {
				err = rillog.ErrUnknownTopicID
			}
			if err != nil {
				s.supplies = append(s.supplies, partition.Supply{Slot: r.Slot, Step: partition.StepRefuse, Err: err})
				continue
			}
			s.feeds[r.Slot] = &partition.Feed{Follower: s.from, Slot: r.Slot, Queue: s.queue, Leader: p}
		}
		if f := s.feeds[r.Slot]; f != nil {
			f.Position = r.Position
			f.Leader.Acknowledge(f, now)
		}
	}
}

// supply parks until there is something that the follower must act on.
func (m *Manager) supply(ctx context.Context, s *session, req *fetchRequest) (*pool.Buffer, error) {
	defer func() {
		s.loans.Release()
		clear(s.supplies)
		s.supplies = s.supplies[:0]
	}()
	wait := min(req.MaxWait, m.cfg.MaxLag/4)
	now := time.Now()
	deadline := now.Add(wait)
	var timer *time.Timer
	for last := req.Sequence == 0 || len(s.supplies) > 0; ; now = time.Now() {
		allowance, refill := m.leaderThrottle.allowance(m.broker.View, now)
		last = !s.reading(now) || last || !now.Before(deadline)
		stale := last || now.Sub(s.toldAt) >= m.cfg.FetchWait
		if stale {
			s.toldAt = now
		}
		m.gather(ctx, s, partition.Quota{Leader: allowance, Follower: req.Allowance, Allocator: &s.loans}, stale)
		s.present(time.Now(), m.slowRead())
		if s.reading(time.Time{}); last || len(s.supplies) > 0 {
			return encodeReply(s.supplies), nil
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
		case <-m.life.Done():
			return nil, errClosing
		}
	}
}

// gather adds the supplies of the feeds that have changed. Those that do not fit go first next time.
func (m *Manager) gather(ctx context.Context, s *session, q partition.Quota, stale bool) {
	feeds := s.queue.Take(s.taken[:0], stale)
	for _, f := range feeds {
		delete(s.throttled, f)
	}
	for f := range s.throttled {
		feeds = append(feeds, f)
	}
	clear(s.throttled)
	room := maxFetchBytes
	for _, f := range feeds {
		if s.feeds[f.Slot] != f {
			continue
		}
		if room <= 0 {
			f.Ready()
			continue
		}
		q.Bytes = min(room, maxSupplyBytes)
		supply, yield := f.Leader.Supply(ctx, f, q)
		if yield == partition.Throttled {
			s.throttled[f] = true
		}
		if yield != partition.Supplied {
			continue
		}
		size := len(supply.Data)
		s.supplies, room = append(s.supplies, supply), room-size
		if supply.LeaderThrottled && q.Leader != partition.Unlimited {
			q.Leader = max(0, q.Leader-size)
			m.leaderThrottle.spend(size)
		}
		if supply.FollowerThrottled && q.Follower != partition.Unlimited {
			q.Follower = max(0, q.Follower-size)
		}
		if supply.Step == partition.StepRefuse {
			s.detach(f.Slot, false)
		}
	}
	clear(feeds)
	s.taken = feeds
}
