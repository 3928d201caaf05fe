package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/wire"
)

// Groups serves both group protocols, and committed offsets.
//
// The coordinator keeps what it is given, and a caller in this process owns the
// memory of both request and response. So these handlers copy bytes both ways.
type Groups struct {
	Coordinator *group.Coordinator
	// Transactions answers FindCoordinator for transactional ids.
	Transactions *txn.Coordinator
}

// Routes lists the requests served.
func (g Groups) Routes() []Route {
	return []Route{
		Direct(g.findCoordinator),
		async(g.joinGroup),
		async(g.syncGroup),
		async(g.heartbeat),
		async(g.leaveGroup),
		async(g.consumerGroupHeartbeat),
		async(g.consumerGroupDescribe),
		Direct(refuseShareGroup),
		async(g.offsetCommit),
		async(g.offsetFetch),
		async(g.listGroups),
		async(g.describeGroups),
		async(g.deleteGroups),
		async(g.offsetDelete),
	}
}

// respondAfter builds a response from the coordinator's answer.
func respondAfter[R any](wait statelog.Wait[R], respond func(R, error) kmsg.Response) rillog.Reply {
	return func(ctx context.Context) (kmsg.Response, error) {
		result, err := wait(ctx)
		if err != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return respond(result, err), nil
	}
}

// forEachID asks about several groups or transactions at once, and collects the answers in order.
func forEachID[R any](ctx context.Context, ids []string, ask func(context.Context, string) statelog.Wait[R],
	collect func(id string, result R, err error), resp kmsg.Response) rillog.Reply {
	waits := make([]statelog.Wait[R], len(ids))
	for i, id := range ids {
		waits[i] = ask(ctx, id)
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		for i, wait := range waits {
			result, err := wait(ctx)
			if err != nil && ctx.Err() != nil {
				return nil, ctx.Err()
			}
			collect(ids[i], result, err)
		}
		return resp, nil
	}
}

func membershipOf(groupID, memberID string, instanceID *string, generation int32) group.Membership {
	return group.Membership{Group: groupID, Identity: identityOf(memberID, instanceID), Generation: generation}
}

// memberHost is empty only in this process, since a member without a host is removed when the broker restarts.
func memberHost(from wire.Caller) string {
	if from.Trusted {
		return "unix"
	}
	return from.Host
}

func identityOf(memberID string, instanceID *string) group.Identity {
	return group.Identity{MemberID: memberID, InstanceID: copyOptional(instanceID)}
}

func copyOptional(s *string) *string {
	if s == nil {
		return nil
	}
	return new(*s)
}

// dedupe drops repeats, so that a small request cannot ask for the same
// large answer many times over.
func dedupe[T comparable](all []T) []T {
	seen, first := map[T]bool{}, make([]T, 0, len(all))
	for _, v := range all {
		if !seen[v] {
			seen[v] = true
			first = append(first, v)
		}
	}
	return first
}
