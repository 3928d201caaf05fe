package producer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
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
	// backlogBytes must be waiting before a request is built beside another. With less, one
	// processor keeps up, and the batches compress better for growing meanwhile.
	backlogBytes = 2 << 20
	// fillBytes is where a request takes no further batch. A broker holds each request whole, in
	// a buffer whose size is a power of two, and a larger request would be no faster.
	fillBytes = 4<<20 - 64<<10
)

// sender sends batches to one broker. Each request in flight has a worker goroutine that fills it, sends it and
// handles its response, so a lone Send changes goroutine once on the way out and once on the way back.
type sender struct {
	p    *Producer
	node rillog.Node
	// returningSends counts the Sends that were woken and have not yet returned. Most
	// come straight back with another record, so the next request waits for the
	// last of them. That fills it without a timer.
	returningSends atomic.Int32

	readyPartitions []*partition
	spare           []*partition // reused as the next readyPartitions
	waiting         int          // roughly, the bytes that readyPartitions have to send

	inFlight []*request // oldest first
	// unsent counts the last of inFlight, which the link does not have yet. They go to it in order.
	// Up to maxUnsent are built side by side: compressed, and given their checksums.
	unsent, maxUnsent int
	// workerWoken is set while a worker is sure to look for a request to send.
	workerWoken   bool
	workers, idle int
	wake          sync.Cond // for idle workers
	requestSent   sync.Cond // for workers whose request is not yet the next to send
	requestDone   sync.Cond // for workers whose request is not yet the oldest

	// ctx covers all requests in flight, so that none needs a timer of its own.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (p *Producer) sender(node rillog.Node) *sender {
	s := p.senders[node]
	if s == nil {
		s = &sender{p: p, node: node, maxUnsent: runtime.GOMAXPROCS(0)}
		s.wake.L, s.requestSent.L, s.requestDone.L = &p.mu, &p.mu, &p.mu
		s.ctx, s.cancel = context.WithCancelCause(p.lifetime)
		p.senders[node] = s
	}
	return s
}

func (s *sender) ready() bool {
	if s.unsent >= s.maxUnsent || len(s.readyPartitions) == 0 || s.returningSends.Load() > 0 {
		return false
	}
	if s.unsent > 0 && s.waiting < backlogBytes {
		return false
	}
	return len(s.inFlight) == 0 || len(s.inFlight) < maxInFlight && s.waiting >= pipelineBytes
}

// wakeWorker gets a worker going if a request may be sent.
func (s *sender) wakeWorker() {
	if s.workerWoken || s.p.stopped || !s.ready() {
		return
	}
	s.workerWoken = true
	if s.idle > 0 {
		s.wake.Signal()
	} else if s.workers < maxInFlight {
		s.workers++
		s.p.spawn(s.work)
	}
}

// grew counts a record that was added to one of readyPartitions.
func (s *sender) grew(n int) {
	if s.waiting += n; s.waiting >= pipelineBytes {
		s.wakeWorker()
	}
}

// sendReturned is called, without the lock, by each Send that this sender woke.
func (s *sender) sendReturned() {
	if s.returningSends.Add(-1) == 0 {
		s.p.mu.Lock()
		s.wakeWorker()
		s.p.mu.Unlock()
	}
}

// abandon gives up on the requests in flight.
func (s *sender) abandon(why error) {
	s.cancel(why)
	s.ctx, s.cancel = context.WithCancelCause(s.p.lifetime)
}

func (s *sender) overdue(now time.Time) bool {
	return len(s.inFlight) > 0 && s.inFlight[0].ctx == s.ctx && now.Sub(s.waitingSince(s.inFlight[0])) >= client.SlowResponse
}

// waitingSince leaves out the time for which the broker has throttled the producer.
func (s *sender) waitingSince(r *request) time.Time {
	if until := s.p.links.ThrottledUntil(s.node); until.After(r.began) {
		return until
	}
	return r.began
}

