package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (a Admin) deleteTopics(ctx context.Context, _ wire.Caller, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	ctx, cancel := withControllerTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrDeleteTopicsResponse()
	resp.Version = req.Version
	for ref, err := range eachOnce(topicsToDelete(req), func(ref controller.TopicRef) controller.TopicRef { return ref }) {
		if ref.Name != "" && ref.ID != (rillog.TopicID{}) {
			err = fmt.Errorf("%w: give a topic's name or its id, not both", rillog.ErrInvalidRequest)
		}
		if err == nil {
			var found controller.TopicRef
			if found, err = controller.OpDeleteTopic.Call(ctx, a.Controller, ref); err == nil {
				ref = found
			}
		}
		out := kmsg.DeleteTopicsResponseTopic{TopicID: ref.ID}
		if ref.Name != "" || ref.ID == (rillog.TopicID{}) {
			out.Topic = new(ref.Name)
		}
		out.ErrorCode, out.ErrorMessage = errcode.Encode(err)
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

// topicsToDelete reads only the field that the version has, since a caller in this process fills both.
func topicsToDelete(req *kmsg.DeleteTopicsRequest) []controller.TopicRef {
	var refs []controller.TopicRef
	if req.Version < 6 {
		for _, name := range req.TopicNames {
			refs = append(refs, controller.TopicRef{Name: name})
		}
		return refs
	}
	for _, t := range req.Topics {
		refs = append(refs, topicRef(t.Topic, t.TopicID))
	}
	return refs
}
