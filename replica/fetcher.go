package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/backoff"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

// fetcher copies every partition that one other broker leads, over one link.
type fetcher struct {
	m      *Manager
	leader int32
	stop   context.CancelFunc
	// followed, guarded by the manager's commandLock, counts its partitions.
	followed int

	mu sync.Mutex
	// changes holds the partitions that are new or have a new role, and nil for those that are gone.
	changes map[rillog.TopicPartition]*partition.Replica
	changed chan struct{}

	partitions fetchPartitions // belongs to run
}

// moveToFetcher moves a partition from one leader's fetcher to another's. It needs commandLock.
func (m *Manager) moveToFetcher(tp rillog.TopicPartition, p *partition.Replica, from, to int32) {
	if f := m.fetchers[from]; f != nil && from != to {
		f.change(tp, nil)
		if f.followed--; f.followed == 0 {
			f.stop()
			delete(m.fetchers, from)
		}
	}
	if to == metadata.NoBroker || to == m.broker.ID || m.broker.Dialer == nil {
		return
	}
	f := m.fetchers[to]
	if f == nil {
		ctx, stop := context.WithCancel(m.ctx)
		f = &fetcher{m: m, leader: to, stop: stop, changed: make(chan struct{}, 1), partitions: newFetchPartitions(m)}
		m.fetchers[to] = f
		defer m.work.Go(func() { f.run(ctx) })
	}
	if f.change(tp, p); from != to {
		f.followed++
	}
}

func (f *fetcher) change(tp rillog.TopicPartition, p *partition.Replica) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.changes == nil {
		f.changes = map[rillog.TopicPartition]*partition.Replica{}
	}
	f.changes[tp] = p
	chans.Nudge(f.changed)
}

// retryBackoff starts short, since the usual cause is a command that the other broker is about to get.
var retryBackoff = backoff.Exponential{First: time.Millisecond, Max: time.Second}

func (f *fetcher) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; failures++ {
		image, newer := f.m.broker.View.Watch()
		leader, alive := image.Broker(f.leader)
		if alive && !f.m.watchdog.impaired.Load() {
			rounds, err := f.runSession(ctx, leader)
			if rounds > 1 {
				failures = 0
			}
			if errors.Is(err, rillog.ErrNetwork) && ctx.Err() == nil {
				f.m.suspect(leader)
			}
			if failures == 10 && ctx.Err() == nil {
				f.m.cfg.Logger.Warn("cannot fetch from the leader", "broker", f.leader, "error", err)
			}
		}
		select {
		case <-time.After(retryBackoff.Delay(failures)):
		case <-newer:
		case <-ctx.Done():
		}
	}
}

// runSession dials the leader and runs one fetch session until it fails. It counts the fetches that were answered.
func (f *fetcher) runSession(ctx context.Context, leader metadata.Broker) (rounds int64, err error) {
	m := f.m
	var helper sync.WaitGroup
	defer helper.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	timeout := m.cfg.FetchWait + max(m.cfg.MaxLag, 5*time.Second)
	overdue := time.AfterFunc(timeout, func() { end(fmt.Errorf("%w: no answer in %v", rillog.ErrTimeout, timeout)) })
	defer overdue.Stop()
	late := time.AfterFunc(m.cfg.FetchWait+lateAfter, func() { m.suspect(leader) })
	defer late.Stop()

	node := rillog.Node{ID: leader.ID}
	if leader.Host != "" {
		node.Addr = net.JoinHostPort(leader.Host, strconv.Itoa(int(leader.Port)))
	}
	req := fetchRequest{From: m.self(), Session: m.lastSession.Add(1)}
	links := make(chan rillog.Link, 1)
	helper.Go(func() {
		end(f.watchSession(ctx, leader, fetchRequest{From: req.From, Session: req.Session}, links))
	})
	link, err := m.broker.Dialer.Dial(ctx, node, "rillog-replica-"+strconv.Itoa(int(m.broker.ID)))
	if err != nil {
		return 0, err
	}
	defer func() { _ = link.Close() }() // it has nothing to flush
	links <- link

	f.partitions.reattach()
	return f.fetchLoop(ctx, link, &req, func(waiting bool) {
		if waiting {
			late.Reset(m.cfg.FetchWait + lateAfter)
			overdue.Reset(timeout)
		} else {
			overdue.Stop() // late may as well run: all it costs is a ping
		}
	})
}

