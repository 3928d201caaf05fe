package raft

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
)

// Errors between nodes. Each has a code of its own, which is what survives the trip.
var (
	// errTryAgain reports a call that changed nothing, and may succeed later or elsewhere.
	errTryAgain error = rillog.ErrCoordinatorNotAvailable
	// errEpochTooOld reports a commit in a controller epoch so old that its last result is no longer kept.
	errEpochTooOld error = rillog.ErrFencedLeaderEpoch

	errStalled      = fmt.Errorf("%w: the disk is stalled", errTryAgain)
	errBehind       = fmt.Errorf("%w: the node is behind the leader", rillog.ErrOffsetNotAvailable)
	errOtherCluster = fmt.Errorf("%w: the node belongs to another cluster", rillog.ErrInconsistentClusterID)
)

// call sends a request to the leader, whichever node that is or becomes, until it has an answer or ctx
// ends. maybeApplied says that a try before the last may have taken effect.
func (c *Coordinator) call(ctx context.Context, req *request) (got outcome, maybeApplied bool, err error) {
	c.guard.called.Store(true)
	for ctx.Err() == nil {
		v := c.currentView()
		switch got, err = c.try(ctx, v, req); {
		case errors.Is(err, errNoReply) || errors.Is(err, rillog.ErrOutcomeUnknown):
			maybeApplied = true
		case !errors.Is(err, errTryAgain) && !errors.Is(err, rillog.ErrNetwork):
			return got, maybeApplied, err
		}
		wait, cancel := mergeContexts(v.ctx, ctx)
		chans.Sleep(wait, c.cfg.retryPause())
		cancel()
	}
	return outcome{}, maybeApplied, context.Cause(ctx)
}

func (c *Coordinator) try(ctx context.Context, v *leaderView, req *request) (outcome, error) {
	if v.leader.Name == "" || v.leadership != nil {
		got := v.leadership.handle(ctx, req)
		return got, got.err()
	}
	ctx, cancel := mergeContexts(v.ctx, ctx)
	defer cancel()
	req.Cluster, req.To = c.disk.stable.cluster(), v.leader.Name
	got, err := c.pool.exchange(ctx, v.leader.Address, req)
	if err != nil {
		return outcome{}, err
	}
	return got.Outcome, got.Outcome.err()
}

// probe asks whoever is at an address, which must be node id, for its status.
func (c *Coordinator) probe(ctx context.Context, id int32, address string) (*status, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.ElectionTimeout)
	defer cancel()
	got, err := c.pool.exchangeOrRetry(ctx, address, &request{Probe: &probe{}})
	switch {
	case err != nil:
		// Not wrapped: it must not read as a fault on the way to the leader.
		return nil, fmt.Errorf("%w: node %d does not answer at %s: %s", rillog.ErrBrokerNotAvailable, id, address, err.Error())
	case got.Status == nil || got.Status.Name.id() != id:
		return nil, fmt.Errorf("%w: the node at %s is not node %d", rillog.ErrInvalidConfig, address, id)
	}
	return got.Status, nil
}
