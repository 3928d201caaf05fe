package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
)

// phase is how far a transaction has come. It never goes back.
type phase int8

const (
	accepting phase = iota // it takes records and offsets
	draining               // Commit waits for the records that were accepted
	ending                 // a goroutine of the producer is telling the coordinator
	ended
)

// transaction is guarded by Producer.mu.
type transaction struct {
	phase phase
	// failure is why the transaction cannot commit.
	failure error
	// knownToBrokers is set once a request of the transaction may have reached a broker.
	knownToBrokers bool
	// calls counts the requests under way that add partitions or offsets. The end waits for them.
	calls int

	// These are for the protocol before KIP-890, where the producer adds each partition and group by a request of its own.
	partitionsToAdd  []*partition
	addingPartitions bool
	groups           []string

	committing bool          // the coordinator was, or will be, asked to commit
	outcome    error         // of a commit, set before done is closed
	done       chan struct{} // closed at the end
	// outcomePending is set while a Commit has returned without the outcome.
	outcomePending bool
}

var (
	errNotTransactional = fmt.Errorf("%w: a transaction needs a TransactionalID (transactional.id)", rillog.ErrInvalidConfig)
	errNoTransaction    = fmt.Errorf("%w: no transaction is open", rillog.ErrInvalidTransactionState)
	errStillOpen        = fmt.Errorf("%w: a transaction is open already", rillog.ErrInvalidTransactionState)
	errCommitUnderWay   = fmt.Errorf("%w: the transaction is being committed", rillog.ErrInvalidTransactionState)
)

func aborted(cause error) error {
	if errors.Is(cause, rillog.ErrTransactionAborted) {
		return cause
	}
	return &abortedError{cause}
}

// abortedError hides that its cause may be an unknown outcome: whatever was written does not count.
type abortedError struct{ cause error }

func (e *abortedError) Error() string {
	return rillog.ErrTransactionAborted.Error() + ": " + e.cause.Error()
}

func (e *abortedError) Unwrap() error { return rillog.ErrTransactionAborted }

func (e *abortedError) Is(kind error) bool {
	return kind != rillog.ErrOutcomeUnknown && errors.Is(e.cause, kind)
}

// unusable says why the producer can have no transaction. It needs mu.
func (p *Producer) unusable() error {
	switch {
	case p.txnManager == nil:
		return errNotTransactional
	case p.refusal != nil:
		return p.refusal
	}
	return p.txnManager.fenced
}

// openTransaction returns the transaction if it takes records and offsets. It needs mu.
func (p *Producer) openTransaction() (*transaction, error) {
	if err := p.unusable(); err != nil {
		return nil, err
	}
	switch t := p.txnManager.txn; {
	case t == nil || t.phase != accepting:
		return nil, errNoTransaction
	case t.failure != nil:
		return nil, aborted(t.failure)
	default:
		return t, nil
	}
}

// bindToTransaction keeps a send that has waited from slipping into the next transaction. It needs mu.
func (p *Producer) bindToTransaction(out *outgoing) error {
	t, err := p.openTransaction()
	if err == nil && out.txn != nil && out.txn != t {
		return errNoTransaction
	}
	out.txn = t
	return err
}

// Begin opens a transaction, which takes the sends of all goroutines until
// Commit or Abort. It first waits until the last one has ended.
//
// A producer's first Begin fences any earlier producer with the same
// TransactionalID, and aborts the transaction that it left open.
func (p *Producer) Begin(ctx context.Context) error {
	if err := p.begin(ctx); err != nil {
		return fmt.Errorf("begin transaction: %w", err)
	}
	return nil
}

func (p *Producer) begin(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if err := errors.Join(ctx.Err(), p.unusable()); err != nil {
			return err
		}
		switch s := p.txnManager; {
		case s.txn != nil && s.txn.phase < ending:
			return errStillOpen
		case s.txn != nil && s.txn.phase == ending:
			if err := p.awaitCoordinator(ctx, s.txn.done); err != nil {
				return err
			}
		case s.stale || s.epochRequest != nil:
			r := p.requestEpoch()
			if err := p.awaitCoordinator(ctx, r.done); err != nil {
				return err
			}
			if r.err != nil {
				return r.err
			}
		default:
			s.txn = &transaction{done: make(chan struct{})}
			return nil
		}
	}
}

