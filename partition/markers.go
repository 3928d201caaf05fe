package partition

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// Guard says whether a transactional append must first be verified with its coordinator.
func (p *Replica) Guard(producerID int64, producerEpoch int16) (VerificationGuard, error) {
	from := batch.Producer{ID: producerID, Epoch: producerEpoch}
	_, _, epoch, err := p.asLeader(AnyEpoch)
	if err = cmp.Or(err, p.checkReplayed()); err != nil {
		return VerificationGuard{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.producers.checkEpoch(from.ID, from.Epoch); err != nil {
		return VerificationGuard{}, fmt.Errorf("%v: %w", p.name, err)
	}
	return p.producers.guard(from, epoch), nil
}

func (ps *producers) guard(from batch.Producer, leaderEpoch int32) VerificationGuard {
	g := VerificationGuard{Needed: true, LeaderEpoch: leaderEpoch, Marker: -1, CoordinatorEpoch: -1}
	if known := ps.byID[from.ID]; known != nil {
		g.Needed = !known.inTransaction() || known.epoch != from.Epoch
		g.Marker, g.CoordinatorEpoch = known.marker, known.coordinatorEpoch
	}
	return g
}

// checkTransaction applies the rules of transactions to a new batch of records.
func (ps *producers) checkTransaction(b batch.Batch, req AppendRequest, leaderEpoch int32) error {
	from := b.Producer()
	known := ps.byID[from.ID]
	if !b.Transactional() {
		if known != nil && known.inTransaction() {
			return fmt.Errorf("%w: producer %d has a transaction open, and the batch is not part of it", rillog.ErrInvalidTransactionState, from.ID)
		}
		return nil
	}
	switch now := ps.guard(from, leaderEpoch); {
	case known == nil && req.FreshEpoch && from.Sequence > 0:
		return fmt.Errorf("%w: a transaction of producer %d must begin at sequence 0, not %d", rillog.ErrOutOfOrderSequence, from.ID, from.Sequence)
	case !now.Needed || now == req.Guard:
		return nil
	case req.Guard.Needed && req.Guard.LeaderEpoch != leaderEpoch:
		return fmt.Errorf("%w: the leader changed while the transaction was verified", rillog.ErrNotLeader)
	}
	return fmt.Errorf("%w: producer %d has no transaction open here", rillog.ErrInvalidTransactionState, from.ID)
}

// End writes a transaction's marker, which holds once AwaitEnd has returned. Repeating it is harmless.
func (p *Replica) End(ctx context.Context, req MarkerRequest) (Appended, error) {
	if req.ProducerID < 0 || req.ProducerEpoch < 0 {
		return notAppended(), fmt.Errorf("%w: a marker needs a producer id and epoch", rillog.ErrInvalidRequest)
	}
	now := p.host.now().UnixMilli()
	return p.write(ctx, batch.Marker(req.Marker).Batch(now), &AppendRequest{LeaderEpoch: req.LeaderEpoch, After: req.After}, now, func(int32) (*storedBatch, error) { return nil, p.producers.checkMarker(req) })
}

// AwaitEnd is Await for a marker. That is synced even if the topic opted out,
// since losing it would leave the transaction open for good.
func (p *Replica) AwaitEnd(ctx context.Context, a Appended) error {
	if !p.Role().Config.Durable() {
		if err := p.log.Sync(ctx); err != nil {
			return fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, err)
		}
	}
	return p.Await(ctx, a)
}

func (ps *producers) checkMarker(m MarkerRequest) error {
	known := ps.byID[m.ProducerID]
	switch {
	case known == nil:
		return nil
	case m.CoordinatorEpoch < known.coordinatorEpoch:
		return fmt.Errorf("%w: its epoch is %d, not %d", rillog.ErrTxnCoordinatorFenced, known.coordinatorEpoch, m.CoordinatorEpoch)
	case m.Bumped && m.ProducerEpoch == known.epoch && known.inTransaction() && known.epoch != math.MaxInt16:
		return fmt.Errorf("%w: the marker is for producer %d's last transaction, not its open one", rillog.ErrInvalidProducerEpoch, m.ProducerID)
	}
	return ps.checkEpoch(m.ProducerID, m.ProducerEpoch)
}

// VerificationGuard is taken before a transaction's coordinator is asked about its first
// append. The append goes ahead only if the guard would still be the same, so
// an abort between the two cannot leave a transaction that nobody will end.
type VerificationGuard struct {
	// Needed is false if the transaction is already open on the partition.
	Needed      bool
	LeaderEpoch int32
	// Marker is the offset of the producer's last marker, and CoordinatorEpoch its sender's, or -1.
	Marker           int64
	CoordinatorEpoch int32
}

// MarkerRequest asks a leader to write a marker.
type MarkerRequest struct {
	Marker
	// Bumped says that the marker's epoch is above that of the transaction it ends.
	Bumped      bool
	LeaderEpoch int32
	// After covers the decision, if that may not be durable yet.
	After log.Barrier
}

// Marker ends a producer's transaction on one partition.
type Marker struct {
	ProducerID    int64
	ProducerEpoch int16
	// CoordinatorEpoch is the leader epoch of the coordinator that sent the marker.
	CoordinatorEpoch int32
	Commit           bool
}
