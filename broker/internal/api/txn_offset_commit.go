package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

const (
	firstMemberTxnCommit    = 3 // the version that says which member commits
	firstAbortableTxnCommit = 4
	firstAddingTxnCommit    = 5
)

func (t Transactions) txnOffsetCommit(ctx context.Context, _ wire.Caller, req *kmsg.TxnOffsetCommitRequest) rillog.Reply {
	commit := group.Commit{Membership: group.Membership{Group: req.Group, Generation: -1}}
	if req.Version >= firstMemberTxnCommit {
		commit.Membership = membershipOf(req.Group, req.MemberID, req.InstanceID, req.Generation)
	}
	byID := req.Version >= kafka.FirstTxnOffsetCommitByID // which also knows the errors of the consumer protocol
	for _, topic := range req.Topics {
		resolved := committedTopic(t.Groups, byID, topic.Topic, topic.TopicID)
		for _, p := range topic.Partitions {
			commit.Offsets = append(commit.Offsets, offsetOf(resolved, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata))
		}
	}
	guard, err := t.checkOffsetsPartition(ctx, req)
	wait := statelog.Refuse[[]error](err)
	if err == nil {
		commit.Within = &statelog.Transaction{ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch, Guard: guard}
		wait = t.Groups.Commit(ctx, commit)
	}
	return respondAfter(wait, func(errs []error, err error) kmsg.Response {
		resp, n := &kmsg.TxnOffsetCommitResponse{Version: req.Version}, 0
		for _, topic := range req.Topics {
			partitions := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
			for i, p := range topic.Partitions {
				partitions[i].Partition, partitions[i].ErrorCode = p.Partition, commitCode(outcomeAt(n, errs, err), byID && commit.Offsets[n].Topic == "", byID)
				n++
			}
			resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: partitions})
		}
		return resp
	})
}

// checkOffsetsPartition treats the group's partition of the offsets topic as Produce treats any other.
func (t Transactions) checkOffsetsPartition(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) (partition.VerificationGuard, error) {
	tp, err := t.Groups.Partition(req.Group)
	if err != nil {
		return partition.VerificationGuard{}, err
	}
	txnChecks := map[rillog.TopicPartition]txnCheck{}
	t.Data.checkWithCoordinator(ctx, txn.AddPartitions{
		TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch,
		Partitions: []rillog.TopicPartition{tp}, Add: req.Version >= firstAddingTxnCommit,
	}, txnChecks)
	switch err = appendError(txnChecks[tp].err, req.Version >= firstAbortableTxnCommit); {
	case errors.Is(err, rillog.ErrNotEnoughReplicas):
		err = fmt.Errorf("%w: %w", rillog.ErrCoordinatorLoading, err) // the client should stay here, and try again
	case errcode.Retriable(err), errors.Is(err, rillog.ErrClosed):
		err = statelog.CoordinatorError(err)
	}
	return txnChecks[tp].guard, err
}
