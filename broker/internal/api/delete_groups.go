package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) deleteGroups(ctx context.Context, _ wire.Caller, req *kmsg.DeleteGroupsRequest) rillog.Reply {
	resp := &kmsg.DeleteGroupsResponse{Version: req.Version}
	return forEachID(ctx, dedupe(req.Groups), g.Coordinator.Delete, func(id string, _ struct{}, err error) {
		code, message := errcode.Encode(err)
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: code, ErrorMessage: message})
	}, resp)
}
