package auth

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// Policy says who may do what.
type Policy struct {
	// ACLs turns them on. Without them a client may do all but what only brokers do.
	ACLs        bool
	SuperUsers  []string
	OpenIfNoACL bool
	Naming      secure.Naming
}

// Authorizer is a wire.Handler that passes on only what its caller may ask. It trusts
// brokers and callers in this process. For the rest, each kind of request has a
// rule, and a kind or version without one is refused.
type Authorizer struct {
	wire.Handler
	policy Policy
	view   *metadata.View
	logger *slog.Logger
	rules  map[int16]rule
	acls   atomic.Pointer[index]
	// superUsers is keyed by canonical principal.
	superUsers map[string]bool
}

// NewAuthorizer wraps inner, and reads ACLs from the view.
func NewAuthorizer(inner wire.Handler, policy Policy, view *metadata.View, logger *slog.Logger) *Authorizer {
	a := &Authorizer{Handler: inner, policy: policy, view: view, logger: logger, rules: map[int16]rule{}, superUsers: policy.Naming.Set(policy.SuperUsers)}
	for _, r := range slices.Concat(dataRules(), topicRules(), groupRules(), transactionRules(), clusterRules(), tokenRules(), brokerRules()) {
		a.rules[r.key] = r
	}
	a.acls.Store(newIndex(nil, policy.Naming))
	return a
}

// rule authorizes one kind of request, up to the highest version that it was written for.
// That is not taken from wire.Kind: a later version may name resources in fields that the rule does not check.
type rule struct {
	key, highest int16
	authorize    func(*call, kmsg.Request) rillog.Reply
}

func on[Q kmsg.Request](highest int16, authorize func(*call, Q) rillog.Reply) rule {
	var kind Q
	return rule{kind.Key(), highest, func(c *call, req kmsg.Request) rillog.Reply {
		if typed, ok := req.(Q); ok {
			return authorize(c, typed)
		}
		return closeConn(fmt.Errorf("%w: %T for key %d", rillog.ErrInvalidRequest, req, req.Key()))
	}}
}

// Handle implements wire.Handler.
func (a *Authorizer) Handle(ctx context.Context, from wire.Caller, req kmsg.Request) rillog.Reply {
	if from.Host == "" || from.Peer {
		return a.Handler.Handle(ctx, from, req)
	}
	r, ok := a.rules[req.Key()]
	if !ok || req.GetVersion() > r.highest {
		return closeConn(fmt.Errorf("%w: no rule covers key %d, version %d", rillog.ErrClusterAuthorizationFailed, req.Key(), req.GetVersion()))
	}
	image, acls := a.view.Image(), a.acls.Load()
	if a.policy.ACLs && acls.of != image.Shared {
		acls = newIndex(image.Shared, a.policy.Naming)
		a.acls.Store(acls)
	}
	return r.authorize(&call{authorizer: a, ctx: ctx, from: from, req: req, image: image, rights: rights{
		acls: acls, principal: from.Canonical, host: cmp.Or(canonicalHost(from.Host), from.Host),
		unlimited: !a.policy.ACLs || a.superUsers[from.Canonical],
		// Before the first metadata from a controller, a resource may only seem to have no ACL.
		openIfNoACL: a.policy.OpenIfNoACL && image.ControllerID != metadata.NoBroker,
	}}, req)
}

// call is one request that is being authorized. It came over TCP, so a rule may edit it.
type call struct {
	rights
	authorizer *Authorizer
	ctx        context.Context
	from       wire.Caller
	req        kmsg.Request
	image      *metadata.Image
	// logged keeps a request to one line of the log, however much it names.
	logged bool
}

// need gives Kafka's error for the kind of resource, or nil. Unlike may, it is
// for what the client asked for by name, and logs a refusal.
func (c *call) need(op operation, k kind, name string) error {
	if c.may(op, k, name) {
		return nil
	}
	if !c.logged {
		c.logged = true
		c.authorizer.logger.Info("refused a request", "principal", c.from.Principal, "host", c.host, "request", kmsg.NameForKey(c.req.Key()),
			"operation", op.String(), "resource", fmt.Sprintf("%s:%.255s", k, name))
	}
	switch k {
	case topic:
		return rillog.ErrTopicAuthorizationFailed
	case group:
		return rillog.ErrGroupAuthorizationFailed
	case txnID:
		return rillog.ErrTransactionalIDAuthorizationFailed
	case token, tokenOwner:
		return rillog.ErrTokenAuthorizationFailed
	default:
		return rillog.ErrClusterAuthorizationFailed
	}
}

func (c *call) needOnCluster(op operation) error { return c.need(op, cluster, clusterName) }

func (c *call) mayOnCluster(op operation) bool { return c.may(op, cluster, clusterName) }

// needPeer always fails, since Handle applies no rule to brokers.
func (c *call) needPeer() error {
	c.authorizer.logger.Warn("refused a request that only brokers may make", "principal", c.from.Principal, "host", c.host, "key", c.req.Key())
	return fmt.Errorf("%w: %s is not among broker.principals", rillog.ErrClusterAuthorizationFailed, c.from.Principal)
}

// forward calls the wrapped handler.
func (c *call) forward() rillog.Reply { return c.authorizer.Handler.Handle(c.ctx, c.from, c.req) }

// forwardUnless forwards the request if err is nil. Otherwise it answers with the response that refusal builds.
func (c *call) forwardUnless(err error, refusal func(code int16) kmsg.Response) rillog.Reply {
	if err == nil {
		return c.forward()
	}
	return c.answer(refusal(errcode.Of(err)))
}

func (c *call) answer(resp kmsg.Response) rillog.Reply {
	resp.SetVersion(c.req.GetVersion())
	return func(context.Context) (kmsg.Response, error) { return resp, nil }
}

// closeConn fails the Reply, which closes a TCP connection.
func closeConn(err error) rillog.Reply {
	return func(context.Context) (kmsg.Response, error) { return nil, err }
}

// editResponse edits a reply's response, if it has one.
func editResponse[R kmsg.Response](reply rillog.Reply, edit func(R)) rillog.Reply {
	return func(ctx context.Context) (kmsg.Response, error) {
		resp, err := reply(ctx)
		if typed, ok := resp.(R); ok {
			edit(typed)
		}
		return resp, err
	}
}

// filterItems takes the items that fail the check out of the request, and passes on
// the rest. Refuse then adds each that was taken out to the response.
func filterItems[T any, R kmsg.Response](c *call, items *[]T, check func(T) error, refuse func(resp R, item T, code int16)) rillog.Reply {
	var refused []T
	var codes []int16
	*items = slices.DeleteFunc(*items, func(item T) bool {
		err := check(item)
		if err != nil {
			refused, codes = append(refused, item), append(codes, errcode.Of(err))
		}
		return err != nil
	})
	var reply rillog.Reply
	switch {
	case len(refused) == 0:
		return c.forward()
	case len(*items) == 0: // a handler may take an empty list to mean all
		reply = c.answer(c.req.ResponseKind())
	default:
		reply = c.forward()
	}
	return editResponse(reply, func(resp R) {
		for i, item := range refused {
			refuse(resp, item, codes[i])
		}
	})
}

// mapSlice maps the partitions of a request's topic to those of the response's.
func mapSlice[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}
