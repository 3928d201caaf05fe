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

	asking   bool
	failures int
	err      error // of the last request for an id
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

func (b *pending) keepsNumber() bool {
	s := &b.part.sequence
	return b.run != 0 && (s.running && b.run == s.run || b.doubt != unwritten)
}

// endRun ends the run that b belongs to, unless that is over already.
func (part *partition) endRun(b *pending) {
	if b.run == part.sequence.run {
		part.sequence.running, part.pipelining = false, false
	}
}

// canNumber asks for a producer id if b has to wait for one.
func (p *Producer) canNumber(part *partition, b *pending) bool {
	if p.session != nil {
		return p.canJoin(part)
	}
	s, me := &part.sequence, &p.identity
	if s.running || !p.cfg.idempotent() || b.keepsNumber() {
		return true
	}
	if me.known && s.run > 0 && s.next.ID == me.id && s.next.Epoch == me.epoch {
		me.raise()
	}
	if !me.known && !me.asking {
		me.asking = true
		failures := me.failures
		p.spawn(func() { p.askForID(failures) })
	}
	return me.known
}

// raise moves to an epoch that no partition has used, or gives up an id that has none left.
func (me *identity) raise() {
	if me.epoch == math.MaxInt16 {
		me.known = false
	} else {
		me.epoch++
	}
}

// number must follow canNumber.
func (p *Producer) number(part *partition, b *pending) {
	if !p.cfg.idempotent() {
		b.number = batch.NoProducer()
		return
	}
	if b.keepsNumber() {
		return
	}
	s := &part.sequence
	if !s.running {
		*s = sequence{run: s.run + 1, running: true, next: batch.Producer{ID: p.identity.id, Epoch: p.identity.epoch}}
	}
	if p.session != nil {
		p.session.txn.touched = true
	}
	b.number, b.run = s.next, s.run
	s.next.Sequence = batch.AddSequence(s.next.Sequence, b.count)
}

// askForID makes one attempt. Offering the partitions again brings the next, if one is needed.
func (p *Producer) askForID(failures int) {
	var resp *kmsg.InitProducerIDResponse
	err := p.client.Pause(p.life, failures)
	if err == nil {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionTimeoutMillis = math.MaxInt32
		resp, err = client.Ask(p.life, p.client, req, func(resp *kmsg.InitProducerIDResponse) error {
			return errcode.Decode(resp.ErrorCode, nil)
		})
	}

	p.mu.Lock()
	defer p.unlock()
	if err == nil {
		p.identity = identity{id: resp.ProducerID, epoch: resp.ProducerEpoch, known: true}
		p.offerAll()
		return
	}
	err = fmt.Errorf("get a producer id: %w", err)
	p.identity = identity{failures: failures + 1, err: err}
	if !client.Retriable(err) || errors.Is(err, rillog.ErrStorage) {
		for _, part := range slices.Clone(p.active) {
			for len(part.queue) > 0 && !part.sequence.running && !part.queue[0].keepsNumber() {
				p.fail(part, err)
			}
		}
	}
	p.offerAll()
}
