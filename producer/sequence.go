package producer

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// identity is the producer's id, and the newest epoch that it has used.
// Without transactions, a producer raises its epoch by itself.
type identity struct {
	id    int64
	epoch int16
	known bool

	requesting bool
	failures   int
	err        error // of the last request for an id
}

// sequence numbers a partition's batches, so that a broker can tell a retry
// from a new batch and sees a gap.
//
// A run is a series of batches numbered from 0 under one id and epoch. A batch
// that fails would leave a gap, so it ends the run. The batches behind it are
// numbered again in the next run, except those that may have been written:
// only their old number can tell.
type sequence struct {
	run     int // counts from 1
	running bool
	next    batch.Producer
}

func (b *pendingBatch) keepsSequence() bool {
	s := &b.part.sequence
	return b.run != 0 && (s.running && b.run == s.run || b.writeState != notWritten)
}

// endRun ends the run that b belongs to, unless that is over already.
func (part *partition) endRun(b *pendingBatch) {
	if b.run == part.sequence.run {
		part.sequence.running, part.pipelining = false, false
	}
}

// canAssignSequence asks for a producer id if b has to wait for one.
func (p *Producer) canAssignSequence(part *partition, b *pendingBatch) bool {
	if p.txnManager != nil {
		return p.canSendInTransaction(part)
	}
	s, self := &part.sequence, &p.identity
	if s.running || !p.cfg.idempotent() || b.keepsSequence() {
		return true
	}
	if self.known && s.run > 0 && s.next.ID == self.id && s.next.Epoch == self.epoch {
		self.bumpEpoch()
	}
	if !self.known && !self.requesting {
		self.requesting = true
		failures := self.failures
		p.spawn(func() { p.requestProducerID(failures) })
	}
	return self.known
}

// bumpEpoch moves to an epoch that no partition has used, or gives up an id that has none left.
func (id *identity) bumpEpoch() {
	if id.epoch == math.MaxInt16 {
		id.known = false
	} else {
		id.epoch++
	}
}

// assignSequence must follow canAssignSequence.
func (p *Producer) assignSequence(part *partition, b *pendingBatch) {
	if !p.cfg.idempotent() {
		b.number = batch.NoProducer()
		return
	}
	if b.keepsSequence() {
		return
	}
	s := &part.sequence
	if !s.running {
		*s = sequence{run: s.run + 1, running: true, next: batch.Producer{ID: p.identity.id, Epoch: p.identity.epoch}}
	}
	if p.txnManager != nil {
		p.txnManager.txn.knownToBrokers = true
	}
	b.number, b.run = s.next, s.run
	s.next.Sequence = batch.AddSequence(s.next.Sequence, b.count)
}

// requestProducerID makes one attempt. Marking the partitions ready again starts the next, if one is needed.
func (p *Producer) requestProducerID(failures int) {
	var resp *kmsg.InitProducerIDResponse
	err := p.client.Pause(p.lifetime, failures)
	if err == nil {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionTimeoutMillis = math.MaxInt32
		resp, err = client.DoAny(p.lifetime, p.client, req, func(resp *kmsg.InitProducerIDResponse) error {
			return errcode.Decode(resp.ErrorCode, nil)
		})
	}

	p.mu.Lock()
	defer p.unlockAndWake()
	if err == nil {
		p.identity = identity{id: resp.ProducerID, epoch: resp.ProducerEpoch, known: true}
		p.markAllReady()
		return
	}
	err = fmt.Errorf("get a producer id: %w", err)
	p.identity = identity{failures: failures + 1, err: err}
	if !client.Retriable(err) || errors.Is(err, rillog.ErrStorage) {
		for _, part := range slices.Clone(p.active) {
			for len(part.queue) > 0 && !part.sequence.running && !part.queue[0].keepsSequence() {
				p.fail(part, err)
			}
		}
	}
	p.markAllReady()
}
