package partition

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

// Guard says whether a transactional append needs its coordinator's word first.
func (p *Replica) Guard(from batch.Producer) (Guard, error) {
	_, _, epoch, err := p.asLeader(AnyEpoch)
	if err != nil {
		return Guard{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.producers.checkEpoch(from.ID, from.Epoch); err != nil {
		return Guard{}, fmt.Errorf("%v: %w", p.name, err)
	}
	return p.producers.guard(from, epoch), nil
}

func (ps *producers) guard(from batch.Producer, leaderEpoch int32) Guard {
	g := Guard{Needed: true, LeaderEpoch: leaderEpoch, Marker: -1, CoordinatorEpoch: -1}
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
func (p *Replica) End(ctx context.Context, req Ending) (Appended, error) {
	if req.ProducerID < 0 || req.ProducerEpoch < 0 {
		return notAppended(), fmt.Errorf("%w: a marker needs a producer id and epoch", rillog.ErrInvalidRequest)
	}
	now := p.wall()
	return p.write(ctx, req.Batch(now), req.LeaderEpoch, false, now, func(int32) (*sent, error) { return nil, p.producers.checkMarker(req) })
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

func (ps *producers) checkMarker(m Ending) error {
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

// LastStableOffset ends the records that read-committed consumers see. It is
// the high watermark, or the start of the oldest transaction without a committed marker.
func (p *Replica) LastStableOffset() int64 { return p.stableView().readable }

// stableView is a partition's bounds and aborted transactions at one moment.
type stableView struct {
	Offsets
	stable   int64
	aborted  aborts
	unlisted offsetRange
	outcomes *outcomeCache
	// purges is how often compaction had dropped markers or tombstones. It is set only with unlisted.
	purges int64
	// readable is stable, unless a flaw hides how transactions ended. Readers then
	// go on until they meet it, rather than take the log for shorter than it is.
	readable int64
	flaw     error
}

func (p *Replica) stableView() stableView {
	p.mu.Lock()
	defer p.mu.Unlock()
	v := stableView{Offsets: p.offsets(), aborted: p.producers.aborted, flaw: p.unwritable}
	if v.unlisted = p.producers.unlisted; v.unlisted != (offsetRange{}) {
		v.outcomes, v.purges = p.outcomes, p.log.Compacted().Purges
	}
	v.stable = p.producers.stable(v.Offsets)
	if v.readable = v.stable; v.flaw != nil {
		v.readable = v.HighWatermark
	}
	return v
}

// vet cuts batches short before the first whose fate the flaw hides, and fails if that leaves none.
func (v stableView) vet(batches []byte) ([]byte, error) {
	if v.flaw == nil {
		return batches, nil
	}
	var size int
	for b := range batch.All(batches) {
		if b.Transactional() && !b.Control() && b.BaseOffset() >= v.stable {
			break
		}
		size += len(b)
	}
	if size == 0 && len(batches) > 0 {
		return nil, v.flaw
	}
	return batches[:size], nil
}

// Producers lists the producers that the leader remembers, by id.
func (p *Replica) Producers() ([]ProducerState, error) {
	if _, _, _, err := p.asLeader(AnyEpoch); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	states := make([]ProducerState, 0, len(p.producers.byID))
	for id, known := range p.producers.byID {
		states = append(states, ProducerState{
			ID: id, Epoch: known.epoch, LastSequence: known.lastSequence(), LastTimestamp: known.lastSeen,
			CoordinatorEpoch: known.coordinatorEpoch, OpenedAt: known.openedAt,
		})
	}
	slices.SortFunc(states, func(a, b ProducerState) int { return cmp.Compare(a.ID, b.ID) })
	return states, nil
}

// ledger is the batch.ProducerState of one compaction.
type ledger struct {
	p      *Replica
	view   stableView
	listed func() abortIndex
}

func (p *Replica) ledger(view stableView) ledger {
	return ledger{p, view, sync.OnceValue(func() abortIndex { return view.aborted.within(view.Start, view.stable) })}
}

// Aborted need not watch for purges: the pass drops only markers that are behind the batch that it asks about.
func (l ledger) Aborted(ctx context.Context, b batch.Batch) (bool, error) {
	if _, aborted := l.listed().holding(b); aborted {
		return true, nil
	}
	_, aborted, err := l.p.unlistedAbort(ctx, l.view, b)
	return aborted, err
}

// Latest counts only what is committed, since a cut may take the rest.
func (l ledger) Latest(b batch.Batch, followed bool) bool {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	known := l.p.producers.byID[b.Producer().ID]
	if known == nil {
		return false
	}
	marked := known.marker < l.p.watermark
	if b.Control() {
		return known.marker == b.BaseOffset() || !marked && !followed
	}
	for _, s := range slices.Backward(known.recent) {
		if s.first < l.p.watermark {
			return s.first == b.BaseOffset()
		}
	}
	return !followed && b.Producer().Sequence >= 0 && (len(known.recent) > 0 || !marked)
}

func (l ledger) Cleaned(below int64) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	// A follower may have started over since the pass, and copied aborted records again.
	l.p.producers.forgetAborts(min(below, l.p.log.Compacted().Below))
}
