package replica

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/internal/replication"
)

// maxSupplyBytes bounds one partition's share of a reply to a follower.
const maxSupplyBytes = 4 << 20

// session is the leader's end of one follower's fetch loop.
type session struct {
	from  metadata.Life
	id    int64
	queue *replication.Queue

	// These belong to the request that set busy.
	feeds map[int32]*replication.Feed // by slot
	// throttled feeds are looked at again whenever the session wakes.
	throttled map[*replication.Feed]bool
	taken     []*replication.Feed
	supplies  []replication.Supply
	loans     pool.Loans
	// toldAt is when the follower was last sent the high watermarks that moved.
	toldAt time.Time

	mu       sync.Mutex
	sequence int64 // of the next request
	// A busy session has a request under way, which a nudged or ended one does not park.
	busy, nudged, ended bool
	presence            replication.Presence
	// readingSince is zero unless a request is reading the disk.
	readingSince time.Time
}

// Replicate takes a follower's request. What may wait is left to the returned function, which must be called once.
func (m *Manager) Replicate(body []byte) base.Reply {
	req, err := replication.DecodeRequest(body)
	var s *session
	if err == nil {
		s, err = m.sessionFor(&req)
	}
	if err == nil {
		err = s.begin(req.Sequence)
	}
	if err != nil || req.Sequence == replication.Nudge {
		return func(context.Context) (kmsg.Response, error) { return answer(nil, err), nil }
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		defer s.finish()
		m.takeReports(s, req.Reports)
		return answer(m.supply(ctx, s, &req)), nil
	}
}

func answer(body *pool.Buffer, err error) *base.PrivateReply {
	reply := &base.PrivateReply{Kind: base.KeyReplicate, Err: err, Memory: body}
	if body != nil {
		reply.Body = body.Bytes
	}
	return reply
}

func (m *Manager) sessionFor(req *replication.Request) (*session, error) {
	m.mu.RLock()
	old := m.sessions[req.From.ID]
	m.mu.RUnlock()
	if req.Sequence != 0 {
		if old == nil || old.from != req.From || old.id != req.Session {
			return nil, base.ErrFetchSessionNotFound
		}
		return old, nil
	}
	switch follower, alive := m.host.View.Image().Broker(req.From.ID); {
	case !alive:
		return nil, fmt.Errorf("%w: broker %d is not in the cluster", base.ErrBrokerNotAvailable, req.From.ID)
	case req.From.Epoch != follower.Epoch:
		return nil, fmt.Errorf("%w: broker %d is at epoch %d, not %d", base.ErrStaleBrokerEpoch, follower.ID, follower.Epoch, req.From.Epoch)
	}
	s := &session{from: req.From, id: req.Session, queue: replication.NewQueue(), feeds: map[int32]*replication.Feed{}, throttled: map[*replication.Feed]bool{}}
	m.mu.Lock()
	if old = m.sessions[req.From.ID]; old != nil && old.from == req.From && old.id >= req.Session {
		m.mu.Unlock()
		return nil, base.ErrInvalidFetchSessionEpoch
	}
	m.sessions[req.From.ID] = s
	m.mu.Unlock()
	if old != nil {
		s.presence.Excused = old.present(time.Now(), m.slowRead()).Excused
		old.end()
	}
	return s, nil
}

func (s *session) begin(sequence int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case sequence == replication.Nudge:
		s.nudged = true
		s.queue.Wake()
	case s.busy || s.ended || sequence != s.sequence:
		return base.ErrInvalidFetchSessionEpoch
	default:
		s.busy, s.presence.Heard = true, time.Now()
		s.sequence++
	}
	return nil
}

func (s *session) finish() {
	s.mu.Lock()
	s.busy, s.nudged = false, false
	ended := s.ended
	s.mu.Unlock()
	if ended {
		s.detachAll()
	}
}

func (s *session) end() {
	s.mu.Lock()
	taken := s.busy || s.ended
	s.ended = true
	s.mu.Unlock()
	if s.queue.Wake(); !taken {
		s.detachAll()
	}
}

