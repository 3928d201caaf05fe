package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/kafka"
)

// ProducerInfo is what a partition's leader remembers of one producer.
type ProducerInfo struct {
	Topic     string
	Partition int32
	ID        int64
	Epoch     int16
	// LastSequence and LastTimestamp are those of its last record.
	LastSequence  int32
	LastTimestamp time.Time
	// CoordinatorEpoch is that of its last commit or abort marker, or -1.
	CoordinatorEpoch int32
	// TransactionStart is the first offset of its open transaction, or -1.
	TransactionStart int64
}

func (p ProducerInfo) partition() TopicPartition {
	return TopicPartition{Topic: p.Topic, Partition: p.Partition}
}

// DescribeProducers lists the idempotent and transactional producers of the
// partitions, sorted by partition and id.
func (c *Client) DescribeProducers(ctx context.Context, partitions ...TopicPartition) ([]ProducerInfo, error) {
	return get(ctx, c, "describe producers", func(ctx context.Context, s *session) ([]ProducerInfo, error) { return s.producers(ctx, partitions) })
}

func (s *session) producers(ctx context.Context, partitions []TopicPartition) ([]ProducerInfo, error) {
	var producers []ProducerInfo
	err := s.Retry(ctx, func() error {
		producers = nil
		byLeader := map[int32][]TopicPartition{}
		for _, tp := range partitions {
			leader, err := s.Resolve(ctx, client.Leader(tp.Topic, tp.Partition))
			if err != nil {
				return err
			}
			byLeader[leader.ID] = append(byLeader[leader.ID], tp)
		}
		for leader, led := range byLeader {
			found, err := s.askProducers(ctx, leader, led)
			if err != nil {
				for _, tp := range led {
					s.Invalidate(tp.Topic)
				}
				return err
			}
			producers = append(producers, found...)
		}
		return nil
	})
	slices.SortFunc(producers, func(a, b ProducerInfo) int {
		return cmp.Or(kafka.ComparePartitions(a.partition(), b.partition()), cmp.Compare(a.ID, b.ID))
	})
	return producers, err
}

func (s *session) askProducers(ctx context.Context, leader int32, partitions []TopicPartition) ([]ProducerInfo, error) {
	req := kmsg.NewPtrDescribeProducersRequest()
	req.Topics = byTopic(partitions, func(topic string, ids []int32) kmsg.DescribeProducersRequestTopic {
		return kmsg.DescribeProducersRequestTopic{Topic: topic, Partitions: ids}
	})
	var producers []ProducerInfo
	_, err := client.Do(ctx, s.Client, client.Broker(leader), req, func(resp *kmsg.DescribeProducersResponse) error {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := leaderError(p.ErrorCode); err != nil {
					return fmt.Errorf("%s: %w", TopicPartition{Topic: t.Topic, Partition: p.Partition}, err)
				}
				for _, a := range p.ActiveProducers {
					producers = append(producers, ProducerInfo{t.Topic, p.Partition, a.ProducerID, int16(a.ProducerEpoch),
						a.LastSequence, timeOf(a.LastTimestamp), a.CoordinatorEpoch, a.CurrentTxnStartOffset})
				}
			}
		}
		return nil
	})
	return producers, err
}

// HangingTransactions lists the transactions that are open in the partitions
// though no coordinator will end them, and whose last record is at least idle
// old. Each holds back read-committed consumers until [Client.AbortTransactionAt].
func (c *Client) HangingTransactions(ctx context.Context, idle time.Duration, partitions ...TopicPartition) ([]ProducerInfo, error) {
	return get(ctx, c, "find hanging transactions", func(ctx context.Context, s *session) ([]ProducerInfo, error) {
		producers, err := s.producers(ctx, partitions)
		if err != nil {
			return nil, err
		}
		var hanging []ProducerInfo
		for _, p := range producers {
			if p.TransactionStart < 0 || idle > 0 && time.Since(p.LastTimestamp) < idle {
				continue
			}
			_, hangs, err := s.ownerOf(ctx, p)
			if err != nil {
				return nil, err
			}
			if hangs {
				hanging = append(hanging, p)
			}
		}
		return hanging, nil
	})
}

// ownerOf finds the coordinator's side of a transaction that was seen open in a
// partition. With no owner it either hangs or has ended since.
func (s *session) ownerOf(ctx context.Context, p ProducerInfo) (owner *TransactionInfo, hangs bool, err error) {
	err = s.Retry(ctx, func() error {
		owner, hangs, err = s.tryOwnerOf(ctx, p)
		return err
	})
	return owner, hangs, err
}

