package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition/topicconfig"
)

// ErrNotTable refuses a lookup or a condition in a topic that is no table. It is wiring, and may change.
var ErrNotTable = fmt.Errorf("%w: the topic is not a table", rillog.ErrInvalidTopic)

// Condition is what must be true of a key at the log's end for a batch to be written. It is wiring, and may change.
type Condition struct {
	Key []byte
	// Version is one more than the offset of the key's last record. With 0 it must have none, or a tombstone.
	Version int64
}

// keyState describes a key's last record. It is zero if there is none.
type keyState struct {
	version  int64
	hasValue bool
}

func (c Condition) holds(s keyState) bool {
	return c.Version == s.version || c.Version == 0 && !s.hasValue
}

// Each lookup reads two files while the partition's other writes wait, so a request's are shared among a few goroutines.
const lookupsPerGoroutine, maxLookupGoroutines = 24, 8

// lookUp gives the state of each condition's key.
func (p *Replica) lookUp(ctx context.Context, conditions []Condition) ([]keyState, error) {
	states := make([]keyState, len(conditions))
	var taken atomic.Int64
	work := func() error {
		for i := taken.Add(1) - 1; i < int64(len(conditions)); i = taken.Add(1) - 1 {
			last, found, err := p.log.Latest(ctx, conditions[i].Key)
			if err != nil {
				return err
			}
			if found {
				states[i] = keyState{last.Offset + 1, last.Value != nil}
			}
		}
		return nil
	}
	var others errgroup.Group
	for range min(len(conditions)/lookupsPerGoroutine, maxLookupGoroutines-1) {
		others.Go(work)
	}
	return states, cmp.Or(work(), others.Wait())
}

// ConflictError says that a batch was not written. It holds only once AwaitConflict has returned. It is wiring, and may change.
type ConflictError struct {
	// Failed lists the conditions that do not hold, by their indexes.
	Failed []int64
	read   TableRead
	// causesEnd is past the records that show it.
	causesEnd int64
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%d keys are not at the versions expected", len(e.Failed))
}

// AwaitConflict waits until the causes of a conflict are committed, and known to have been the latest.
func (p *Replica) AwaitConflict(ctx context.Context, e *ConflictError) error {
	return p.awaitRead(ctx, e.read, e.causesEnd)
}

// tableVerdict is what a table's rules say of a batch. It is reached before the append
// lock is taken, and applied only once the batch is known not to be a retry.
type tableVerdict struct {
	reached bool
	refusal error
}

// judgeForTable also brings the index up to date, which may take too long to do under the append lock.
func (p *Replica) judgeForTable(ctx context.Context, b batch.Batch, partitions int32, conditional bool) tableVerdict {
	v := tableVerdict{reached: true}
	if b.Transactional() {
		v.refusal = fmt.Errorf("%w: a table takes no record in a transaction", rillog.ErrInvalidRecord)
	} else if v.refusal = p.checkKeys(ctx, b, math.MinInt64, partitions); v.refusal == nil && conditional {
		v.refusal = p.checkDamage(p.log.UpdateKeys(ctx))
	}
	return v
}

// checkKeys looks at the batch's records from an offset on.
func (p *Replica) checkKeys(ctx context.Context, b batch.Batch, from int64, partitions int32) error {
	return p.host.coder.Unpack(ctx, b, func(records batch.Cursor) error {
		var r batch.Record
		for records.Next(&r) {
			if err := p.checkKey(r.Key, partitions); err != nil && r.Offset >= from {
				return err
			}
		}
		return records.Err()
	})
}

func (p *Replica) checkKey(key []byte, partitions int32) error {
	if len(key) == 0 {
		return fmt.Errorf("%w: every record in a table needs a key", rillog.ErrInvalidRecord)
	}
	if home := kafka.PartitionForKey(key, max(partitions, 1)); home != p.name.Partition {
		return fmt.Errorf("%w: in a table the key %.64q belongs in partition %d, not %d; a producer must hash keys with murmur2, as Kafka's Java client does",
			rillog.ErrInvalidRecord, key, home, p.name.Partition)
	}
	return nil
}

// admitToTable decides on a new batch of records. It needs the append lock.
func (p *Replica) admitToTable(ctx context.Context, b batch.Batch, req *AppendRequest, cfg *topicconfig.Config, epoch int32) error {
	switch {
	case cfg.Table == topicconfig.NoTable:
		return ErrNotTable
	case !req.verdict.reached:
		return fmt.Errorf("%w: the topic has just become a table", rillog.ErrLeaderNotAvailable)
	case req.verdict.refusal != nil || req.Attempt == 0:
		return req.verdict.refusal
	case cfg.Table == topicconfig.Converting:
		return errConverting
	case p.conflicts.supersedes(epoch, b.Producer().ID, req.Attempt):
		return fmt.Errorf("%w: a later attempt has been answered", rillog.ErrOutOfOrderSequence)
	}
	states, err := p.lookUp(ctx, req.Conditions)
	if err != nil {
		return p.checkDamage(err)
	}
	var conflict ConflictError
	for i, c := range req.Conditions {
		if !c.holds(states[i]) {
			conflict.Failed, conflict.causesEnd = append(conflict.Failed, int64(i)), max(conflict.causesEnd, states[i].version)
		}
	}
	if conflict.Failed == nil {
		return nil
	}
	if req.InDoubt {
		p.conflicts.note(epoch, b.Producer().ID, req.Attempt)
	}
	if conflict.read, err = p.BeginRead(epoch); err != nil {
		return err
	}
	return new(conflict)
}

// answeredConflicts keeps an attempt that was held up on its way from being written after its retry was told of a conflict.
// It need only last for a leader epoch, since a request names its epoch.
type answeredConflicts struct {
	epoch int32
	// attempts has the last such retry of each producer.
	attempts map[int64]int64
}

func (a *answeredConflicts) supersedes(epoch int32, producer, attempt int64) bool {
	return a.epoch == epoch && attempt < a.attempts[producer]
}

func (a *answeredConflicts) note(epoch int32, producer, attempt int64) {
	if a.epoch != epoch || a.attempts == nil {
		a.epoch, a.attempts = epoch, map[int64]int64{}
	}
	for other := range a.attempts {
		if len(a.attempts) < maxProducers {
			break
		}
		delete(a.attempts, other)
	}
	a.attempts[producer] = attempt
}

// abortedForIndex is the log's hook. Only a topic that was converted has transactions.
func (p *Replica) abortedForIndex(ctx context.Context, raw []byte) (bool, error) {
	b, view := batch.Batch(raw), p.stableView()
	if view.producersErr != nil {
		return false, view.producersErr
	}
	if b.BaseOffset() >= view.stable {
		return false, fmt.Errorf("%w: the transaction at offset %d of %v has not ended", rillog.ErrOffsetNotAvailable, b.BaseOffset(), p.name)
	}
	_, index, err := p.indexAborts(ctx, view, raw)
	if errors.Is(err, errLogChanged) {
		return false, fmt.Errorf("%w: %v changed while it was indexed", rillog.ErrOffsetNotAvailable, p.name)
	}
	_, aborted := index.holding(b)
	return aborted, err
}
