package api

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) syncGroup(ctx context.Context, _ wire.Caller, req *kmsg.SyncGroupRequest) rillog.Reply {
	sync := group.Sync{
		Membership:   membershipOf(req.Group, req.MemberID, req.InstanceID, req.Generation),
		ProtocolType: copyOptional(req.ProtocolType), Protocol: copyOptional(req.Protocol),
		Assignments: map[string][]byte{},
	}
	for _, a := range req.GroupAssignment {
		sync.Assignments[a.MemberID] = bytes.Clone(a.MemberAssignment)
	}
	return respondAfter(g.Coordinator.Sync(ctx, sync), func(synced group.Synced, err error) kmsg.Response {
		resp := kmsg.NewPtrSyncGroupResponse()
		resp.Version, resp.ErrorCode = req.Version, errcode.Of(err)
		if err == nil {
			resp.ProtocolType, resp.Protocol, resp.MemberAssignment = &synced.ProtocolType, &synced.Protocol, bytes.Clone(synced.Assignment)
		}
		return resp
	})
}
