package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/wire"
)

const (
	// maxInFlight is as many batches as a broker remembers of a producer, for each partition.
	maxInFlight = 5
	// pipelineBytes must be waiting before a request joins another in flight.
	// Less is better kept for the next request, to share one sync.
	pipelineBytes = 256 << 10
	// fillBytes is where a request takes no further batch. A broker holds each request whole, in
	// a buffer whose size is a power of two, and a larger request would be no faster.
	fillBytes = 4<<20 - 64<<10
)

// sender carries batches to one broker. Each request in flight has a worker
// goroutine that gathers it, sends it, awaits it and settles it, so a lone Send
// is handed over once on the way out and once on the way back.
type sender struct {
	p    *Producer
	node rillog.Node
	// leaving counts the Sends that were woken and have not yet returned. Most
	// come straight back with another record, so the next request waits for the
	// last of them. That fills it without a timer.
	leaving atomic.Int32

	offered []*partition
	spare   []*partition // the memory for the next offered
	waiting int          // roughly, the bytes that offered has to send

	flights []*request // oldest first
	// sending is set from gathering a request until the link has it, which keeps requests in order.
	sending bool
	// kicked is set while a worker is sure to look for a request to send.
	kicked        bool
	workers, idle int
	wake          sync.Cond // for idle workers
	landed        sync.Cond // for workers whose request is not yet the oldest

	// ctx covers all requests in flight, so that none needs a timer of its own.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (p *Producer) sender(node rillog.Node) *sender {
	s := p.senders[node]
	if s == nil {
		s = &sender{p: p, node: node}
		s.wake.L, s.landed.L = &p.mu, &p.mu
		s.ctx, s.cancel = context.WithCancelCause(p.life)
		p.senders[node] = s
	}
	return s
}

func (s *sender) ready() bool {
	if s.sending || len(s.offered) == 0 || s.leaving.Load() > 0 {
		return false
	}
	return len(s.flights) == 0 || len(s.flights) < maxInFlight && s.waiting >= pipelineBytes
}

// kick gets a worker going if a request may be sent.
func (s *sender) kick() {
	if s.kicked || s.p.stopped || !s.ready() {
		return
	}
	s.kicked = true
	if s.idle > 0 {
		s.wake.Signal()
	} else if s.workers < maxInFlight {
		s.workers++
		s.p.spawn(s.work)
	}
}

// grew notes a record added to a partition that is on offer.
func (s *sender) grew(n int) {
	if s.waiting += n; s.waiting >= pipelineBytes {
		s.kick()
	}
}

// left is called, without the lock, by each Send that this sender woke.
func (s *sender) left() {
	if s.leaving.Add(-1) == 0 {
		s.p.mu.Lock()
		s.kick()
		s.p.mu.Unlock()
	}
}

// abandon gives up on the requests in flight.
func (s *sender) abandon(why error) {
	s.cancel(why)
	s.ctx, s.cancel = context.WithCancelCause(s.p.life)
}

func (s *sender) overdue(now time.Time) bool {
	return len(s.flights) > 0 && s.flights[0].ctx == s.ctx && now.Sub(s.flights[0].began) >= client.Overdue
}

func (s *sender) work() {
	p := s.p
	r := newRequest(p.cfg)
	p.mu.Lock()
	for !p.stopped {
		s.kicked = false
		if !s.ready() {
			s.idle++
			s.wake.Wait()
			s.idle--
			continue
		}
		if err := p.client.Err(); err != nil { // before any batch is put in doubt
			p.stop(err)
			break
		}
		if !s.gather(r) {
			continue
		}
		p.mu.Unlock()
		s.exchange(r)
		p.mu.Lock()
		s.land(r)
		p.unlock()
		p.mu.Lock()
	}
	p.unlock()
}

// gather fills r with a batch from each partition on offer, as far as they fit.
func (s *sender) gather(r *request) bool {
	p, offered := s.p, s.offered
	s.offered, s.waiting, s.sending = s.spare[:0], 0, true
	size := 0
	for _, part := range offered {
		part.offeredTo = nil
		b := p.sendable(part)
		if b == nil || part.leader != s || size > 0 && size+b.size > min(p.cfg.MaxRequestSize, fillBytes) {
			p.offer(part) // ahead of those that had their turn
			continue
		}
		size += b.size
		p.lend(part, b, s)
		r.loans = append(r.loans, loan{pending: b, topic: part.topic.name, topicID: part.topic.id, partition: part.index})
	}
	for i := range r.loans {
		p.offer(r.loans[i].part)
	}
	clear(offered)
	s.spare = offered
	if len(r.loans) == 0 {
		s.sending = false
		return false
	}
	if p.session != nil {
		wire.UseTransactionsV2(r.wire, p.session.v2)
	}
	r.ctx, r.began = s.ctx, time.Now()
	p.alarm.set(r.began.Add(min(client.Overdue, p.cfg.RequestTimeout)))
	s.flights = append(s.flights, r)
	return true
}

// exchange sends r and records an attempt for each of its batches. It runs without the lock.
func (s *sender) exchange(r *request) {
	p := s.p
	req := r.build(p.cfg.Compression, &p.coder)
	var reply rillog.Reply
	link, err := p.links.Link(r.ctx, s.node)
	if err == nil {
		reply, err = link.Send(r.ctx, req)
	}
	sent := err == nil

	p.mu.Lock()
	s.sending = false
	s.kick()
	p.mu.Unlock()

	var resp kmsg.Response
	if sent {
		if resp, err = reply(r.ctx); err == nil {
			r.read(resp)
			return
		}
	}
	if link != nil {
		p.links.Drop(s.node, link)
		err = p.links.Explain(r.ctx, s.node, err)
	}
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("broker %d: %w", s.node.ID, context.Cause(r.ctx))
	}
	p.client.Shun(s.node)
	r.failAll(err, sent)
}

// land settles r after the requests that were sent before it.
func (s *sender) land(r *request) {
	for s.flights[0] != r {
		s.landed.Wait()
	}
	s.kicked = true
	for i := range r.loans {
		s.p.settle(r.loans[i].pending, r.loans[i].attempt, s)
	}
	r.reset()
	s.flights = slices.Delete(s.flights, 0, 1)
	s.landed.Broadcast()
}
