package auth

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (a Admin) checkEnabled(from wire.Caller) error {
	if a.ACLs || from.Host == "" {
		return nil
	}
	return fmt.Errorf("%w: this broker has no authorizer.class.name", rillog.ErrSecurityDisabled)
}

func sortedPatterns(acls map[pattern][]entry) []pattern {
	return slices.SortedFunc(maps.Keys(acls), func(a, b pattern) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name), cmp.Compare(a.match, b.match))
	})
}

func (a Admin) describeACLs(_ context.Context, from wire.Caller, req *kmsg.DescribeACLsRequest) kmsg.Response {
	resp := &kmsg.DescribeACLsResponse{Version: req.Version}
	f := filter{req.ResourceType, req.ResourcePatternType, req.ResourceName, req.Principal, req.Host, req.Operation, req.PermissionType}
	if resp.ErrorCode, resp.ErrorMessage = errcode.Encode(cmp.Or(a.checkEnabled(from), f.check())); resp.ErrorCode != 0 {
		return resp
	}
	acls, principals := aclsIn(a.View.Image().Shared), newPrincipalCache(a.Naming)
	for _, p := range sortedPatterns(acls) {
		out := kmsg.DescribeACLsResponseResource{ResourceType: p.kind, ResourceName: p.name, ResourcePatternType: p.match}
		for _, e := range acls[p] {
			if f.matchesPattern(p) && f.matchesEntry(e, principals) {
				out.ACLs = append(out.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: e.principal, Host: e.host, Operation: e.operation, PermissionType: e.permission})
			}
		}
		if len(out.ACLs) > 0 {
			resp.Resources = append(resp.Resources, out)
		}
	}
	return resp
}

// createACLs writes those of one pattern together, so that a permission is never in force without its denial.
func (a Admin) createACLs(ctx context.Context, from wire.Caller, req *kmsg.CreateACLsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.ControllerWait)
	defer cancel()
	asked, refusals := make([]acl, len(req.Creations)), make([]error, len(req.Creations))
	added, outcomes := map[pattern][]entry{}, map[pattern]error{}
	for i, c := range req.Creations {
		asked[i] = acl{pattern{c.ResourceType, c.ResourcePatternType, c.ResourceName}, entry{c.Principal, c.Host, c.Operation, c.PermissionType}}
		if refusals[i] = cmp.Or(a.checkEnabled(from), asked[i].check(), asked[i].checkLevel(a.View.Image().Level)); refusals[i] == nil {
			added[asked[i].pattern] = append(added[asked[i].pattern], asked[i].entry)
		}
	}
	for _, p := range sortedPatterns(added) {
		outcomes[p] = api.UpdateShared(ctx, a.View, a.Controller, p.key(), func(old []byte) ([]byte, error) {
			seen := map[entry]bool{}
			return encodeEntries(slices.DeleteFunc(append(decodeEntries(p, old), added[p]...), func(e entry) bool {
				defer func() { seen[e] = true }()
				return seen[e]
			})), nil
		})
	}
	resp := &kmsg.CreateACLsResponse{Version: req.Version, Results: make([]kmsg.CreateACLsResponseResult, len(asked))}
	for i := range asked {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = errcode.Encode(cmp.Or(refusals[i], outcomes[asked[i].pattern]))
	}
	return resp
}

func (a Admin) deleteACLs(ctx context.Context, from wire.Caller, req *kmsg.DeleteACLsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.ControllerWait)
	defer cancel()
	resp := &kmsg.DeleteACLsResponse{Version: req.Version, Results: make([]kmsg.DeleteACLsResponseResult, len(req.Filters))}
	filters, valid := make([]filter, len(req.Filters)), []int(nil)
	for i, f := range req.Filters {
		filters[i] = filter{f.ResourceType, f.ResourcePatternType, f.ResourceName, f.Principal, f.Host, f.Operation, f.PermissionType}
		if resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = errcode.Encode(cmp.Or(a.checkEnabled(from), filters[i].check())); resp.Results[i].ErrorCode == 0 {
			valid = append(valid, i)
		}
	}
	if len(valid) == 0 {
		return resp
	}
	// An ACL that was just made through another broker must not be overlooked.
	_, err := controller.OpWriteShared.Call(ctx, a.Controller, nil)
	acls, principals := aclsIn(a.View.Image().Shared), newPrincipalCache(a.Naming)
	for _, p := range sortedPatterns(acls) {
		// The first filter to match an ACL reports it.
		firstMatch := func(e entry) int {
			return slices.IndexFunc(valid, func(i int) bool { return filters[i].matchesPattern(p) && filters[i].matchesEntry(e, principals) })
		}
		kept := func(e entry) bool { return firstMatch(e) < 0 }
		var deleted []entry
		if err == nil && len(slices.DeleteFunc(acls[p], kept)) > 0 {
			err = api.UpdateShared(ctx, a.View, a.Controller, p.key(), func(old []byte) ([]byte, error) {
				deleted = slices.DeleteFunc(decodeEntries(p, old), kept)
				return encodeEntries(slices.DeleteFunc(decodeEntries(p, old), func(e entry) bool { return !kept(e) })), nil
			})
		}
		if err != nil {
			break
		}
		for _, e := range deleted {
			out := &resp.Results[valid[firstMatch(e)]]
			out.MatchingACLs = append(out.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: p.kind, ResourceName: p.name, ResourcePatternType: p.match,
				Principal: e.principal, Host: e.host, Operation: e.operation, PermissionType: e.permission,
			})
		}
	}
	for _, i := range valid {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = errcode.Encode(err)
	}
	return resp
}
