package api

import (
	"bytes"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// groupOperations has a bit for each thing that can be done to a group. Nothing is forbidden.
const groupOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe

const firstDescribeWithNotFound = 6

func (g Groups) describeGroups(ctx context.Context, _ wire.Caller, req *kmsg.DescribeGroupsRequest) rillog.Reply {
	resp := &kmsg.DescribeGroupsResponse{Version: req.Version}
	return forEachID(ctx, dedupe(req.Groups), g.Coordinator.Describe, func(id string, d group.Description, err error) {
		described := kmsg.NewDescribeGroupsResponseGroup()
		if d.State == group.Dead && req.Version >= firstDescribeWithNotFound {
			err = fmt.Errorf("%w: there is no classic group %q", rillog.ErrGroupNotFound, id)
		}
		described.Group = id
		described.ErrorCode, described.ErrorMessage = errcode.Encode(err)
		described.State, described.ProtocolType, described.Protocol = string(d.State), d.ProtocolType, d.Protocol
		if req.IncludeAuthorizedOperations && err == nil {
			described.AuthorizedOperations = groupOperations
		}
		for _, m := range d.Members {
			described.Members = append(described.Members, kmsg.DescribeGroupsResponseGroupMember{
				MemberID: m.MemberID, InstanceID: copyOptional(m.InstanceID), ClientID: m.ClientID, ClientHost: m.ClientHost,
				ProtocolMetadata: bytes.Clone(m.Metadata), MemberAssignment: bytes.Clone(m.Assignment)})
		}
		resp.Groups = append(resp.Groups, described)
	}, resp)
}
