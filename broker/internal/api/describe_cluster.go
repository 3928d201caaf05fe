package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// The operations that apply to a topic and to the cluster. With ACLs, package auth clears those that the caller may not do.
const (
	commonOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
	topicOperations   = commonOperations | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDelete
	clusterOperations = commonOperations | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
)

// brokerEndpoints is the type of endpoint that clients use, as against that of Kafka's separate controllers.
const brokerEndpoints = 1

func (a Admin) describeCluster(_ context.Context, from wire.Caller, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeClusterResponse()
	resp.Version = req.Version
	if req.Version >= 1 && req.EndpointType != brokerEndpoints {
		resp.ErrorCode, resp.ErrorMessage = errcode.Encode(fmt.Errorf("%w: type %d; there are only broker endpoints", rillog.ErrMismatchedEndpointType, req.EndpointType))
		return resp
	}
	view := a.viewFor(from)
	if !joined(view.Image) {
		resp.ErrorCode, resp.ErrorMessage = errcode.Encode(errNotJoined)
		return resp
	}
	resp.ClusterID, resp.ControllerID = view.ClusterID, view.controller
	for _, b := range view.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: rackOf(b)})
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = clusterOperations
	}
	return resp
}
