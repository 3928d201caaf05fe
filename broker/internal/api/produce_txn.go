package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

const (
	firstAbortableProduce = 11 // the version that knows TRANSACTION_ABORTABLE
	firstAddingProduce    = 12 // the version that adds its partitions to the transaction
)

// TxnCoordinators reaches a transaction's coordinator, on whichever broker it is.
type TxnCoordinators interface {
	// AddPartitionsAtCoordinator returns an error, or nil, for each of the partitions.
	AddPartitionsAtCoordinator(ctx context.Context, req txn.AddPartitions) []error
}

// txnCheck is the result of checking a transactional append with its coordinator.
type txnCheck struct {
	guard partition.VerificationGuard
	err   error
}

// checkTransaction checks with the coordinator the batches that would open a transaction on their partition.
// It waits before any is appended, so the connection's later requests cannot overtake them.
// The caller must call Appended on what it returns.
func (d Data) checkTransaction(ctx context.Context, req *kmsg.ProduceRequest) (map[rillog.TopicPartition]txnCheck, txn.Joined) {
	var (
		txnChecks map[rillog.TopicPartition]txnCheck
		names     []rillog.TopicPartition
		from      batch.Producer
	)
	for _, topic := range req.Topics {
		for _, part := range topic.Partitions {
			b, _, err := batch.Next(part.Records)
			if err != nil || !b.Transactional() || b.Producer().ID < 0 {
				continue
			}
			if txnChecks == nil {
				txnChecks, from = map[rillog.TopicPartition]txnCheck{}, b.Producer()
			}
			name := rillog.TopicPartition{Topic: topic.Topic, Partition: part.Partition}
			if err := d.checkTransactional(req, name, from, b.Producer()); err != nil {
				txnChecks[name] = txnCheck{err: err}
			} else {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return txnChecks, txn.Joined{}
	}
	ask := txn.AddPartitions{TransactionalID: *req.TransactionID, ProducerID: from.ID, ProducerEpoch: from.Epoch, Partitions: names, Add: req.Version >= firstAddingProduce}
	ask.Deadline = time.Now().Add(time.Duration(cmp.Or(max(0, req.TimeoutMillis), defaultProduceMs)) * time.Millisecond)
	var joined txn.Joined
	if d.shareCommit(req) {
		ask.Joined = &joined
	}
	d.checkWithCoordinator(ctx, ask, txnChecks)
	for name, a := range txnChecks {
		txnChecks[name] = txnCheck{a.guard, appendError(a.err, req.Version >= firstAbortableProduce)}
	}
	return txnChecks, joined
}

// shareCommit reports whether every batch can be appended without a sync. Only then may a coordinator's commit wait for them.
func (d Data) shareCommit(req *kmsg.ProduceRequest) bool {
	for _, topic := range req.Topics {
		for _, part := range topic.Partitions {
			p, err := d.Replicas.Partition(rillog.TopicPartition{Topic: topic.Topic, Partition: part.Partition})
			if err != nil || !p.SharesCommit(len(part.Records)) {
				return false
			}
		}
	}
	return true
}

func (d Data) checkTransactional(req *kmsg.ProduceRequest, name rillog.TopicPartition, first, from batch.Producer) error {
	switch {
	case req.Acks != -1:
		return fmt.Errorf("%w: a transaction needs acks=all", rillog.ErrInvalidRequiredAcks)
	case req.TransactionID == nil || d.Transactions == nil:
		return fmt.Errorf("%w: a transactional batch came without a transactional id", rillog.ErrInvalidTransactionState)
	case kafka.IsInternal(name.Topic):
		return fmt.Errorf("%w: only brokers write to %s", rillog.ErrInvalidTopic, name.Topic)
	case from.ID != first.ID || from.Epoch != first.Epoch:
		return fmt.Errorf("%w: the request's transactional batches are from different producers", rillog.ErrInvalidProducerIDMapping)
	}
	return nil
}

// checkWithCoordinator takes each partition's guard and then asks the coordinator. The last
// transaction's markers may be written meanwhile and invalidate a guard, so it tries twice.
func (d Data) checkWithCoordinator(ctx context.Context, ask txn.AddPartitions, txnChecks map[rillog.TopicPartition]txnCheck) {
	for range 2 {
		names := ask.Partitions
		ask.Partitions = nil
		for _, name := range names {
			was := txnChecks[name]
			if was.err != nil {
				continue
			}
			var now txnCheck
			if p, err := d.Replicas.Partition(name); err != nil {
				now.err = err
			} else {
				now.guard, now.err = p.Guard(ask.ProducerID, ask.ProducerEpoch)
			}
			if txnChecks[name] = now; now.guard.Needed && now.guard != was.guard {
				ask.Partitions, ask.CoordinatorEpoch = append(ask.Partitions, name), max(ask.CoordinatorEpoch, now.guard.CoordinatorEpoch)
			}
		}
		if len(ask.Partitions) == 0 {
			return
		}
		if ask.Joined != nil {
			ask.Joined.Appended() // the coordinator may be waiting for that since the first try
		}
		for i, err := range d.Transactions.AddPartitionsAtCoordinator(ctx, ask) {
			if err != nil {
				txnChecks[ask.Partitions[i]] = txnCheck{err: err}
			}
		}
	}
}

// appendError puts a coordinator's refusal in terms that a producer expects of a leader.
func appendError(err error, knowsAbortable bool) error {
	kind := rillog.ErrNotEnoughReplicas // every client retries it, and knows that nothing was written
	switch {
	case errors.Is(err, rillog.ErrProducerFenced):
		kind = rillog.ErrInvalidProducerEpoch
	case errors.Is(err, rillog.ErrTxnAbortable) && !knowsAbortable:
		kind = rillog.ErrInvalidTransactionState
	case errors.Is(err, rillog.ErrConcurrentTransactions), errors.Is(err, rillog.ErrOperationNotAttempted),
		errors.Is(err, rillog.ErrNotCoordinator), errors.Is(err, rillog.ErrCoordinatorLoading), errors.Is(err, rillog.ErrCoordinatorNotAvailable):
	default:
		return err
	}
	return fmt.Errorf("%w: the transaction's coordinator answered: %s", kind, err.Error())
}