// lateAfter is how long past its wait a fetch may go unanswered before the leader is suspected.
const lateAfter = time.Second

func (m *Manager) suspect(leader metadata.Broker) {
	if m.broker.Suspect != nil {
		m.broker.Suspect(leader)
	}
}

// fetchLoop fetches and applies until the session fails. One request both reports what is synced and asks
// for more, so a commit takes one round trip. It tells waiting whether a reply is due.
func (f *fetcher) fetchLoop(ctx context.Context, link rillog.Link, req *fetchRequest, waiting func(bool)) (rounds int64, err error) {
	var (
		m       = f.m
		body    []byte
		replies []partition.FollowerReply
	)
	for waiting(false); !m.watchdog.impaired.Load(); req.Sequence++ {
		f.mu.Lock()
		changes := f.changes
		f.changes = nil
		f.mu.Unlock()
		f.partitions.update(changes)

		var untilRetry, refill time.Duration
		req.Reports, untilRetry = f.partitions.syncAndReport(req.Reports[:0])
		if m.reportsFull() {
			req.Reports = append(req.Reports, fetchReport{Kind: reportFull})
		}
		req.Allowance, refill = m.followerThrottle.allowance(m.broker.View, time.Now())
		if req.MaxWait = min(m.cfg.FetchWait, untilRetry); refill > 0 {
			req.MaxWait = min(req.MaxWait, refill)
		}
		waiting(true)
		body = req.AppendTo(body[:0])
		reply, err := sendFetch(ctx, link, body)
		if waiting(false); err == nil {
			replies, err = decodeReply(replies[:0], reply.Body)
		}
		if err != nil {
			return req.Sequence, errors.Join(err, context.Cause(ctx))
		}
		for _, s := range replies {
			if s.FollowerThrottled && req.Allowance != partition.Unlimited {
				m.followerThrottle.spend(len(s.Data))
			}
		}
		f.partitions.apply(replies)
		clear(replies)
		reply.Memory.Release()
	}
	return req.Sequence, rillog.ErrStorage
}

// watchSession ends the wait of a session's request when there is more to ask
// for. It returns when either broker's epoch changes.
func (f *fetcher) watchSession(ctx context.Context, leader metadata.Broker, req fetchRequest, links <-chan rillog.Link) error {
	req.Sequence = wakeSequence
	var (
		link    rillog.Link
		changed <-chan struct{}
		// answered is nil unless a wake-up request is under way.
		answered chan error
	)
	for {
		image, newer := f.m.broker.View.Watch()
		if now, _ := image.Broker(leader.ID); now != leader || f.m.self() != req.From {
			return rillog.ErrStaleBrokerEpoch
		}
		select {
		case link = <-links:
			changed = f.changed
		case <-changed:
			done := make(chan error, 1)
			changed, answered = nil, done
			f.m.work.Go(func() {
				_, err := sendFetch(ctx, link, req.AppendTo(nil))
				done <- err
			})
		case <-answered: // a failure of the link is the loop's to notice
			changed, answered = f.changed, nil
		case <-newer:
		case <-ctx.Done():
			return nil
		}
	}
}

func sendFetch(ctx context.Context, link rillog.Link, body []byte) (*wire.PrivateReply, error) {
	wait, err := link.Send(ctx, &wire.Private{Kind: wire.KeyReplicate, Body: body})
	if err != nil {
		return nil, err
	}
	resp, err := wait(ctx)
	if err != nil {
		return nil, err
	}
	reply, ok := resp.(*wire.PrivateReply)
	if !ok {
		return nil, fmt.Errorf("%w: %T answers a replica's fetch", rillog.ErrInvalidRequest, resp)
	}
	return reply, reply.Err
}
