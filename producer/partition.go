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
	// leaderFromHint says that a refusal named the leader, so metadata may yet name an earlier one. A failure ends it.
	leaderFromHint bool
	// hintedEpoch is that of the last such leader. Each is tried once, as a change of leader skips the backoff.
	hintedEpoch int32

	queue    []*pendingBatch
	open     *pendingBatch // the last of queue, while it takes records
	lastSize int           // of the latest batch, as a guess at the next
	activeAt int           // its place in Producer.active, while queue is not empty

	readyOn *sender // the sender whose readyPartitions has this one, if any
	// next indexes the batch to send next. It goes back to 0 once nothing is in flight.
	next          int
	inFlight      int
	inFlightOn    *sender // the sender of the batches in flight
	inFlightEpoch int32   // of the leader that they were sent to
	// pipelining allows several batches in flight. It needs an acknowledgement
	// in this run of sequence numbers, since a broker that does not know the producer may accept the
	// second batch after refusing the first. Any failure ends it.
	pipelining bool
	failures   int       // in a row
	cause      error     // of the last failed attempt, until one succeeds
	retryAt    time.Time // zero unless backing off

	sequence sequence
	// The latest transactions that have asked the coordinator to add the partition, and been answered.
	requestedBy, addedTo *transaction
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

// slowSender returns the sender whose broker is slow to answer, if that holds the partition up.
func (part *partition) slowSender(now time.Time) *sender {
	s := part.leader
	if part.inFlight > 0 {
		s = part.inFlightOn
	}
	if s == nil || !s.overdue(now) {
		return nil
	}
	return s
}

// sendable returns the batch that may be sent now, if there is one.
func (p *Producer) sendable(part *partition) *pendingBatch {
	if part.next >= len(part.queue) || part.leader == nil || !part.retryAt.IsZero() {
		return nil
	}
	if part.inFlight > 0 && (!part.pipelining || part.inFlightOn != part.leader) {
		return nil
	}
	b := part.queue[part.next]
	if !b.due && p.flushing == 0 || !p.canAssignSequence(part, b) {
		return nil
	}
	return b
}

// markReady adds a partition to its leader's readyPartitions if it has a batch to send.
// A request looks only at those, so idle partitions cost nothing.
func (p *Producer) markReady(part *partition) {
	if part.readyOn != nil || p.stopped || p.sendable(part) == nil {
		return
	}
	s := part.leader
	part.readyOn = s
	s.readyPartitions = append(s.readyPartitions, part)
	for _, b := range part.queue[part.next:] {
		if s.waiting += b.size; s.waiting >= backlogBytes {
			break
		}
	}
	s.wakeWorker()
}

func (p *Producer) markAllReady() {
	for _, part := range p.active {
		p.markReady(part)
	}
}

// markInFlight hands the partition's next batch to a request.
func (p *Producer) markInFlight(part *partition, b *pendingBatch, s *sender) {
	if part.open == b {
		part.open = nil
	}
	p.assignSequence(part, b)
	b.inFlight, b.due = true, true
	part.lastSize = b.size
	part.next++
	part.inFlight++
	part.inFlightOn, part.inFlightEpoch = s, part.leaderEpoch
}

// finish gives the first batch its outcome. If that came in a response to sender s, its next
// request waits for the Sends that this wakes: see sender.returningSends.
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
		w.completed, w.pos, w.err, w.sender = true, b.position(w.index), err, s
		w.next, p.woken = p.woken, w
		if s != nil {
			s.returningSends.Add(1)
		}
	}
	p.unreported.add(b.unreported, err)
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
	if p.txnManager == nil {
		p.failFirstBatch(part, cause)
		return
	}
	p.failTransaction(part.explain(cause))
}

func (p *Producer) failFirstBatch(part *partition, cause error) {
	b := part.queue[0]
	if p.txnManager == nil {
		if b.inFlight || b.writeState != notWritten {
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
