package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (a Admin) createPartitions(ctx context.Context, _ wire.Caller, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	ctx, cancel := withControllerTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrCreatePartitionsResponse()
	resp.Version = req.Version
	for asked, err := range eachOnce(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
		if err == nil {
			growth := controller.NewPartitions{Topic: asked.Topic, Total: asked.Count, ValidateOnly: req.ValidateOnly}
			for _, p := range asked.Assignment {
				growth.Assignment = append(growth.Assignment, slices.Clone(p.Replicas))
			}
			_, err = controller.OpAddPartitions.Call(ctx, a.Controller, growth)
		}
		out := kmsg.CreatePartitionsResponseTopic{Topic: asked.Topic}
		out.ErrorCode, out.ErrorMessage = errcode.Encode(err)
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}
