package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) heartbeat(ctx context.Context, _ wire.Caller, req *kmsg.HeartbeatRequest) rillog.Reply {
	wait := g.Coordinator.Heartbeat(ctx, membershipOf(req.Group, req.MemberID, req.InstanceID, req.Generation))
	return respondAfter(wait, func(_ struct{}, err error) kmsg.Response {
		return &kmsg.HeartbeatResponse{Version: req.Version, ErrorCode: errcode.Of(err)}
	})
}
