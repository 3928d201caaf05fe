package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// ResourceType is the kind of thing that an ACL is about.
type ResourceType int8

// The kinds of resource, by Kafka's numbers.
const (
	OnTopic ResourceType = iota + 2
	OnGroup
	OnCluster
	OnTransactionalID
	// OnToken is a delegation token, by its id.
	OnToken
	// OnUser is the owner of delegation tokens, by a name such as User:alice.
	OnUser
)

func (r ResourceType) String() string { return kmsg.ACLResourceType(r).String() }

// Pattern says how an ACL's Name picks resources.
type Pattern int8

// The patterns, by Kafka's numbers.
const (
	// Matching is for filters: it finds every ACL that applies to the resource Name.
	Matching Pattern = iota + 2
	// Literal picks the resource of that name, or with "*" all of its type.
	Literal
	// Prefixed picks those whose names begin with it.
	Prefixed
)

func (p Pattern) String() string { return kmsg.ACLResourcePatternType(p).String() }

// Operation is what an ACL allows or denies.
type Operation int8

// The operations, by Kafka's numbers.
const (
	OpAll Operation = iota + 2
	OpRead
	OpWrite
	OpCreate
	OpDelete
	OpAlter
	OpDescribe
	OpClusterAction
	OpDescribeConfigs
	OpAlterConfigs
	OpIdempotentWrite
	OpCreateTokens
	OpDescribeTokens
)

func (o Operation) String() string { return kmsg.ACLOperation(o).String() }

// Permission says whether an ACL allows or denies. A denial wins.
type Permission int8

// The permissions, by Kafka's numbers.
const (
	Deny Permission = iota + 2
	Allow
)

func (p Permission) String() string { return kmsg.ACLPermissionType(p).String() }

// ACL allows or denies one operation to one principal. As a filter, a zero field matches anything.
type ACL struct {
	// Principal is User:NAME, or User:* for everyone.
	Principal string
	// Host is the client's IP address, or *. It defaults to *.
	Host string
	// Permission defaults to Allow.
	Permission Permission
	Operation  Operation
	Resource   ResourceType
	// Name needs no value for the cluster.
	Name string
	// Pattern defaults to Literal.
	Pattern Pattern
}

// CreateACLs adds those that do not exist yet. If it fails, some may have been added.
func (c *Client) CreateACLs(ctx context.Context, acls ...ACL) error {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, a := range acls {
		if a.Resource == OnCluster {
			a.Name = cmp.Or(a.Name, "kafka-cluster")
		}
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceType(a.Resource), ResourceName: a.Name, ResourcePatternType: kmsg.ACLResourcePatternType(cmp.Or(a.Pattern, Literal)),
			Principal: a.Principal, Host: cmp.Or(a.Host, "*"), Operation: kmsg.ACLOperation(a.Operation), PermissionType: kmsg.ACLPermissionType(cmp.Or(a.Permission, Allow)),
		})
	}
	return c.do(ctx, "create ACLs", func(ctx context.Context, s *session) error {
		return changeIdempotent(ctx, s, client.Any(), req, func(resp *kmsg.CreateACLsResponse) (err error) {
			if len(resp.Results) != len(acls) {
				return errBadReply
			}
			for _, r := range resp.Results {
				err = cmp.Or(err, errcode.Decode(r.ErrorCode, r.ErrorMessage))
			}
			return err
		})
	})
}

func (a ACL) filter() kmsg.DeleteACLsRequestFilter {
	const anything = 1 // in each of the enumerations
	optional := func(s string) *string {
		if s == "" {
			return nil
		}
		return &s
	}
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceType(cmp.Or(a.Resource, anything)), ResourceName: optional(a.Name),
		ResourcePatternType: kmsg.ACLResourcePatternType(cmp.Or(a.Pattern, anything)), Principal: optional(a.Principal), Host: optional(a.Host),
		Operation: kmsg.ACLOperation(cmp.Or(a.Operation, anything)), PermissionType: kmsg.ACLPermissionType(cmp.Or(a.Permission, anything)),
	}
}

// ListACLs lists those that match the filter, sorted by resource.
func (c *Client) ListACLs(ctx context.Context, filter ACL) ([]ACL, error) {
	f := filter.filter()
	req := &kmsg.DescribeACLsRequest{ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType}
	return get(ctx, c, "list ACLs", func(ctx context.Context, s *session) (found []ACL, err error) {
		err = query(ctx, s, client.Any(), req, func(resp *kmsg.DescribeACLsResponse) error {
			found = nil
			for _, r := range resp.Resources {
				for _, a := range r.ACLs {
					found = append(found, ACL{a.Principal, a.Host, Permission(a.PermissionType), Operation(a.Operation),
						ResourceType(r.ResourceType), r.ResourceName, Pattern(r.ResourcePatternType)})
				}
			}
			return errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
		})
		return sortACLs(found), err
	})
}

// DeleteACLs removes those that match any of the filters, and returns them. A
// filter must set some field: to remove every ACL, give the Pattern Matching alone.
func (c *Client) DeleteACLs(ctx context.Context, filters ...ACL) ([]ACL, error) {
	return get(ctx, c, "delete ACLs", func(ctx context.Context, s *session) (gone []ACL, err error) {
		req := kmsg.NewPtrDeleteACLsRequest()
		for _, f := range filters {
			if f == (ACL{}) {
				return nil, fmt.Errorf("%w: a filter is empty", rillog.ErrInvalidConfig)
			}
			req.Filters = append(req.Filters, f.filter())
		}
		err = changeIdempotent(ctx, s, client.Any(), req, func(resp *kmsg.DeleteACLsResponse) (err error) {
			for _, r := range resp.Results {
				err = cmp.Or(err, errcode.Decode(r.ErrorCode, r.ErrorMessage))
				for _, a := range r.MatchingACLs {
					if err = cmp.Or(err, errcode.Decode(a.ErrorCode, a.ErrorMessage)); a.ErrorCode == 0 {
						gone = append(gone, ACL{a.Principal, a.Host, Permission(a.PermissionType), Operation(a.Operation),
							ResourceType(a.ResourceType), a.ResourceName, Pattern(a.ResourcePatternType)})
					}
				}
			}
			return err
		})
		return sortACLs(gone), err
	})
}

func sortACLs(acls []ACL) []ACL {
	slices.SortFunc(acls, func(a, b ACL) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
			cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
	})
	return slices.Compact(acls)
}
