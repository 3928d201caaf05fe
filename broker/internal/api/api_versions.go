package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

const (
	// firstIdentifyingAPIVersions is the version in which a client may say whom it means to reach (KIP-1242).
	firstIdentifyingAPIVersions = 5
	// rebootstrapRequired is Kafka's code that sends a client back to its bootstrap addresses.
	rebootstrapRequired = 129
)

// checkIdentity returns the error code for a client that expects another broker, or another cluster, at this address.
func (s *Server) checkIdentity(req *kmsg.ApiVersionsRequest) int16 {
	clusterID := s.view.Image().ClusterID // empty until the broker has joined
	switch {
	case req.Version < firstIdentifyingAPIVersions || req.ClusterID == nil && req.NodeID == -1:
		return 0
	case req.ClusterID == nil || req.NodeID == -1:
		return errcode.Of(rillog.ErrInvalidRequest)
	case req.NodeID != s.BrokerID || clusterID != "" && clusterID != *req.ClusterID:
		return rebootstrapRequired
	}
	return 0
}
