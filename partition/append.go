package partition

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Append checks a batch and writes it, without waiting for the disk. A batch
// that was written before gets the same answer again. Either way the answer
// holds only once Await has returned.
func (p *Replica) Append(ctx context.Context, req AppendRequest) (Appended, error) {
	_, cfg, _, err := p.asLeader(req.LeaderEpoch)
	if err != nil {
		return notAppended(), err
	}
	if kafka.IsInternal(p.name.Topic) && !req.Internal {
		return notAppended(), fmt.Errorf("%w: only brokers write to %s", rillog.ErrInvalidTopic, p.name.Topic)
	}
	now := p.host.now().UnixMilli()
	b, err := validateBatch(ctx, req, cfg, now, p.host.coder)
	if err != nil {
		return notAppended(), fmt.Errorf("%v: %w", p.name, err)
	}
	if cfg.Table != topicconfig.NoTable {
		req.verdict = p.judgeForTable(ctx, b, cfg.TablePartitions, len(req.Conditions) > 0)
	}
	// The brokers' own records are stored as they made them, whatever the default for users' topics.
	to, chosen := encodingOf(cfg)
	if !chosen || to.Codec == b.Codec() || req.Internal {
		return p.writeProduced(ctx, b, req, now)
	}
	var appended Appended
	refusal := p.host.coder.Recode(ctx, b, to, int(cfg.MaxMessageBytes), func(b batch.Batch) {
		appended, err = p.writeProduced(ctx, b, req, now)
	})
	if refusal == nil {
		return appended, err
	}
	// It may be the retry of a batch that was stored under an earlier compression.type.
	return p.write(ctx, b, &req, now, func(int32) (*storedBatch, error) {
		if earlier, _ := p.producers.check(b); earlier != nil {
			return earlier, nil
		}
		return nil, refusal
	})
}

// writeProduced is write under the rules for producers and transactions.
func (p *Replica) writeProduced(ctx context.Context, b batch.Batch, req AppendRequest, now int64) (Appended, error) {
	return p.write(ctx, b, &req, now, func(leaderEpoch int32) (*storedBatch, error) {
		earlier, err := p.producers.check(b)
		if errors.Is(err, rillog.ErrUnknownProducerID) {
			err = p.admitUnknown(b, err)
		}
		if earlier != nil || err != nil {
			return earlier, err
		}
		return nil, p.producers.checkTransaction(b, req, leaderEpoch)
	})
}

func notAppended() Appended {
	return Appended{First: -1, Next: -1, LogStart: -1, AppendTime: -1, LeaderEpoch: -1}
}

// write is the leader's one way into the log. With mu held, check refuses the
// batch or says where it was written before.
func (p *Replica) write(ctx context.Context, b batch.Batch, req *AppendRequest, now int64, check func(leaderEpoch int32) (*storedBatch, error)) (Appended, error) {
	none := notAppended()
	if err := p.appending.Lock(ctx); err != nil {
		return none, err
	}
	defer p.appending.Unlock()
	if err := p.passBarrier(ctx, req.After); err != nil {
		return none, err
	}
	offsets, cfg, epoch, err := p.asLeader(req.LeaderEpoch)
	if err = errors.Join(err, p.producersErr); err != nil {
		return none, err
	}
	none.LogStart = offsets.Start
	if p.logConfigStale {
		if err := p.configureLog(ctx, p.Role()); err != nil {
			return none, err
		}
	}
	p.mu.Lock()
	earlier, err := check(epoch)
	if err == nil && earlier == nil && !req.LeaderOnly {
		err = p.checkMinISR(rillog.ErrNotEnoughReplicas)
	}
	p.mu.Unlock()
	if err == nil && earlier == nil && (cfg.Table != topicconfig.NoTable || req.Attempt > 0) && !b.Control() {
		err = p.admitToTable(ctx, b, req, cfg, epoch)
	}
	if err != nil {
		return none, fmt.Errorf("%v: %w", p.name, err)
	}
	if earlier == nil {
		if _, _, err := p.log.WriteAfter(ctx, b, epoch, req.After); err != nil {
			return none, err
		}
		p.mu.Lock()
		p.producers.record(b, now)
		p.producers.dropCommitted(offsets.HighWatermark)
		p.noteAppend(offsets.End)
		p.mu.Unlock()
		// If no sync is to come, or it ended before the batch was recorded above, the log's hook will not show it to readers.
		if !cfg.Durable() || p.log.Offsets().Durable > b.BaseOffset() {
			p.advanceAndNotify()
		}
		earlier = new(storedBatchOf(b))
	}
	return Appended{First: earlier.first, Next: earlier.next, LogStart: offsets.Start, AppendTime: earlier.appendTime, LeaderEpoch: epoch, LeaderOnly: req.LeaderOnly}, nil
}

// checkMinISR returns an error of the given kind if the ISR is below min.insync.replicas. It needs mu.
func (p *Replica) checkMinISR(kind error) error {
	if p.tracker == nil || p.tracker.hasMinISR() {
		return nil
	}
	return fmt.Errorf("%w: the ISR is %v, and min.insync.replicas is %d", kind, p.role.ISR, p.role.MinISR)
}

// AppendRequest asks a leader to write one batch.
type AppendRequest struct {
	// Batch holds exactly one batch, which is stamped in place.
	Batch       []byte
	LeaderEpoch int32
	// Internal marks a write by the broker itself, which may go to an internal topic.
	Internal bool
	// Guard lets a transaction's first batch in.
	Guard VerificationGuard
	// After covers the record that adds the partition to that transaction, if it may not be durable yet.
	After log.Barrier
	// FreshEpoch says that the producer has a new epoch for each transaction.
	FreshEpoch bool
	// LeaderOnly is acks=0 or acks=1: no other replica is needed, or waited for.
	LeaderOnly bool

	// Attempt is above 0 for a table's client, and rises with each of its requests. InDoubt says that one with
	// this batch went unanswered. Unless all the Conditions hold, nothing is written, and the error is a *ConflictError.
	Attempt    int64
	InDoubt    bool
	Conditions []Condition
	verdict    tableVerdict
}

// Appended says where an Append was written.
type Appended struct {
	First, Next int64
	LogStart    int64
	// AppendTime is the timestamp that the broker gave the records, or -1.
	AppendTime  int64
	LeaderEpoch int32
	LeaderOnly  bool
}
