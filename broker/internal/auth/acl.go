// Package auth decides what an authenticated client may do. Authorizer wraps the
// request handlers, and Admin manages users and ACLs, which are shared keys of
// the cluster's metadata.
package auth

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
)

type (
	kind      = kmsg.ACLResourceType
	operation = kmsg.ACLOperation
)

const (
	topic      = kmsg.ACLResourceTypeTopic
	group      = kmsg.ACLResourceTypeGroup
	cluster    = kmsg.ACLResourceTypeCluster
	txnID      = kmsg.ACLResourceTypeTransactionalId
	token      = kmsg.ACLResourceTypeDelegationToken
	tokenOwner = kmsg.ACLResourceTypeUser

	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed

	allow = kmsg.ACLPermissionTypeAllow
	deny  = kmsg.ACLPermissionTypeDeny

	all             = kmsg.ACLOperationAll
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	remove          = kmsg.ACLOperationDelete
	alter           = kmsg.ACLOperationAlter
	describe        = kmsg.ACLOperationDescribe
	clusterAction   = kmsg.ACLOperationClusterAction
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	idempotentWrite = kmsg.ACLOperationIdempotentWrite
	createTokens    = kmsg.ACLOperationCreateTokens
	describeTokens  = kmsg.ACLOperationDescribeTokens

	clusterName = "kafka-cluster"
	wildcard    = "*"
	everyone    = "User:*"

	maxNameBytes = 1024
	// storedVersion is that of the values that are written, and the highest that is read.
	storedVersion = 1
)

// pattern picks resources: one by name, all by the wildcard, or those with a prefix.
type pattern struct {
	kind  kind
	match kmsg.ACLResourcePatternType
	name  string
}

// entry is what an ACL says about the resources of its pattern.
type entry struct {
	principal, host string
	operation       operation
	permission      kmsg.ACLPermissionType
}

type acl struct {
	pattern
	entry
}

func (p pattern) covers(name string) bool {
	if p.match == prefixed {
		return strings.HasPrefix(name, p.name)
	}
	return p.name == name || p.name == wildcard
}

func (a acl) check() error {
	var fault string
	switch sort, name, _ := strings.Cut(a.principal, ":"); {
	case a.kind < topic || a.kind > tokenOwner:
		fault = fmt.Sprintf("the resource type is %s, but must be topic, group, cluster, transactional id, delegation token or user", a.kind)
	case a.match != literal && a.match != prefixed:
		fault = fmt.Sprintf("the pattern type is %s, but must be literal or prefixed", a.match)
	case a.operation < all || a.operation > describeTokens:
		fault = fmt.Sprintf("the operation cannot be %s", a.operation)
	case a.permission != allow && a.permission != deny:
		fault = fmt.Sprintf("the permission is %s, but must be allow or deny", a.permission)
	case !isName(a.name) || !isName(a.principal):
		fault = fmt.Sprintf("a resource's name and a principal must be UTF-8 of 1 to %d bytes", maxNameBytes)
	case a.kind == cluster && a.name != clusterName:
		fault = "the only name of the cluster is " + clusterName
	case sort != "User" || name == "":
		// Any other would match nobody, and a denial would silently do nothing.
		fault = fmt.Sprintf("the principal %q is not User:NAME", a.principal)
	case a.host != wildcard && canonicalHost(a.host) == "":
		fault = fmt.Sprintf("the host %.100q is neither an IP address nor *", a.host)
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", rillog.ErrInvalidRequest, fault)
}

// checkLevel keeps from the first release what it would take for a damaged value.
func (a acl) checkLevel(level metadata.Level) error {
	if a.kind < token && a.operation < createTokens {
		return nil
	}
	return level.Require(metadata.Level2, "an ACL about delegation tokens")
}

func isName(s string) bool { return s != "" && len(s) <= maxNameBytes && utf8.ValidString(s) }

// canonicalHost gives one spelling to each IP address, and none to anything else.
func canonicalHost(host string) string {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return ""
	}
	return ip.Unmap().WithZone("").String()
}

// filter is an ACL in which any part may match everything.
type filter struct {
	kind                  kind
	match                 kmsg.ACLResourcePatternType
	name, principal, host *string
	operation             operation
	permission            kmsg.ACLPermissionType
}

