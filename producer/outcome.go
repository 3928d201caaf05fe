package producer

import (
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// attempt is the result of sending a batch once.
type attempt struct {
	offset     int64
	err        error
	writeState writeState
	// leader is the one that a refusal names (KIP-951), or nil.
	leader *client.Partition
}

// attemptFromResponse reads a broker's answer for one batch.
func attemptFromResponse(offset int64, code int16, message *string) attempt {
	err := errcode.Decode(code, message)
	switch {
	case err == nil:
		return attempt{offset: offset}
	case errors.Is(err, rillog.ErrDuplicateSequence): // written, too long ago to say where
		return attempt{offset: -1}
	case errors.Is(err, rillog.ErrOutcomeUnknown):
		return attempt{err: err, writeState: maybeWritten}
	case errors.Is(err, rillog.ErrDiskFull):
		return attempt{err: err}
	case errcode.IsAny(err, rillog.ErrTimeout, rillog.ErrNotEnoughReplicasAfterAppend, rillog.ErrStorage, rillog.ErrNetwork, rillog.ErrUnknownServer):
		return attempt{err: err, writeState: maybeWritten}
	case errors.Is(err, rillog.ErrNotLeader):
		return attempt{err: err, writeState: notLeader}
	}
	return attempt{err: err}
}

// completeAttempt applies the result of one attempt at a batch. Requests complete in the order they were sent.
func (p *Producer) completeAttempt(b *pendingBatch, a attempt, s *sender) {
	part := b.part
	if !b.finished { // else it timed out meanwhile, and stays inFlight so that its buffer is not reused
		b.inFlight, b.writeState = false, max(b.writeState, a.writeState)
		switch {
		case b != part.queue[0]:
			part.completeBehindRetry(b, a)
		case a.err == nil:
			part.failures, part.cause = 0, nil
			part.pipelining = part.sequence.running && b.run == part.sequence.run
			p.finish(part, a.offset, nil, s)
		default:
			part.pipelining, part.cause = false, a.err
			part.leaderFromHint = false
			p.handleFailure(part, b, a.err)
			if a.leader != nil && a.leader.LeaderEpoch > max(part.leaderEpoch, part.hintedEpoch) && !p.stopped {
				part.leaderFromHint, part.hintedEpoch = true, a.leader.LeaderEpoch
				p.setLeader(part, *a.leader, time.Now())
			}
		}
	}
	if part.inFlight--; part.inFlight == 0 {
		part.next = 0
	}
	p.markReady(part)
}

// completeBehindRetry handles a batch behind one that must be sent again. It is sent
// again too. If it was written, the broker will then say where.
func (part *partition) completeBehindRetry(b *pendingBatch, a attempt) {
	part.pipelining = false
	if a.err != nil {
		return
	}
	b.writeState = maybeWritten
	for _, earlier := range part.queue {
		if earlier == b {
			break
		}
		earlier.overtaken = true
	}
}

// handleFailure decides what becomes of the partition's first batch.
func (p *Producer) handleFailure(part *partition, b *pendingBatch, err error) {
	t := part.topic
	switch {
	case p.txnManager == nil && b.run != 0 && errcode.IsAny(err, rillog.ErrOutOfOrderSequence, rillog.ErrUnknownProducerID, rillog.ErrInvalidProducerEpoch):
		// The broker does not expect this sequence number: a batch before it failed, the producer has been forgotten, or
		// the topic is a new one. Under a new number a batch that was written would be written again.
		if b.writeState == maybeWritten || b.overtaken {
			break
		}
		if part.sequence.running && b.run == part.sequence.run {
			p.lookUp(t)
			p.backOff(part)
		}
		part.endRun(b)
		b.run = 0
		return

	case b.count > 1 && errcode.IsAny(err, rillog.ErrRecordTooLarge, rillog.ErrRecordListTooLarge):
		t.shrinkBatches(b.size / 2)
		if err = p.split(part, t.batchSize); err == nil {
			return
		}

	case b.count > 1 && errcode.IsAny(err, rillog.ErrInvalidRecord, rillog.ErrInvalidTimestamp):
		// Halving finds the records at fault, and spares those that only share their batch.
		if err = p.split(part, b.size/2); err == nil {
			return
		}

	case errors.Is(err, rillog.ErrStorage) && !part.replicated:
		// No other replica can take over, and the disk will not mend itself.

	case errors.Is(err, rillog.ErrConcurrentTransactions): // the last transaction's markers are on their way
		part.failures++
		part.retryAt = time.Now().Add(client.Poll(part.failures))
		p.alarm.set(part.retryAt)
		return

	case retriable(err):
		p.lookUp(t)
		if b.retries < p.cfg.Retries && (p.cfg.Acks != AcksNone || b.writeState == notWritten) {
			b.retries++
			p.backOff(part)
			return
		}
	}
	p.fail(part, err)
}

// retriable looks past ErrOutcomeUnknown, which advises callers not to repeat a
// write but is no obstacle to a retry under the same number.
func retriable(err error) bool {
	if errors.Is(err, rillog.ErrOutcomeUnknown) {
		return errcode.Retriable(errcode.Decode(errcode.Of(err), nil))
	}
	return client.Retriable(err)
}

func (p *Producer) backOff(part *partition) {
	part.failures++
	part.retryAt = time.Now().Add(p.client.Backoff(part.failures + 1))
	// An attempt that the deadline cuts short would turn a refusal into an unknown outcome.
	b := part.queue[0]
	deadline := b.created.Add(p.cfg.DeliveryTimeout)
	if b.writeState == notWritten && deadline.Sub(part.retryAt) < min(p.cfg.DeliveryTimeout/20, time.Second) {
		part.retryAt = deadline
	}
	p.alarm.set(part.retryAt)
}

// expire fails the first batch for lack of time, and names what held it up.
func (p *Producer) expire(part *partition) {
	err := fmt.Errorf("%w: no acknowledgement within delivery.timeout.ms (%v)", rillog.ErrTimeout, p.cfg.DeliveryTimeout)
	p.fail(part, p.withCause(part, err))
}

func (p *Producer) withCause(part *partition, err error) error {
	for _, cause := range []error{part.cause, part.topic.err, p.identity.err} {
		if cause != nil {
			return fmt.Errorf("%w, after: %w", err, cause)
		}
	}
	return err
}
