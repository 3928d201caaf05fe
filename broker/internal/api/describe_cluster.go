package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// All that applies to a topic or to the cluster. Where there are ACLs, their gate narrows it.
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
	seen := a.sightOf(from)
	if !joined(seen.Image) {
		resp.ErrorCode, resp.ErrorMessage = errcode.Encode(errNotJoined)
		return resp
	}
	resp.ClusterID, resp.ControllerID = seen.ClusterID, seen.controller
	for _, b := range seen.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: rackOf(b)})
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = clusterOperations
	}
	return resp
}