func (f filter) check() error {
	if f.kind == kmsg.ACLResourceTypeUnknown || f.match == kmsg.ACLResourcePatternTypeUnknown ||
		f.operation == kmsg.ACLOperationUnknown || f.permission == kmsg.ACLPermissionTypeUnknown {
		return fmt.Errorf("%w: the filter has an unknown part", rillog.ErrInvalidRequest)
	}
	return nil
}

func (f filter) matchesPattern(p pattern) bool {
	switch {
	case f.kind != kmsg.ACLResourceTypeAny && f.kind != p.kind:
		return false
	case f.match == kmsg.ACLResourcePatternTypeMatch:
		return f.name == nil || p.covers(*f.name)
	}
	return (f.match == kmsg.ACLResourcePatternTypeAny || f.match == p.match) && (f.name == nil || *f.name == p.name)
}

// principalCache caches the canonical principals of one request, which may hold many filters against many entries.
type principalCache struct {
	naming secure.Naming
	known  map[string]string
}

func newPrincipalCache(naming secure.Naming) principalCache {
	return principalCache{naming, map[string]string{}}
}

func (s principalCache) canonical(principal string) string {
	if _, ok := s.known[principal]; !ok {
		s.known[principal] = s.naming.Canonical(principal)
	}
	return s.known[principal]
}

func (f filter) matchesEntry(e entry, s principalCache) bool {
	return (f.principal == nil || s.canonical(*f.principal) == s.canonical(e.principal)) && (f.host == nil || *f.host == e.host) &&
		(f.operation == kmsg.ACLOperationAny || f.operation == e.operation) &&
		(f.permission == kmsg.ACLPermissionTypeAny || f.permission == e.permission)
}

// A pattern's entries are one shared key:
//
//	/kafka-acl/TOPIC:LITERAL:orders
//	{"version":1,"acls":[{"principal":"User:alice","host":"*","operation":"READ","permissionType":"ALLOW"}]}
func (p pattern) key() string {
	return fmt.Sprintf("%s%s:%s:%s", metadata.ACLPrefix, p.kind, p.match, metadata.Escape(p.name))
}

func patternOf(key string) (p pattern, ok bool) {
	rest, ok := strings.CutPrefix(key, metadata.ACLPrefix)
	parts := strings.Split(rest, ":")
	if !ok || len(parts) != 3 {
		return p, false
	}
	// A part that fails to parse makes p.key() differ from key.
	p.kind, _ = kmsg.ParseACLResourceType(parts[0])
	p.match, _ = kmsg.ParseACLResourcePatternType(parts[1])
	p.name, _ = url.QueryUnescape(parts[2])
	return p, p.key() == key
}

type storedEntries struct {
	Version int           `json:"version"`
	ACLs    []storedEntry `json:"acls"`
}

type storedEntry struct {
	Principal  string                 `json:"principal"`
	Host       string                 `json:"host"`
	Operation  operation              `json:"operation"`
	Permission kmsg.ACLPermissionType `json:"permissionType"`
}

func encodeEntries(entries []entry) []byte {
	if len(entries) == 0 {
		return nil
	}
	stored := storedEntries{Version: storedVersion}
	for _, e := range entries {
		stored.ACLs = append(stored.ACLs, storedEntry{e.principal, e.host, e.operation, e.permission})
	}
	data, _ := json.Marshal(stored) // strings and numbers always encode
	return data
}

// decodeEntries takes a value that it cannot read for a denial of everything to
// everyone, since it may have held one. Deleting that denial removes the value.
func decodeEntries(p pattern, value []byte) (entries []entry) {
	if len(value) == 0 {
		return nil
	}
	var stored storedEntries
	err := json.Unmarshal(value, &stored)
	for _, s := range stored.ACLs {
		e := entry{s.Principal, s.Host, s.Operation, s.Permission}
		entries, err = append(entries, e), cmp.Or(err, acl{p, e}.check())
	}
	if err != nil || stored.Version != storedVersion {
		return []entry{{everyone, wildcard, all, deny}}
	}
	return entries
}