func (s *sender) work() {
	p := s.p
	r := newRequest(p.cfg)
	p.mu.Lock()
	for !p.stopped {
		s.workerWoken = false
		if !s.ready() {
			s.idle++
			s.wake.Wait()
			s.idle--
			continue
		}
		if err := p.client.Err(); err != nil { // before a send could make an outcome unknown
			p.stop(err)
			break
		}
		if !s.fillRequest(r) {
			continue
		}
		next := s.unsent == 1
		p.mu.Unlock()
		s.exchange(r, next)
		p.mu.Lock()
		s.completeRequest(r)
		p.unlockAndWake()
		p.mu.Lock()
	}
	p.unlockAndWake()
}

// fillRequest adds a batch from each ready partition to r, as far as they fit.
func (s *sender) fillRequest(r *request) bool {
	p, readyPartitions := s.p, s.readyPartitions
	s.readyPartitions, s.waiting, s.workerWoken = s.spare[:0], 0, true
	size := 0
	for _, part := range readyPartitions {
		part.readyOn = nil
		b := p.sendable(part)
		if b == nil || part.leader != s || size > 0 && size+b.size > min(p.cfg.MaxRequestSize, fillBytes) {
			p.markReady(part) // ahead of those that had their turn
			continue
		}
		size += b.size
		p.markInFlight(part, b, s)
		r.batches = append(r.batches, sentBatch{pendingBatch: b, topic: part.topic.name, topicID: part.topic.id, partition: part.index})
	}
	for i := range r.batches {
		p.markReady(r.batches[i].part)
	}
	clear(readyPartitions)
	s.spare, s.workerWoken = readyPartitions, false
	if len(r.batches) == 0 {
		return false
	}
	if p.txnManager != nil {
		wire.UseTransactionsV2(r.wire, p.txnManager.v2)
	}
	r.ctx, r.began = s.ctx, time.Now()
	p.alarm.set(r.began.Add(min(client.SlowResponse, p.cfg.RequestTimeout)))
	s.inFlight = append(s.inFlight, r)
	s.unsent++
	s.wakeWorker()
	return true
}

// exchange sends r and records an attempt for each of its batches. It runs without the lock.
// With next, no earlier request is left to send.
func (s *sender) exchange(r *request, next bool) {
	p := s.p
	req := r.build(p.cfg.Compression, &p.coder)
	if !next {
		s.awaitTurn(r)
	}
	var reply rillog.Reply
	link, err := p.links.Link(r.ctx, s.node)
	if err == nil {
		reply, err = link.Send(r.ctx, req)
	}
	sent := err == nil

	p.mu.Lock()
	s.unsent--
	s.requestSent.Broadcast()
	s.wakeWorker()
	p.mu.Unlock()

	var resp kmsg.Response
	if sent {
		if resp, err = reply(r.ctx); err == nil {
			r.readResponse(resp)
			return
		}
	}
	if link != nil {
		p.links.Drop(s.node, link)
		err = p.links.Classify(r.ctx, s.node, err)
	}
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("broker %d: %w", s.node.ID, context.Cause(r.ctx))
	}
	p.client.Avoid(s.node)
	r.failAll(err, sent)
}

// awaitTurn waits until the link has every request that was filled before r.
func (s *sender) awaitTurn(r *request) {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	for s.inFlight[len(s.inFlight)-s.unsent] != r {
		s.requestSent.Wait()
	}
}

// completeRequest applies the results of r, after those of the requests that were sent before it.
func (s *sender) completeRequest(r *request) {
	for s.inFlight[0] != r {
		s.requestDone.Wait()
	}
	s.workerWoken = true
	for i := range r.batches {
		s.p.completeAttempt(r.batches[i].pendingBatch, r.batches[i].attempt, s)
	}
	r.reset()
	s.inFlight = slices.Delete(s.inFlight, 0, 1)
	s.requestDone.Broadcast()
}
