package api

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// listConfigResources lists topics and brokers. Kafka's other kinds of resource have no
// settings here, so there are none of them. Version 0 asks only for one of those kinds.
func (a Admin) listConfigResources(_ context.Context, _ wire.Caller, req *kmsg.ListConfigResourcesRequest) rillog.Reply {
	image := a.View.Image()
	if !joined(image) {
		return refuse(errNotJoined) // an empty list would say that there are no topics
	}
	resp := &kmsg.ListConfigResourcesResponse{Version: req.Version}
	kinds := dedupe(req.ResourceTypes)
	if len(kinds) == 0 && req.Version > 0 {
		kinds = []int8{int8(kmsg.ConfigResourceTypeBroker), int8(kmsg.ConfigResourceTypeTopic)}
	}
	for _, kind := range kinds {
		add := func(name string) {
			resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: kind})
		}
		switch kmsg.ConfigResourceType(kind) {
		case kmsg.ConfigResourceTypeTopic:
			for _, t := range image.Topics() {
				add(t.Name)
			}
		case kmsg.ConfigResourceTypeBroker:
			for _, b := range image.Brokers {
				add(strconv.Itoa(int(b.ID)))
			}
		case kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig:
		default:
			resp.ErrorCode, resp.ConfigResources = errcode.Of(rillog.ErrUnsupportedVersion), nil
			return answer(resp)
		}
	}
	return answer(resp)
}
