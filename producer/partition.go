package producer

import (
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog/internal/client"
)

// partition queues the batches of one partition. They get their outcomes in
// order, so only the first can finish.
type partition struct {
	topic       *topic
	leaderEpoch int32
	index       int32
	leader      *sender // nil while there is none
	replicated  bool

	queue    []*pending
	open     *pending // the last of queue, while it takes records
	lastSize int      // of the latest batch, as a guess at the next
	activeAt int      // its place in Producer.active, while queue is not empty

	offeredTo *sender // whose next request will ask for a batch
	// next indexes the batch to send next. It goes back to 0 once nothing is in flight.
	next     int
	inFlight int
	via      *sender // what carries those in flight
	viaEpoch int32   // of the leader that they were sent to
	// pipelining allows several batches in flight. It needs an acknowledgement
	// in this run, since a broker that does not know the producer may accept the
	// second batch after refusing the first. Any failure ends it.
	pipelining bool
	failures   int       // in a row
	cause      error     // of the last failed attempt, until one succeeds
	retryAt    time.Time // zero unless backing off

	sequence sequence
	// The latest transactions that have asked the coordinator to add the partition, and been answered.
	wantedBy, enlistedIn *transaction
}

func (p *Producer) activate(part *partition) {
	part.activeAt = len(p.active)
	p.active = append(p.active, part)
}

func (p *Producer) deactivate(part *partition) {
	last := len(p.active) - 1
	moved := p.active[last]
	p.active[part.activeAt], moved.activeAt = moved, part.activeAt
	p.active[last] = nil
	p.active = p.active[:last]
}

// waitsFor returns the sender whose broker is slow to answer, if that holds the partition up.
func (part *partition) waitsFor(now time.Time) *sender {
	s := part.leader
	if part.inFlight > 0 {
		s = part.via
	}
	if s == nil || !s.overdue(now) {
		return nil
	}
	return s
}

// sendable returns the batch that may be sent now, if there is one.
func (p *Producer) sendable(part *partition) *pending {
	if part.next >= len(part.queue) || part.leader == nil || !part.retryAt.IsZero() {
		return nil
	}
	if part.inFlight > 0 && (!part.pipelining || part.via != part.leader) {
		return nil
	}
	b := part.queue[part.next]
	if !b.due && p.flushing == 0 || !p.canNumber(part, b) {
		return nil
	}
	return b
}

// offer puts a partition on its leader's list if it has a batch to send. Only
// such partitions are looked at, so idle ones cost a request nothing.
func (p *Producer) offer(part *partition) {
	if part.offeredTo != nil || p.stopped || p.sendable(part) == nil {
		return
	}
	s := part.leader
	part.offeredTo = s
	s.offered = append(s.offered, part)
	for _, b := range part.queue[part.next:] {
		if s.waiting += b.size; s.waiting >= pipelineBytes {
			break
		}
	}
	s.kick()
}

func (p *Producer) offerAll() {
	for _, part := range p.active {
		p.offer(part)
	}
}

// lend hands the partition's next batch to a request.
func (p *Producer) lend(part *partition, b *pending, s *sender) {
	if part.open == b {
		part.open = nil
	}
	p.number(part, b)
	b.lent, b.due = true, true
	part.lastSize = b.size
	part.next++
	part.inFlight++
	part.via, part.viaEpoch = s, part.leaderEpoch
}

// finish gives the first batch its outcome. If a sender brought that, its next
// request waits for the Sends that this wakes.
func (p *Producer) finish(part *partition, offset int64, err error, s *sender) {
	b := part.queue[0]
	part.queue = slices.Delete(part.queue, 0, 1)
	part.next = max(part.next-1, 0)
	if part.open == b {
		part.open = nil
	}
	if len(part.queue) == 0 {
		p.deactivate(part)
		part.retryAt, part.cause = time.Time{}, nil
	}

	b.finished, b.offset, b.err = true, offset, err
	for _, w := range b.waiters {
		if w.abandoned {
			continue
		}
		w.settled, w.pos, w.err, w.sender = true, b.position(w.index), err, s
		w.next, p.woken = p.woken, w
		if s != nil {
			s.leaving.Add(1)
		}
	}
	p.unheard.add(b.unheard, err)
	if p.draining {
		p.undelivered.Add(int(b.count)-len(b.waiters), err)
	}
	for _, f := range b.flushes {
		f.countDown()
	}
	if len(b.callbacks) > 0 {
		p.queueCallbacks(b)
	} else {
		p.release(b)
	}
}

// fail gives up on the first batch, and with it on a transaction and all its batches.
func (p *Producer) fail(part *partition, cause error) {
	if p.session == nil {
		p.giveUp(part, cause)
		return
	}
	p.spoil(part.explain(cause))
}

func (p *Producer) giveUp(part *partition, cause error) {
	b := part.queue[0]
	if p.session == nil {
		if b.lent || b.doubt != unwritten {
			cause = client.Unknown(cause)
		}
		cause = part.explain(cause)
	}
	part.endRun(b)
	p.finish(part, -1, cause, nil)
}

func (part *partition) explain(cause error) error {
	return fmt.Errorf("send to topic %q, partition %d: %w", part.topic.name, part.index, cause)
}

func (p *Producer) failAll(part *partition, cause error) {
	for len(part.queue) > 0 {
		p.fail(part, cause)
	}
}
