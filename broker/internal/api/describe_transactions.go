package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

func (t Transactions) describeTransactions(ctx context.Context, _ wire.Caller, req *kmsg.DescribeTransactionsRequest) rillog.Reply {
	resp := &kmsg.DescribeTransactionsResponse{Version: req.Version}
	return forEachID(ctx, dedupe(req.TransactionalIDs), t.Coordinator.Describe, func(id string, d txn.Description, err error) {
		result := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: errcode.Of(err)}
		if err == nil {
			result.State, result.TimeoutMillis, result.StartTimestamp = d.State.String(), int32(d.Timeout.Milliseconds()), d.Started
			result.ProducerID, result.ProducerEpoch = d.ID, d.Epoch
		}
		for topic, numbers := range kafka.ByTopic(d.Partitions) {
			result.Topics = append(result.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: numbers})
		}
		resp.TransactionStates = append(resp.TransactionStates, result)
	}, resp)
}

func (t Transactions) listTransactions(ctx context.Context, _ wire.Caller, req *kmsg.ListTransactionsRequest) rillog.Reply {
	resp := &kmsg.ListTransactionsResponse{Version: req.Version}
	filter := txn.Filter{Producers: map[int64]bool{}, OlderThanMs: -1}
	if req.Version >= 1 {
		filter.OlderThanMs = req.DurationFilterMillis
	}
	for _, id := range req.ProducerIDFilters {
		filter.Producers[id] = true
	}
	for _, name := range dedupe(req.StateFilters) {
		if state, err := kmsg.ParseTransactionState(name); err == nil && state.String() == name {
			filter.States = append(filter.States, state)
		} else {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	if len(req.StateFilters) > 0 && len(filter.States) == 0 {
		return answer(resp)
	}
	return respondAfter(t.Coordinator.List(ctx, filter), func(found []txn.Description, err error) kmsg.Response {
		resp.ErrorCode = errcode.Of(err)
		for _, d := range found {
			resp.TransactionStates = append(resp.TransactionStates,
				kmsg.ListTransactionsResponseTransactionState{TransactionalID: d.TransactionalID, ProducerID: d.ID, TransactionState: d.State.String()})
		}
		return resp
	})
}

func (t Transactions) describeProducers(_ context.Context, _ wire.Caller, req *kmsg.DescribeProducersRequest) kmsg.Response {
	var asked []rillog.TopicPartition
	for _, topic := range req.Topics {
		asked = kafka.AppendPartitions(asked, topic.Topic, topic.Partitions)
	}
	resp := &kmsg.DescribeProducersResponse{Version: req.Version}
	for topic, numbers := range kafka.ByTopic(dedupe(asked)) {
		result := kmsg.DescribeProducersResponseTopic{Topic: topic}
		for _, n := range numbers {
			result.Partitions = append(result.Partitions, t.producersOf(topic, n))
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func (t Transactions) producersOf(topic string, n int32) kmsg.DescribeProducersResponseTopicPartition {
	result := kmsg.DescribeProducersResponseTopicPartition{Partition: n}
	var states []partition.ProducerState
	p, err := t.Data.partition(topic, n)
	if err == nil {
		states, err = p.Producers()
	}
	result.ErrorCode, result.ErrorMessage = errcode.Encode(err)
	for _, s := range states {
		result.ActiveProducers = append(result.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: s.ID, ProducerEpoch: int32(s.Epoch), LastSequence: s.LastSequence, LastTimestamp: s.LastTimestamp,
			CoordinatorEpoch: s.CoordinatorEpoch, CurrentTxnStartOffset: s.OpenedAt,
		})
	}
	return result
}
