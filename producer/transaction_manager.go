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

// txnManager is a transactional producer's state with its coordinator, which alone
// gives it epochs. It is guarded by Producer.mu.
//
// Requests that change that state run on goroutines of the producer, and are repeated until
// they are answered. So a caller that gives up leaves nothing half done.
type txnManager struct {
	coordinator client.Target
	txn         *transaction // the latest
	// v2 is KIP-890: each end raises the epoch, and brokers add partitions to the transaction themselves.
	v2 bool
	// stale is set while the next transaction needs a new epoch.
	stale        bool
	epochRequest *epochRequest // the one under way
	fenced       error
	lastErr      error     // of the last request, if it is being repeated
	callsDone    sync.Cond // signalled when one of a transaction's calls ends
}

type epochRequest struct {
	done chan struct{}
	err  error
}

// retryCoordinator repeats try for as long as its error is retriable and the producer runs.
func (p *Producer) retryCoordinator(try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		again := retriable(err) && p.lifetime.Err() == nil
		p.mu.Lock()
		if p.txnManager.lastErr = nil; again {
			p.txnManager.lastErr = err
		}
		p.mu.Unlock()
		if again {
			if err = p.client.Sleep(p.lifetime, client.Poll(failures)); err == nil {
				continue
			}
		}
		if err != nil && p.lifetime.Err() != nil {
			return context.Cause(p.lifetime)
		}
		return err
	}
}

// requestEpoch asks for an epoch, unless that is under way. It needs mu, and a producer that has not stopped.
func (p *Producer) requestEpoch() *epochRequest {
	s := p.txnManager
	if s.epochRequest != nil {
		return s.epochRequest
	}
	r, was := &epochRequest{done: make(chan struct{})}, p.identity
	s.epochRequest = r
	p.spawn(func() {
		defer close(r.done)
		var (
			now identity
			v2  bool
		)
		r.err = p.retryCoordinator(func() (err error) {
			if v2, err = p.supportsTransactionsV2(); err == nil {
				now, err = p.initProducerID(was)
			}
			return err
		})
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.epochRequest = nil; r.err == nil {
			p.identity, s.v2, s.stale = now, v2, false
		} else if errcode.IsAny(r.err, rillog.ErrProducerFenced, rillog.ErrInvalidProducerEpoch, rillog.ErrInvalidProducerIDMapping) {
			r.err = p.fence()
		}
	})
	return r
}

// fence needs mu.
func (p *Producer) fence() error {
	p.txnManager.fenced = fmt.Errorf("transactional id %q: %w", p.cfg.TransactionalID, rillog.ErrProducerFenced)
	return p.txnManager.fenced
}

func (p *Producer) supportsTransactionsV2() (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "rillog", "1"
	resp, err := client.Do(p.lifetime, p.client, p.txnManager.coordinator, req, func(resp *kmsg.ApiVersionsResponse) error {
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

// initProducerID names the epoch that it replaces, so that a fenced producer cannot take the id back.
func (p *Producer) initProducerID(was identity) (identity, error) {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &p.cfg.TransactionalID, int32(p.cfg.TransactionTimeout.Milliseconds())
	if was.known {
		req.ProducerID, req.ProducerEpoch = was.id, was.epoch
	}
	resp, err := client.Do(p.lifetime, p.client, p.txnManager.coordinator, req, func(resp *kmsg.InitProducerIDResponse) error {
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

// endTransaction starts the end of a transaction: a commit, unless it has a failure. It needs mu.
func (p *Producer) endTransaction(t *transaction) {
	if t.phase >= ending {
		return
	}
	t.phase = ending
	if t.failure != nil {
		p.failTransaction(t.failure)
		p.unreported = new(failureReport) // those records count for nothing now
	}
	if p.stopped {
		p.setAbortCause(t, p.refusal)
		t.finish(aborted(t.failure))
		return
	}
	p.spawn(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for t.calls > 0 {
			p.txnManager.callsDone.Wait()
		}
		t.finish(p.commitOrAbort(t))
	})
}

func (t *transaction) finish(outcome error) {
	t.phase, t.outcome = ended, outcome
	close(t.done)
}

// commitOrAbort releases mu while it waits.
func (p *Producer) commitOrAbort(t *transaction) (outcome error) {
	s := p.txnManager
	if t.committing = t.failure == nil; t.committing {
		if !t.knownToBrokers {
			return nil
		}
		outcomeUnknown, err := p.sendEndTxn(true)
		switch {
		case err == nil:
			return nil
		case outcomeUnknown:
			// Whichever way it went, it is over by the time that a new epoch is granted.
			s.stale = true
			if errors.Is(err, rillog.ErrProducerFenced) {
				err = p.fence()
			}
			return client.Unknown(err)
		}
		t.failure = err
	}
	if !t.knownToBrokers {
		return aborted(t.failure)
	}
	_, err := p.sendEndTxn(false)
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

// sendEndTxn releases mu while it waits. It sets outcomeUnknown if an attempt that failed may have taken effect.
func (p *Producer) sendEndTxn(commit bool) (outcomeUnknown bool, err error) {
	s := p.txnManager
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = p.cfg.TransactionalID, p.identity.id, p.identity.epoch, commit
	v2 := s.v2
	p.mu.Unlock()
	var resp *kmsg.EndTxnResponse
	err = p.retryCoordinator(func() error {
		if _, err := p.client.Resolve(p.lifetime, s.coordinator); err != nil {
			return err
		}
		wire.UseTransactionsV2(req, v2)
		resp, err = client.Do(p.lifetime, p.client, s.coordinator, req, func(resp *kmsg.EndTxnResponse) error {
			return errcode.Decode(resp.ErrorCode, nil)
		})
		// A coordinator that says it has moved may have logged the decision first.
		refused := resp != nil && errcode.IsAny(err, rillog.ErrConcurrentTransactions, rillog.ErrCoordinatorLoading, rillog.ErrProducerFenced, rillog.ErrInvalidProducerEpoch,
			rillog.ErrInvalidTransactionState, rillog.ErrInvalidProducerIDMapping, rillog.ErrTxnAbortable, rillog.ErrTransactionalIDAuthorizationFailed)
		outcomeUnknown = outcomeUnknown || err != nil && !refused
		return err
	})
	p.mu.Lock()
	if err == nil && v2 {
		p.identity = identity{id: resp.ProducerID, epoch: resp.ProducerEpoch, known: true}
	}
	return outcomeUnknown, err
}
