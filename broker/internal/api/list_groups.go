package api

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

func (g Groups) listGroups(ctx context.Context, _ wire.Caller, req *kmsg.ListGroupsRequest) rillog.Reply {
	states, types := map[group.State]bool{}, map[group.Type]bool{}
	for _, state := range []group.State{group.Empty, group.PreparingRebalance, group.CompletingRebalance, group.Assigning, group.Reconciling, group.Stable} {
		states[state] = passesFilter(req.StatesFilter, string(state))
	}
	for _, kind := range []group.Type{group.Classic, group.Consumer} {
		types[kind] = passesFilter(req.TypesFilter, string(kind))
	}
	return respondAfter(g.Coordinator.List(ctx), func(all []group.Description, err error) kmsg.Response {
		resp := &kmsg.ListGroupsResponse{Version: req.Version, ErrorCode: errcode.Of(err)}
		for _, d := range all {
			if states[d.State] && types[d.Type] && !kafka.IsQueueForwarder(d.Group) {
				resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
					Group: d.Group, ProtocolType: d.ProtocolType, GroupState: string(d.State), GroupType: string(d.Type)})
			}
		}
		return resp
	})
}

// passesFilter takes an empty filter to allow everything.
func passesFilter(filter []string, name string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(allowed string) bool {
		return strings.EqualFold(strings.TrimSpace(allowed), name)
	})
}
