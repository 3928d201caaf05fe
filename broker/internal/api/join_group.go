package api

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) joinGroup(ctx context.Context, from wire.Caller, req *kmsg.JoinGroupRequest) rillog.Reply {
	join := group.Join{
		Group: req.Group, Identity: identityOf(req.MemberID, req.InstanceID),
		ClientID: from.ClientID, ClientHost: memberHost(from),
		SessionTimeout:    time.Duration(req.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout:  time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond,
		ProtocolType:      req.ProtocolType,
		RequireMemberID:   req.Version >= 4,
		CanSkipAssignment: req.Version >= 9,
	}
	for _, p := range req.Protocols {
		join.Protocols = append(join.Protocols, group.Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
	}
	return respondAfter(g.Coordinator.Join(ctx, join), func(joined group.Joined, err error) kmsg.Response {
		resp := kmsg.NewPtrJoinGroupResponse()
		resp.Version, resp.ErrorCode, resp.MemberID = req.Version, errcode.Of(err), cmp.Or(joined.MemberID, req.MemberID)
		if err != nil {
			resp.Generation = -1
			return resp
		}
		resp.Generation, resp.LeaderID, resp.SkipAssignment = joined.Generation, joined.Leader, joined.SkipAssignment
		resp.ProtocolType, resp.Protocol = &joined.ProtocolType, &joined.Protocol
		for _, m := range joined.Members {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: m.MemberID, InstanceID: copyOptional(m.InstanceID), ProtocolMetadata: bytes.Clone(m.Metadata)})
		}
		return resp
	})
}