// awaitCoordinator releases mu until done, for at most DeliveryTimeout.
func (p *Producer) awaitCoordinator(ctx context.Context, done <-chan struct{}) (err error) {
	timer := time.NewTimer(p.cfg.DeliveryTimeout)
	defer timer.Stop()
	p.unlockAndWake()
	select {
	case <-done:
	case <-ctx.Done():
		err = ctx.Err()
	case <-timer.C:
		err = fmt.Errorf("%w: no answer from the coordinator within delivery.timeout.ms (%v)", rillog.ErrTimeout, p.cfg.DeliveryTimeout)
	}
	p.mu.Lock()
	if chans.Closed(done) {
		return nil
	}
	if last := p.txnManager.lastErr; last != nil {
		return fmt.Errorf("%w, after: %w", err, last)
	}
	return err
}

// Commit flushes the transaction's records and commits it. The transaction is
// then over, in one of three ways:
//
//   - With no error, it is committed.
//   - With [rillog.ErrTransactionAborted], it never will be.
//   - With [rillog.ErrOutcomeUnknown], the producer goes on trying to commit it.
//     Until the next Begin, another Commit waits for the outcome.
func (p *Producer) Commit(ctx context.Context) error {
	if err := p.commit(ctx); err != nil {
		return fmt.Errorf("commit transaction: %w", err)
	}
	return nil
}

func (p *Producer) commit(ctx context.Context) error {
	p.mu.Lock()
	defer p.unlockAndWake()
	if p.txnManager == nil {
		return errNotTransactional
	}
	t := p.txnManager.txn
	switch {
	case t != nil && t.outcomePending:
	case t == nil || t.phase != accepting:
		if err := p.unusable(); err != nil {
			return err
		}
		return errNoTransaction
	default:
		t.phase = draining
		if t.failure == nil {
			p.unlockAndWake()
			err := p.flush(ctx)
			p.mu.Lock()
			p.setAbortCause(t, errors.Join(err, p.refusal))
		}
		p.endTransaction(t)
	}
	err := p.awaitCoordinator(ctx, t.done)
	switch {
	case err == nil:
		t.outcomePending = errors.Is(t.outcome, rillog.ErrOutcomeUnknown)
		return t.outcome
	case t.failure != nil:
		t.outcomePending = false
		return aborted(t.failure)
	}
	t.outcomePending = true
	return client.Unknown(err)
}

// Abort ends the transaction without effect, and fails the records that it still
// holds with [rillog.ErrTransactionAborted]. If ctx ends first, the producer
// completes the abort by itself. With no transaction open it does nothing, so it can be deferred.
//
// It cannot undo a Commit, and reports [rillog.ErrInvalidTransactionState] after one whose outcome is unknown.
func (p *Producer) Abort(ctx context.Context) error {
	if err := p.abort(ctx); err != nil {
		return fmt.Errorf("abort transaction: %w", err)
	}
	return nil
}

func (p *Producer) abort(ctx context.Context) error {
	p.mu.Lock()
	defer p.unlockAndWake()
	if p.txnManager == nil {
		return errNotTransactional
	}
	switch t := p.txnManager.txn; {
	case t == nil:
		return nil
	case t.phase < ending:
		p.setAbortCause(t, rillog.ErrTransactionAborted)
		p.endTransaction(t)
	case t.failure == nil && (t.outcomePending || t.phase == ending):
		return errCommitUnderWay
	}
	return p.awaitCoordinator(ctx, p.txnManager.txn.done)
}

// Transact runs do as a transaction. It commits if do returns nil, with the
// results of Commit. Otherwise, and after a panic, it aborts and returns do's error.
func (p *Producer) Transact(ctx context.Context, do func(context.Context) error) (err error) {
	if err := p.Begin(ctx); err != nil {
		return err
	}
	succeeded := false
	defer func() {
		if !succeeded {
			_ = p.Abort(ctx) // it can fail only to wait
			err = p.explainFence(err)
		}
	}()
	if err := do(ctx); err != nil {
		return err
	}
	succeeded = true
	return p.Commit(ctx)
}

// explainFence adds what an abort found out: a send cannot tell a fence from a timeout.
func (p *Producer) explainFence(err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fenced := p.txnManager.fenced; fenced != nil && err != nil && !errors.Is(err, fenced) {
		return fmt.Errorf("%w: %w", fenced, err)
	}
	return err
}

// setAbortCause keeps a transaction from committing, unless cause is nil or it is too late. It needs mu.
func (p *Producer) setAbortCause(t *transaction, cause error) {
	if cause != nil && t.failure == nil && !t.committing {
		t.failure = cause
	}
}

// closeTransaction aborts one that is open, and waits for one that is ending.
func (p *Producer) closeTransaction(ctx context.Context) error {
	p.mu.Lock()
	defer p.unlockAndWake()
	if p.txnManager == nil || p.txnManager.txn == nil {
		return nil
	}
	t := p.txnManager.txn
	if t.phase < ending {
		p.setAbortCause(t, errProducerClosed)
		p.endTransaction(t)
	}
	return p.awaitCoordinator(ctx, t.done)
}
