package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// TransactionSummary is a transactional id as [Client.ListTransactions] shows it.
type TransactionSummary struct {
	ID string
	// State is Kafka's name for it: Empty, Ongoing, PrepareCommit, PrepareAbort,
	// PrepareEpochFence, CompleteCommit or CompleteAbort.
	State       string
	ProducerID  int64
	Coordinator int32
}

// TransactionInfo describes a transactional id and its latest transaction.
type TransactionInfo struct {
	TransactionSummary
	ProducerEpoch int16
	Timeout       time.Duration
	// Started is zero if no transaction has begun.
	Started time.Time
	// Partitions are those that still await the transaction's end, sorted.
	Partitions []TopicPartition
}

// ListTransactions lists the transactional ids of all coordinators, sorted. With
// olderThan above 0, it lists only those whose latest transaction began longer ago.
func (c *Client) ListTransactions(ctx context.Context, olderThan time.Duration) ([]TransactionSummary, error) {
	return get(ctx, c, "list transactions", func(ctx context.Context, s *session) ([]TransactionSummary, error) {
		req := kmsg.NewPtrListTransactionsRequest()
		if olderThan > 0 {
			req.DurationFilterMillis = olderThan.Milliseconds()
		}
		return s.listTransactions(ctx, req)
	})
}

func (s *session) listTransactions(ctx context.Context, req *kmsg.ListTransactionsRequest) ([]TransactionSummary, error) {
	answers, err := askAll(ctx, s, req, func(resp *kmsg.ListTransactionsResponse) int16 { return resp.ErrorCode })
	byID := map[string]TransactionSummary{}
	for _, a := range answers {
		for _, t := range a.resp.TransactionStates {
			byID[t.TransactionalID] = TransactionSummary{t.TransactionalID, t.TransactionState, t.ProducerID, a.broker}
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b TransactionSummary) int { return cmp.Compare(a.ID, b.ID) }), err
}

// DescribeTransaction fails with [rillog.ErrTransactionNotFound] if no producer
// has used the transactional id, or it has expired.
func (c *Client) DescribeTransaction(ctx context.Context, id string) (TransactionInfo, error) {
	return get(ctx, c, fmt.Sprintf("describe transaction %q", id), func(ctx context.Context, s *session) (TransactionInfo, error) {
		if id != "" && s.topicAbsent(ctx, kafka.TransactionTopic) {
			return TransactionInfo{}, rillog.ErrTransactionNotFound
		}
		return s.describeTransaction(ctx, id)
	})
}

func (s *session) describeTransaction(ctx context.Context, id string) (TransactionInfo, error) {
	if id == "" {
		return TransactionInfo{}, fmt.Errorf("%w: the id is empty", rillog.ErrTransactionNotFound)
	}
	req := kmsg.NewPtrDescribeTransactionsRequest()
	req.TransactionalIDs = []string{id}
	var t kmsg.DescribeTransactionsResponseTransactionState
	err := query(ctx, s, client.Transaction(id), req, func(resp *kmsg.DescribeTransactionsResponse) error {
		return only(resp.TransactionStates, func(state kmsg.DescribeTransactionsResponseTransactionState) error {
			t = state
			return errcode.Decode(t.ErrorCode, nil)
		})
	})
	if err != nil {
		return TransactionInfo{}, err
	}
	coordinator, err := s.Resolve(ctx, client.Transaction(id))
	info := TransactionInfo{
		TransactionSummary: TransactionSummary{id, t.State, t.ProducerID, coordinator.ID},
		ProducerEpoch:      t.ProducerEpoch, Timeout: time.Duration(t.TimeoutMillis) * time.Millisecond, Started: timeOf(t.StartTimestamp),
	}
	for _, topic := range t.Topics {
		for _, p := range topic.Partitions {
			info.Partitions = append(info.Partitions, TopicPartition{Topic: topic.Topic, Partition: p})
		}
	}
	slices.SortFunc(info.Partitions, kafka.ComparePartitions)
	return info, err
}

func timeOf(millis int64) time.Time {
	if millis < 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// AbortTransaction fences the producer that holds the transactional id, which
// aborts its open transaction in every partition. A transaction whose commit has
// been decided is still committed.
func (c *Client) AbortTransaction(ctx context.Context, id string) error {
	return c.do(ctx, fmt.Sprintf("abort transaction %q", id), func(ctx context.Context, s *session) error {
		info, err := s.describeTransaction(ctx, id)
		if err != nil {
			return err
		}
		return s.fence(ctx, info)
	})
}

func (s *session) fence(ctx context.Context, t TransactionInfo) error {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &t.ID, int32(t.Timeout.Milliseconds())
	return changeIdempotent(ctx, s, client.Transaction(t.ID), req, func(resp *kmsg.InitProducerIDResponse) error { return errcode.Decode(resp.ErrorCode, nil) })
}
