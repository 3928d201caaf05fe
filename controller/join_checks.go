package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
)

// loneElectionTimeout is how long a broker that nobody can reach waits to be
// elected. If it is not, another broker is the controller.
const loneElectionTimeout = 20 * time.Second

// joinChecks reads one session's updates before the queue does, for signs that
// the broker must not be in this cluster.
type joinChecks struct {
	e *Engine
	// hasCluster says that the coordinator holds a cluster id.
	hasCluster bool
	// mustBeAlone holds for a broker without a listener, until the first list of
	// members. After that it is the newcomer that is refused.
	mustBeAlone bool
	unelected   *time.Timer
}

func (e *Engine) newJoinChecks() *joinChecks {
	m, _ := e.host.View.WatchMembership()
	c := &joinChecks{e: e, mustBeAlone: !m.HasSynced && e.host.NeedsListeners && e.host.Self.Host == ""}
	if c.mustBeAlone {
		c.unelected = time.AfterFunc(loneElectionTimeout, c.leaveForLackOfListener)
	}
	return c
}

func (c *joinChecks) stop() {
	if c.unelected != nil {
		c.unelected.Stop()
	}
}

// apply returns the update as the engine should see it, or an error that ends the session.
func (c *joinChecks) apply(ctx context.Context, u coordinator.Update) (coordinator.Update, error) {
	host := &c.e.host
	c.hasCluster = c.hasCluster && !u.Reset
	if i := slices.IndexFunc(u.Entries, func(e coordinator.Entry) bool { return e.Key == metadata.ClusterIDKey }); i >= 0 {
		c.hasCluster = u.Entries[i].Version != 0
	}
	if u.Elected != nil {
		c.stop()
		if data := host.ExistingData; data != nil && !c.hasCluster {
			mark := coordinator.Change{Key: metadata.ClusterIDKey, Value: metadata.Encode(data.Closed)}
			return u, errors.Join(data.Refusal, u.Elected.Commit(ctx, []coordinator.Change{mark}))
		}
	}
	if c.mustBeAlone && u.Members != nil {
		if c.mustBeAlone = false; slices.ContainsFunc(u.Members, c.isOtherBroker) {
			c.leaveForLackOfListener()
		}
	}
	if host.NeedsListeners {
		// The controller must not give partitions to a broker that is about to be refused.
		u.Members = slices.DeleteFunc(slices.Clone(u.Members), func(m coordinator.Member) bool { return c.isOtherBroker(m) && m.Host == "" })
	}
	return u, nil
}

func (c *joinChecks) isOtherBroker(m coordinator.Member) bool {
	return m.ID != c.e.host.Self.ID && m.ID != metadata.ToolMemberID
}

func (c *joinChecks) leaveForLackOfListener() {
	c.e.Leave(fmt.Errorf("%w: broker %d has no listener, so the cluster's other brokers cannot reach it", rillog.ErrInvalidConfig, c.e.host.Self.ID))
}
