package txn

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/errcode"
)

// controllerWait bounds a client's wait for the controller.
const controllerWait = 10 * time.Second

// idRange holds the producer ids that this broker has reserved and not handed out.
type idRange struct{ next, end int64 }

// NewProducerID returns an id that nobody has had. Its errors are fit for a client.
func (c *Coordinator) NewProducerID(ctx context.Context) (int64, error) {
	id, err := c.takeID(ctx)
	if err == nil || errcode.IsAny(err, rillog.ErrDiskFull, rillog.ErrStorage, rillog.ErrUnknownServer) {
		return id, err
	}
	return id, fmt.Errorf("%w: reserve producer ids: %w", rillog.ErrCoordinatorLoading, err)
}

func (c *Coordinator) takeID(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, controllerWait)
	defer cancel()
	var free idRange
	select {
	case free = <-c.freeIDs:
		defer func() { c.freeIDs <- free }()
	case <-ctx.Done():
		return -1, ctx.Err()
	}
	if free.next == free.end {
		block, err := controller.OpReserveProducerIDs.Call(ctx, c.host.Controller, struct{}{})
		if err != nil {
			return -1, err
		}
		free = idRange{block.First, block.Last + 1}
	}
	free.next++
	return free.next - 1, nil
}
