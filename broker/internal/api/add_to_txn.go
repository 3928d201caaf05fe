package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/wire"
)

// firstBrokerAddPartitions is the version from which the request is a broker's, for several transactions.
const firstBrokerAddPartitions = 4

func (t Transactions) addPartitionsToTxn(ctx context.Context, _ wire.Caller, req *kmsg.AddPartitionsToTxnRequest) rillog.Reply {
	asked := req.Transactions
	if req.Version < firstBrokerAddPartitions {
		asked = []kmsg.AddPartitionsToTxnRequestTransaction{{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}}
		for _, topic := range req.Topics {
			asked[0].Topics = append(asked[0].Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
		}
	}
	waits := make([]statelog.Wait[[]error], len(asked))
	for i, a := range asked {
		waits[i] = t.Coordinator.AddPartitions(ctx, txn.AddPartitionsOf(a))
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		resp := &kmsg.AddPartitionsToTxnResponse{Version: req.Version}
		for i, wait := range waits {
			errs, err := wait(ctx)
			if err != nil && ctx.Err() != nil {
				return nil, ctx.Err()
			}
			resp.Transactions = append(resp.Transactions, addPartitionsResult(req.Version, asked[i], errs, err))
		}
		if req.Version >= firstBrokerAddPartitions {
			return resp, nil
		}
		for _, topic := range resp.Transactions[0].Topics {
			result := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
			for _, p := range topic.Partitions {
				result.Partitions = append(result.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
			}
			resp.Topics = append(resp.Topics, result)
		}
		resp.Transactions = nil
		return resp, nil
	}
}

func addPartitionsResult(version int16, asked kmsg.AddPartitionsToTxnRequestTransaction, errs []error, err error) kmsg.AddPartitionsToTxnResponseTransaction {
	result, n := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}, 0
	for _, topic := range asked.Topics {
		partitions := make([]kmsg.AddPartitionsToTxnResponseTransactionTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			partitions[i].Partition, partitions[i].ErrorCode = p, fencedCode(outcomeAt(n, errs, err), version >= 2)
			n++
		}
		result.Topics = append(result.Topics, kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic, Partitions: partitions})
	}
	return result
}

func (t Transactions) addOffsetsToTxn(ctx context.Context, _ wire.Caller, req *kmsg.AddOffsetsToTxnRequest) rillog.Reply {
	// The producer may come here before anyone has asked for a group's coordinator.
	tp, err := t.Groups.EnsurePartition(ctx, req.Group)
	wait := statelog.Refuse[[]error](err)
	if err == nil {
		wait = t.Coordinator.AddPartitions(ctx, txn.AddPartitions{
			TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch, Partitions: []rillog.TopicPartition{tp}, Add: true,
		})
	}
	return respondAfter(wait, func(errs []error, err error) kmsg.Response {
		return &kmsg.AddOffsetsToTxnResponse{Version: req.Version, ErrorCode: fencedCode(outcomeAt(0, errs, err), req.Version >= 2)}
	})
}
