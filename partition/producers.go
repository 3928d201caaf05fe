package partition

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

const (
	// rememberedBatches is how many requests a producer may have in flight.
	rememberedBatches = 5
	// producerExpiryMs is Kafka's producer.id.expiration.ms.
	producerExpiryMs = 24 * 60 * 60 * 1000
	// maxProducers bounds a partition's table. Past it the longest idle are forgotten early.
	maxProducers = 20_000
)

// producers tells a retry from a new batch. It is derived from the log, and
// outlives the records that it came from.
type producers struct {
	byID map[int64]*producer
	// end is the offset up to which batches have been recorded.
	end int64
	// forgottenBelow is above the id of every producer that has expired.
	forgottenBelow int64
	transactions
}

type producer struct {
	epoch    int16
	lastSeen int64
	recent   []storedBatch // of this epoch, oldest first
	// openedAt is the first offset of its open transaction, and marker that of its last marker, or -1.
	openedAt, marker int64
	coordinatorEpoch int32
}

func (p *producer) inTransaction() bool { return p.openedAt >= 0 }

func (p *producer) lastSequence() int32 {
	if len(p.recent) == 0 {
		return -1
	}
	return p.recent[len(p.recent)-1].lastSequence
}

func (p *producer) lastOffset() int64 {
	if len(p.recent) == 0 {
		return p.marker
	}
	return max(p.marker, p.recent[len(p.recent)-1].first)
}

// storedBatch is where a batch was written.
type storedBatch struct {
	firstSequence, lastSequence int32
	first, next                 int64
	appendTime                  int64
}

func storedBatchOf(b batch.Batch) storedBatch {
	s := storedBatch{b.Producer().Sequence, b.LastSequence(), b.BaseOffset(), b.NextOffset(), -1}
	if b.LogAppendTime() {
		s.appendTime = b.MaxTimestamp()
	}
	return s
}

// check returns where b was written before, or nil if it is the producer's next batch.
func (ps *producers) check(b batch.Batch) (*storedBatch, error) {
	from := b.Producer()
	known := ps.byID[from.ID]
	var want int32
	switch {
	case from.ID < 0:
		return nil, nil
	case from.Sequence < 0: // a coordinator writes for the producer
		return nil, ps.checkEpoch(from.ID, from.Epoch)
	case known == nil:
		// Taking a later batch first would shut out the earlier ones for good.
		if from.Sequence != 0 && from.ID >= ps.forgottenBelow {
			return nil, fmt.Errorf("%w: producer %d must begin at sequence 0, not %d", rillog.ErrUnknownProducerID, from.ID, from.Sequence)
		}
		return nil, nil
	case from.Epoch < known.epoch:
		return nil, ps.checkEpoch(from.ID, from.Epoch)
	case from.Epoch == known.epoch:
		for _, s := range known.recent {
			if s.firstSequence == from.Sequence && s.lastSequence == b.LastSequence() {
				return new(s), nil
			}
		}
		want = batch.AddSequence(known.lastSequence(), 1)
	}
	if from.Sequence != want {
		return nil, fmt.Errorf("%w: producer %d sent %d, and %d comes next", rillog.ErrOutOfOrderSequence, from.ID, from.Sequence, want)
	}
	return nil, nil
}

func (ps *producers) checkEpoch(id int64, epoch int16) error {
	if known := ps.byID[id]; known != nil && epoch < known.epoch {
		return fmt.Errorf("%w: producer %d is at epoch %d, not %d", rillog.ErrInvalidProducerEpoch, id, known.epoch, epoch)
	}
	return nil
}

// record notes a batch that is in the log. All state of producers and
// transactions comes through it: on a leader, on a follower and in a replay.
func (ps *producers) record(b batch.Batch, now int64) {
	ps.end = b.NextOffset()
	from := b.Producer()
	if from.ID < 0 {
		return
	}
	p := ps.byID[from.ID]
	if p == nil {
		p = ps.add(from.ID)
	}
	if p.epoch != from.Epoch {
		p.epoch, p.recent = from.Epoch, p.recent[:0]
	}
	p.lastSeen = now
	if m, ok := b.Marker(); ok {
		ps.finish(p.openedAt, b.BaseOffset(), m.Commit)
		p.openedAt, p.marker, p.coordinatorEpoch = -1, b.BaseOffset(), m.CoordinatorEpoch
		return
	}
	if b.Transactional() && !b.Control() && !p.inTransaction() {
		p.openedAt = b.BaseOffset()
		ps.begin(from.ID, p.openedAt)
	}
	if from.Sequence < 0 {
		return
	}
	if len(p.recent) == rememberedBatches {
		p.recent = slices.Delete(p.recent, 0, 1)
	}
	p.recent = append(p.recent, storedBatchOf(b))
}

func (ps *producers) add(id int64) *producer {
	if ps.byID == nil {
		ps.byID = map[int64]*producer{}
	}
	if len(ps.byID) >= maxProducers {
		byIdleness := slices.SortedFunc(maps.Keys(ps.byID), func(a, b int64) int { return cmp.Compare(ps.byID[a].lastOffset(), ps.byID[b].lastOffset()) })
		for _, idle := range byIdleness[:maxProducers/10] {
			ps.forget(idle)
		}
	}
	ps.byID[id] = &producer{openedAt: -1, marker: -1, coordinatorEpoch: -1}
	return ps.byID[id]
}

// forget spares a producer with an open transaction.
func (ps *producers) forget(id int64) {
	if ps.byID[id].inTransaction() {
		return
	}
	delete(ps.byID, id)
	ps.forgottenBelow = max(ps.forgottenBelow, id+1)
}

func (ps *producers) expire(now int64) {
	for id, p := range ps.byID {
		if now-p.lastSeen > producerExpiryMs {
			ps.forget(id)
		}
	}
}

// ProducerState is what a partition knows of a producer. What it does not know is -1.
type ProducerState struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	// OpenedAt is the first offset of its open transaction.
	OpenedAt int64
}

// Producers lists the producers that the leader remembers, by id.
func (p *Replica) Producers() ([]ProducerState, error) {
	if _, _, _, err := p.asLeader(AnyEpoch); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	states := make([]ProducerState, 0, len(p.producers.byID))
	for _, id := range slices.Sorted(maps.Keys(p.producers.byID)) {
		known := p.producers.byID[id]
		states = append(states, ProducerState{
			ID: id, Epoch: known.epoch, LastSequence: known.lastSequence(), LastTimestamp: known.lastSeen,
			CoordinatorEpoch: known.coordinatorEpoch, OpenedAt: known.openedAt,
		})
	}
	return states, nil
}