func (s *session) tryOwnerOf(ctx context.Context, p ProducerInfo) (owner *TransactionInfo, hangs bool, err error) {
	before, err := s.coordinatorEpochs(ctx)
	if err != nil {
		return nil, false, err
	}
	req := kmsg.NewPtrListTransactionsRequest()
	req.ProducerIDFilters = []int64{p.ID}
	listed, err := s.listTransactions(ctx, req)
	if err != nil {
		return nil, false, err
	}
	if i := slices.IndexFunc(listed, func(t TransactionSummary) bool { return t.ProducerID == p.ID }); i >= 0 {
		info, err := s.describeTransaction(ctx, listed[i].ID)
		if err != nil && !errors.Is(err, rillog.ErrTransactionNotFound) {
			return nil, false, err
		}
		if slices.Contains(info.Partitions, p.partition()) {
			owner = &info
		}
	}
	if owner == nil {
		if after, err := s.coordinatorEpochs(ctx); err != nil || !slices.Equal(before, after) {
			return nil, false, cmp.Or(err, errCoordinatorsUnavailable)
		}
	}
	// A coordinator lets go of a partition only after its marker is written, so
	// looking again tells a transaction that hangs from one that has just ended.
	_, open, err := s.openAt(ctx, p.partition(), p.TransactionStart)
	if !open {
		return nil, false, err
	}
	return owner, owner == nil, nil
}

// A list of transactions silently lacks those of a coordinator that is offline or moving.
var errCoordinatorsUnavailable = fmt.Errorf("%w: a transaction that hangs cannot be told from one that will be finished", rillog.ErrCoordinatorNotAvailable)

// coordinatorEpochs fails unless every transactional id has a coordinator.
func (s *session) coordinatorEpochs(ctx context.Context) ([]int32, error) {
	info, err := s.describeTopic(ctx, kafka.TransactionTopic)
	if errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
		return nil, nil
	}
	var epochs []int32
	for _, p := range info.Partitions {
		if p.Leader < 0 {
			return nil, errCoordinatorsUnavailable
		}
		epochs = append(epochs, p.LeaderEpoch)
	}
	return epochs, err
}

func (s *session) openAt(ctx context.Context, tp TopicPartition, start int64) (ProducerInfo, bool, error) {
	producers, err := s.producers(ctx, []TopicPartition{tp})
	i := slices.IndexFunc(producers, func(p ProducerInfo) bool { return p.TransactionStart == start })
	if err != nil || start < 0 || i < 0 {
		return ProducerInfo{}, false, err
	}
	return producers[i], true, nil
}

// AbortTransactionAt aborts the open transaction that begins at an offset of a
// partition, and fails with [rillog.ErrTransactionNotFound] if there is none.
// One that hangs gets an abort marker in that partition. One that its coordinator
// still runs is ended as by [Client.AbortTransaction], so that it stays atomic.
func (c *Client) AbortTransactionAt(ctx context.Context, topic string, partition int32, start int64) error {
	tp := TopicPartition{Topic: topic, Partition: partition}
	return c.do(ctx, fmt.Sprintf("abort the transaction at offset %d of %s", start, tp), func(ctx context.Context, s *session) error {
		notOpen := fmt.Errorf("%w: no open transaction begins there", rillog.ErrTransactionNotFound)
		p, open, err := s.openAt(ctx, tp, start)
		if !open {
			return cmp.Or(err, notOpen)
		}
		owner, hangs, err := s.ownerOf(ctx, p)
		switch {
		case hangs:
			return s.writeAbortMarker(ctx, p)
		case owner == nil:
			return cmp.Or(err, notOpen)
		case owner.State == "PrepareCommit":
			return fmt.Errorf("%w: transaction %q is being committed", rillog.ErrInvalidTransactionState, owner.ID)
		}
		return s.fence(ctx, *owner)
	})
}

func (s *session) writeAbortMarker(ctx context.Context, p ProducerInfo) error {
	req := kmsg.NewPtrWriteTxnMarkersRequest()
	req.Markers = []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.ID, ProducerEpoch: p.Epoch, CoordinatorEpoch: max(p.CoordinatorEpoch, 0),
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.Topic, Partitions: []int32{p.Partition}}},
	}}
	return change(ctx, s, client.Leader(p.Topic, p.Partition), req, func(resp *kmsg.WriteTxnMarkersResponse) error {
		return only(resp.Markers, func(m kmsg.WriteTxnMarkersResponseMarker) error {
			return only(m.Topics, func(t kmsg.WriteTxnMarkersResponseMarkerTopic) error {
				return only(t.Partitions, func(p kmsg.WriteTxnMarkersResponseMarkerTopicPartition) error { return leaderError(p.ErrorCode) })
			})
		})
	})
}
