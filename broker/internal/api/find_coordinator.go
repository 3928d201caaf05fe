package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// The kinds of key that FindCoordinator takes.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

func (g Groups) findCoordinator(ctx context.Context, _ wire.Caller, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	resp := kmsg.NewPtrFindCoordinatorResponse()
	resp.Version = req.Version
	if req.Version < 4 {
		c := g.locate(ctx, req.CoordinatorType, req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = c.ErrorCode, c.ErrorMessage, c.NodeID, c.Host, c.Port
		return resp
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, g.locate(ctx, req.CoordinatorType, key))
	}
	return resp
}

func (g Groups) locate(ctx context.Context, kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	c := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
	var (
		broker metadata.Broker
		err    error
	)
	switch kind {
	case groupCoordinator:
		broker, err = g.Coordinator.Find(ctx, key)
	case transactionCoordinator:
		broker, err = g.Transactions.Find(ctx, key)
	default:
		err = fmt.Errorf("%w: this broker has no coordinator of type %d", rillog.ErrInvalidRequest, kind)
	}
	if c.ErrorCode, c.ErrorMessage = errcode.Encode(err); err == nil {
		c.NodeID, c.Host, c.Port = broker.ID, broker.Host, broker.Port
	}
	return c
}
