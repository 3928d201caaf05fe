package auth

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

func transactionRules() []rule {
	return []rule{
		on(4, func(c *call, req *kmsg.AddOffsetsToTxnRequest) rillog.Reply {
			return c.forwardUnless(cmp.Or(c.need(write, txnID, req.TransactionalID), c.need(read, group, req.Group)), func(code int16) kmsg.Response {
				return &kmsg.AddOffsetsToTxnResponse{ErrorCode: code}
			})
		}),
		on(5, func(c *call, req *kmsg.EndTxnRequest) rillog.Reply {
			return c.forwardUnless(c.need(write, txnID, req.TransactionalID), func(code int16) kmsg.Response {
				return &kmsg.EndTxnResponse{ErrorCode: code, ProducerID: -1, ProducerEpoch: -1}
			})
		}),
		on(5, initProducerID), on(5, addPartitionsToTxn), on(6, txnOffsetCommit), on(2, writeTxnMarkers),
		on(0, describeTransactions), on(2, listTransactions),
	}
}

func initProducerID(c *call, req *kmsg.InitProducerIDRequest) rillog.Reply {
	var err error
	if req.TransactionalID != nil {
		err = c.need(write, txnID, *req.TransactionalID)
	} else if !c.mayWriteSomeTopic() {
		err = c.needOnCluster(idempotentWrite)
	}
	return c.forwardUnless(err, func(code int16) kmsg.Response {
		return &kmsg.InitProducerIDResponse{ErrorCode: code, ProducerID: -1, ProducerEpoch: -1}
	})
}

// addPartitionsToTxn adds all the partitions or none.
func addPartitionsToTxn(c *call, req *kmsg.AddPartitionsToTxnRequest) rillog.Reply {
	const firstFromBrokers = 4
	if req.Version >= firstFromBrokers {
		return c.answer(&kmsg.AddPartitionsToTxnResponse{ErrorCode: errcode.Of(c.needPeer())})
	}
	requestErr := c.need(write, txnID, req.TransactionalID)
	if requestErr == nil && !slices.ContainsFunc(req.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) bool { return !c.may(write, topic, t.Topic) }) {
		return c.forward()
	}
	return c.answer(&kmsg.AddPartitionsToTxnResponse{Topics: mapSlice(req.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) kmsg.AddPartitionsToTxnResponseTopic {
		code := errcode.Of(cmp.Or(requestErr, c.need(write, topic, t.Topic), rillog.ErrOperationNotAttempted))
		return kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic, Partitions: mapSlice(t.Partitions, func(p int32) kmsg.AddPartitionsToTxnResponseTopicPartition {
			return kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: p, ErrorCode: code}
		})}
	})})
}

func txnOffsetCommit(c *call, req *kmsg.TxnOffsetCommitRequest) rillog.Reply {
	requestErr := cmp.Or(c.need(write, txnID, req.TransactionalID), c.need(read, group, req.Group))
	if len(req.Topics) == 0 && requestErr != nil { // even this would add the group to the transaction
		return c.answer(req.ResponseKind())
	}
	return filterItems(c, &req.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) error {
		return cmp.Or(requestErr, c.needOnTopic(read, req.Version >= kafka.FirstTxnOffsetCommitByID, t.Topic, t.TopicID))
	},
		func(resp *kmsg.TxnOffsetCommitResponse, t kmsg.TxnOffsetCommitRequestTopic, code int16) {
			resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID,
				Partitions: mapSlice(t.Partitions, func(p kmsg.TxnOffsetCommitRequestTopicPartition) kmsg.TxnOffsetCommitResponseTopicPartition {
					return kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code}
				})})
		})
}

// writeTxnMarkers refuses aborts too: one that the coordinator does not know of makes a commit take effect in part.
func writeTxnMarkers(c *call, req *kmsg.WriteTxnMarkersRequest) rillog.Reply {
	return c.forwardUnless(c.needPeer(), func(code int16) kmsg.Response {
		return &kmsg.WriteTxnMarkersResponse{Markers: mapSlice(req.Markers, func(m kmsg.WriteTxnMarkersRequestMarker) kmsg.WriteTxnMarkersResponseMarker {
			return kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID,
				Topics: mapSlice(m.Topics, func(t kmsg.WriteTxnMarkersRequestMarkerTopic) kmsg.WriteTxnMarkersResponseMarkerTopic {
					return kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic,
						Partitions: mapSlice(t.Partitions, func(p int32) kmsg.WriteTxnMarkersResponseMarkerTopicPartition {
							return kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: p, ErrorCode: code}
						})}
				})}
		})}
	})
}

func describeTransactions(c *call, req *kmsg.DescribeTransactionsRequest) rillog.Reply {
	reply := filterItems(c, &req.TransactionalIDs, func(id string) error { return c.need(describe, txnID, id) },
		func(resp *kmsg.DescribeTransactionsResponse, id string, code int16) {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: code})
		})
	return editResponse(reply, func(resp *kmsg.DescribeTransactionsResponse) {
		for i, state := range resp.TransactionStates {
			resp.TransactionStates[i].Topics = slices.DeleteFunc(state.Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
				return !c.may(describe, topic, t.Topic)
			})
		}
	})
}

func listTransactions(c *call, _ *kmsg.ListTransactionsRequest) rillog.Reply {
	return editResponse(c.forward(), func(resp *kmsg.ListTransactionsResponse) {
		resp.TransactionStates = slices.DeleteFunc(resp.TransactionStates, func(s kmsg.ListTransactionsResponseTransactionState) bool {
			return !c.may(describe, txnID, s.TransactionalID)
		})
	})
}
