package api

import (
	"context"
	"regexp"
	"regexp/syntax"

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
	pattern, err := wholeMatch(req.TransactionalIDPattern)
	if err != nil {
		resp.ErrorCode = errcode.Of(err)
		return answer(resp)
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
			if pattern != nil && !pattern.MatchString(d.TransactionalID) {
				continue
			}
			resp.TransactionStates = append(resp.TransactionStates,
				kmsg.ListTransactionsResponseTransactionState{TransactionalID: d.TransactionalID, ProducerID: d.ID, TransactionState: d.State.String()})
		}
		return resp
	})
}

// maxPatternBytes bounds what a client's regular expression costs to compile and to match.
const maxPatternBytes = 4096

// wholeMatch compiles a pattern that must match all of a name. It returns nil for none.
func wholeMatch(pattern *string) (*regexp.Regexp, error) {
	if pattern == nil || *pattern == "" {
		return nil, nil
	}
	if len(*pattern) > maxPatternBytes {
		return nil, rillog.ErrInvalidRegularExpression
	}
	// By itself first, since it could close the group that anchors it.
	parsed, err := syntax.Parse(*pattern, syntax.Perl)
	if err != nil {
		return nil, rillog.ErrInvalidRegularExpression
	}
	whole, err := regexp.Compile(`^(?:` + parsed.String() + `)$`)
	if err != nil {
		return nil, rillog.ErrInvalidRegularExpression
	}
	return whole, nil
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
