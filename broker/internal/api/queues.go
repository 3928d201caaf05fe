package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/internal/wire"
)

// Queues serves the job queues.
type Queues struct{ Service QueueService }

// QueueService is that of package jobs. That imports the producer and the consumer, whose
// tests would have Go compile this package once more each if it were imported here.
type QueueService interface {
	Call(ctx context.Context, req *protocol.Request, may wire.Authorize) statelog.Wait[*protocol.Response]
}

// Routes lists the requests served.
func (q Queues) Routes() []Route {
	return []Route{{key: wire.KeyQueue, handle: q.handle}, {key: wire.KeyQueueQuery, handle: q.handle}}
}

func (q Queues) handle(ctx context.Context, from wire.Caller, raw kmsg.Request) rillog.Reply {
	private, ok := raw.(*wire.Private)
	if !ok {
		return refuse(fmt.Errorf("%w: %T for key %d", rillog.ErrInvalidRequest, raw, raw.Key()))
	}
	req := new(protocol.Request)
	if protocol.Decode(private.Body, req) != nil || private.Kind == wire.KeyQueueQuery && !req.Op.ReadOnly() {
		return answer(&wire.PrivateReply{Kind: private.Kind, Err: protocol.ErrMalformed})
	}
	return respondAfter(q.Service.Call(ctx, req, from.Authorize), func(resp *protocol.Response, err error) kmsg.Response {
		reply := &wire.PrivateReply{Kind: private.Kind, Err: err}
		if resp != nil {
			if len(resp.Leases) > 0 { // a caller in this process releases only these
				reply.Memory = pool.Get(int64(resp.Size()))
				reply.Body = reply.Memory.Bytes[:0]
			}
			reply.Body = protocol.Append(slices.Grow(reply.Body, resp.Size()), resp)
			resp.Release()
		}
		return reply
	})
}
