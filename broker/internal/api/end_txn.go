package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/wire"
)

const firstBumpingEndTxn = 5

func (t Transactions) endTxn(ctx context.Context, _ wire.Caller, req *kmsg.EndTxnRequest) rillog.Reply {
	wait := t.Coordinator.End(ctx, txn.End{
		TransactionalID: req.TransactionalID, Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Commit: req.Commit, Bump: req.Version >= firstBumpingEndTxn,
	})
	return respondAfter(wait, func(next txn.Producer, err error) kmsg.Response {
		if err != nil || req.Version < firstBumpingEndTxn {
			next = txn.NoProducer()
		}
		return &kmsg.EndTxnResponse{Version: req.Version, ErrorCode: fencedCode(err, req.Version >= 2), ProducerID: next.ID, ProducerEpoch: next.Epoch}
	})
}