// endSilentSessions lets go of followers that have stopped fetching. They would
// count as copying, and so keep every tombstone, for as long as they were away.
func (m *Manager) endSilentSessions() {
	m.mu.RLock()
	sessions := slices.Collect(maps.Values(m.sessions))
	m.mu.RUnlock()
	for _, s := range sessions {
		s.mu.Lock()
		silent := !s.busy && !s.presence.Heard.IsZero() && time.Since(s.presence.Heard) > m.host.FetchWait+m.host.MaxLag
		s.mu.Unlock()
		if silent {
			s.end()
		}
	}
}

func (s *session) detachAll() {
	for slot := range s.feeds {
		s.detach(slot, false)
	}
}

func (s *session) detach(slot int32, failed bool) {
	if f := s.feeds[slot]; f != nil {
		f.Leader.Detach(f, failed)
		delete(s.feeds, slot)
		delete(s.throttled, f)
	}
}

// slowRead is how long this broker's disk must keep a follower waiting for that to excuse its lag.
func (m *Manager) slowRead() time.Duration { return m.host.MaxLag / 10 }

func (s *session) present(now time.Time, slow time.Duration) replication.Presence {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.readingSince.IsZero() && now.Sub(s.readingSince) >= slow {
		s.presence.Excused = now
	}
	return s.presence
}

// reading marks the start of reads, or with the zero time their end. It reports whether the request may park.
func (s *session) reading(since time.Time) (patient bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readingSince = since
	return !s.nudged && !s.ended
}

func (m *Manager) takeReports(s *session, reports []replication.Report) {
	now := time.Now()
	for _, r := range reports {
		if r.Verb != replication.Advance {
			s.detach(r.Slot, r.Verb == replication.GiveUp)
		}
		if r.Verb == replication.Attach {
			p, err := m.Partition(r.Replica.TopicPartition)
			if err == nil && p.Role().TopicID != r.Replica.TopicID {
				err = base.ErrUnknownTopicID
			}
			if err != nil {
				s.supplies = append(s.supplies, replication.Supply{Slot: r.Slot, Step: replication.Refuse, Err: err})
				continue
			}
			s.feeds[r.Slot] = &replication.Feed{Follower: s.from, Slot: r.Slot, Queue: s.queue, Leader: p}
		}
		if f := s.feeds[r.Slot]; f != nil {
			f.Position = r.Position
			f.Leader.Acknowledge(f, now)
		}
	}
}

// supply parks until there is something that the follower must act on.
func (m *Manager) supply(ctx context.Context, s *session, req *replication.Request) (*pool.Buffer, error) {
	defer func() {
		s.loans.Release()
		clear(s.supplies)
		s.supplies = s.supplies[:0]
	}()
	wait := min(req.MaxWait, m.host.MaxLag/4)
	now := time.Now()
	deadline := now.Add(wait)
	var timer *time.Timer
	for last := req.Sequence == 0 || len(s.supplies) > 0; ; now = time.Now() {
		allowance, refill := m.leaderThrottle.allowance(m.host.View, now)
		last = !s.reading(now) || last || !now.Before(deadline)
		stale := last || now.Sub(s.toldAt) >= m.host.FetchWait
		if stale {
			s.toldAt = now
		}
		m.gather(ctx, s, replication.Quota{Leader: allowance, Follower: req.Allowance, Loans: &s.loans}, stale)
		s.present(time.Now(), m.slowRead())
		if s.reading(time.Time{}); last || len(s.supplies) > 0 {
			return replication.EncodeReply(s.supplies), nil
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
func (m *Manager) gather(ctx context.Context, s *session, q replication.Quota, stale bool) {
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
		if yield == replication.Throttled {
			s.throttled[f] = true
		}
		if yield != replication.Supplied {
			continue
		}
		size := len(supply.Data)
		s.supplies, room = append(s.supplies, supply), room-size
		if supply.LeaderThrottled && q.Leader != replication.Unlimited {
			q.Leader = max(0, q.Leader-size)
			m.leaderThrottle.spend(size)
		}
		if supply.FollowerThrottled && q.Follower != replication.Unlimited {
			q.Follower = max(0, q.Follower-size)
		}
		if supply.Step == replication.Refuse {
			s.detach(f.Slot, false)
		}
	}
	clear(feeds)
	s.taken = feeds
}
