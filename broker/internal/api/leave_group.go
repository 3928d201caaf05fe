package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) leaveGroup(ctx context.Context, _ wire.Caller, req *kmsg.LeaveGroupRequest) rillog.Reply {
	batched := req.Version >= 3
	leavers := []group.Identity{{MemberID: req.MemberID}}
	if batched {
		leavers = nil
		for _, m := range req.Members {
			leavers = append(leavers, identityOf(m.MemberID, m.InstanceID))
		}
	}
	return respondAfter(g.Coordinator.Leave(ctx, req.Group, leavers), func(errs []error, err error) kmsg.Response {
		resp := &kmsg.LeaveGroupResponse{Version: req.Version, ErrorCode: errcode.Of(err)}
		for i, err := range errs {
			if batched {
				resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
					MemberID: leavers[i].MemberID, InstanceID: leavers[i].InstanceID, ErrorCode: errcode.Of(err)})
			} else {
				resp.ErrorCode = errcode.Of(err)
			}
		}
		return resp
	})
}
