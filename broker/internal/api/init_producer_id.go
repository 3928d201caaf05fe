package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/wire"
)

func (t Transactions) initProducerID(ctx context.Context, _ wire.Caller, req *kmsg.InitProducerIDRequest) rillog.Reply {
	holder := txn.NoProducer()
	if req.Version >= 3 {
		holder = txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	}
	var wait statelog.Wait[txn.Producer]
	switch {
	case (holder.ID == -1) != (holder.Epoch == -1):
		wait = statelog.Refuse[txn.Producer](rillog.ErrInvalidRequest)
	case req.TransactionalID != nil:
		wait = t.Coordinator.Init(ctx, txn.Init{
			TransactionalID: *req.TransactionalID, Timeout: time.Duration(req.TransactionTimeoutMillis) * time.Millisecond, Holder: holder,
		})
	default:
		// A producer without transactions gets a new id whatever it held before, as in Kafka.
		// It raises its own epoch, and comes back when it runs out. So a repeated request is harmless.
		wait = func(ctx context.Context) (txn.Producer, error) {
			id, err := t.Coordinator.NewProducerID(ctx)
			return txn.Producer{ID: id}, err
		}
	}
	return respondAfter(wait, func(p txn.Producer, err error) kmsg.Response {
		if err != nil {
			p = txn.NoProducer()
		}
		return &kmsg.InitProducerIDResponse{Version: req.Version, ErrorCode: fencedCode(err, req.Version >= 4), ProducerID: p.ID, ProducerEpoch: p.Epoch}
	})
}
