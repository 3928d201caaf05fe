package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// session is a transactional producer's standing with its coordinator, which
// alone gives it epochs. It is guarded by Producer.mu.
//
// Requests that change the standing run on goroutines of the producer, and are
// repeated until they are answered. So a caller that gives up leaves nothing half done.
type session struct {
	coordinator client.Target
	txn         *transaction // the latest
	// v2 is KIP-890: each end raises the epoch, and brokers add partitions to the transaction themselves.
	v2 bool
	// stale is set while the next transaction needs a new epoch.
	stale   bool
	renewal *renewal // the one under way
	fenced  error
	setback error     // of the last request, if it is being repeated
	quiet   sync.Cond // announces that a transaction's calls have ended
}

type renewal struct {
	done chan struct{}
	err  error
}

// persist repeats try for as long as its failure may pass and the producer runs.
func (p *Producer) persist(try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		again := mayPass(err) && p.life.Err() == nil
		p.mu.Lock()
		if p.session.setback = nil; again {
			p.session.setback = err
		}
		p.mu.Unlock()
		if again {
			if err = p.client.Sleep(p.life, client.Poll(failures)); err == nil {
				continue
			}
		}
		if err != nil && p.life.Err() != nil {
			return context.Cause(p.life)
		}
		return err
	}
}

// renew asks for an epoch, unless that is under way. It needs mu, and a producer that has not stopped.
func (p *Producer) renew() *renewal {
	s := p.session
	if s.renewal != nil {
		return s.renewal
	}
	r, was := &renewal{done: make(chan struct{})}, p.identity
	s.renewal = r
	p.spawn(func() {
		defer close(r.done)
		var (
			now identity
			v2  bool
		)
		r.err = p.persist(func() (err error) {
			if v2, err = p.offersV2(); err == nil {
				now, err = p.askForEpoch(was)
			}
			return err
		})
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.renewal = nil; r.err == nil {
			p.identity, s.v2, s.stale = now, v2, false
		} else if errcode.IsAny(r.err, rillog.ErrProducerFenced, rillog.ErrInvalidProducerEpoch, rillog.ErrInvalidProducerIDMapping) {
			r.err = p.fence()
		}
	})
	return r
}

// fence needs mu.
func (p *Producer) fence() error {
	p.session.fenced = fmt.Errorf("transactional id %q: %w", p.cfg.TransactionalID, rillog.ErrProducerFenced)
	return p.session.fenced
}

func (p *Producer) offersV2() (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "rillog", "1"
	resp, err := client.Do(p.life, p.client, p.session.coordinator, req, func(resp *kmsg.ApiVersionsResponse) error {
		return errcode.Decode(resp.ErrorCode, nil)
	})
	if err != nil {
		return false, err
	}
	for _, feature := range resp.FinalizedFeatures {
		if feature.Name == "transaction.version" {
			return feature.MaxVersionLevel >= 2, nil
		}
	}
	return false, nil
}

// askForEpoch names the epoch that it replaces, so that a fenced producer cannot take the id back.
func (p *Producer) askForEpoch(was identity) (identity, error) {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &p.cfg.TransactionalID, int32(p.cfg.TransactionTimeout.Milliseconds())
	if was.known {
		req.ProducerID, req.ProducerEpoch = was.id, was.epoch
	}
	resp, err := client.Do(p.life, p.client, p.session.coordinator, req, func(resp *kmsg.InitProducerIDResponse) error {
		return errcode.Decode(resp.ErrorCode, nil)
	})
	switch {
	case errors.Is(err, rillog.ErrInvalidTransactionTimeout):
		return was, fmt.Errorf("%w: TransactionTimeout is %v, which is over the broker's transaction.max.timeout.ms", err, p.cfg.TransactionTimeout)
	case err != nil:
		return was, err
	}
	return identity{id: resp.ProducerID, epoch: resp.ProducerEpoch, known: true}, nil
}

// conclude starts the end of a transaction: a commit, unless it has a failure. It needs mu.
func (p *Producer) conclude(t *transaction) {
	if t.phase >= ending {
		return
	}
	t.phase = ending
	if t.failure != nil {
		p.spoil(t.failure)
		p.unheard = new(report) // those records count for nothing now
	}
	if p.stopped {
		p.doom(t, p.refusal)
		t.finish(aborted(t.failure))
		return
	}
	p.spawn(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for t.calls > 0 {
			p.session.quiet.Wait()
		}
		t.finish(p.settleTransaction(t))
	})
}

func (t *transaction) finish(outcome error) {
	t.phase, t.outcome = ended, outcome
	close(t.done)
}

// settleTransaction lets go of mu while it waits.
func (p *Producer) settleTransaction(t *transaction) (outcome error) {
	s := p.session
	if t.committing = t.failure == nil; t.committing {
		if !t.touched {
			return nil
		}
		unsure, err := p.tellEnd(true)
		switch {
		case err == nil:
			return nil
		case unsure:
			// Whichever way it went, it is over by the time that a new epoch is granted.
			s.stale = true
			if errors.Is(err, rillog.ErrProducerFenced) {
				err = p.fence()
			}
			return client.Unknown(err)
		}
		t.failure = err
	}
	if !t.touched {
		return aborted(t.failure)
	}
	_, err := p.tellEnd(false)
	// Under the older protocol only a new epoch shuts out late requests, and mends the sequences.
	s.stale = s.stale || err != nil || !s.v2
	if errors.Is(err, rillog.ErrProducerFenced) {
		return aborted(p.fence())
	}
	if errcode.IsAny(t.failure, rillog.ErrInvalidProducerEpoch, rillog.ErrInvalidTransactionState, rillog.ErrProducerFenced) {
		// The abort met no fence, so no other producer has taken over.
		return aborted(fmt.Errorf("%w: the coordinator had ended it, as it does after TransactionTimeout (%v)", rillog.ErrTimeout, p.cfg.TransactionTimeout))
	}
	return aborted(t.failure)
}

// tellEnd lets go of mu. Unsure says that an attempt that failed may have taken effect.
func (p *Producer) tellEnd(commit bool) (unsure bool, err error) {
	s := p.session
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = p.cfg.TransactionalID, p.identity.id, p.identity.epoch, commit
	v2 := s.v2
	p.mu.Unlock()
	var resp *kmsg.EndTxnResponse
	err = p.persist(func() error {
		if _, err := p.client.Resolve(p.life, s.coordinator); err != nil {
			return err
		}
		wire.UseTransactionsV2(req, v2)
		resp, err = client.Do(p.life, p.client, s.coordinator, req, func(resp *kmsg.EndTxnResponse) error {
			return errcode.Decode(resp.ErrorCode, nil)
		})
		// A coordinator that says it has moved may have logged the decision first.
		refused := resp != nil && errcode.IsAny(err, rillog.ErrConcurrentTransactions, rillog.ErrCoordinatorLoading, rillog.ErrProducerFenced, rillog.ErrInvalidProducerEpoch,
			rillog.ErrInvalidTransactionState, rillog.ErrInvalidProducerIDMapping, rillog.ErrTxnAbortable, rillog.ErrTransactionalIDAuthorizationFailed)
		unsure = unsure || err != nil && !refused
		return err
	})
	p.mu.Lock()
	if err == nil && v2 {
		p.identity = identity{id: resp.ProducerID, epoch: resp.ProducerEpoch, known: true}
	}
	return unsure, err
}
