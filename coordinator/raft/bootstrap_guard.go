package raft

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/filenames"
	"github.com/rillog/rillog/internal/vfs"
)

// bootstrapGuard decides whether a node may be one of the first voters of a new cluster. That cluster
// would be empty, so it may not if its broker has data. A node is opened before its broker, and may never
// get one, so it waits a while for a broker's state to be reported.
type bootstrapGuard struct {
	// reported holds the highest coordinator.BrokerState so far, or noBroker.
	reported atomic.Int32
	// inDataDir says that Dir lies in the directory of a broker that has been in a cluster.
	inDataDir bool
	// A node counts as having no broker once it is called without one, or at the deadline.
	called   atomic.Bool
	deadline time.Time
}

func newBootstrapGuard(fsys rillog.FS, cfg *Config) *bootstrapGuard {
	// A parent that cannot be read leaves it to the broker to tell.
	_, err := vfs.ReadFile(fsys, filepath.Join(cfg.Dir, "..", filenames.Identity))
	return &bootstrapGuard{inDataDir: err == nil, deadline: time.Now().Add(cfg.SessionTimeout / 2)}
}

// noBroker is the state until one is reported.
const noBroker coordinator.BrokerState = 0

func (g *bootstrapGuard) broker() coordinator.BrokerState {
	return coordinator.BrokerState(g.reported.Load())
}

func (g *bootstrapGuard) report(state coordinator.BrokerState) {
	for old := g.broker(); old < state; old = g.broker() {
		g.reported.CompareAndSwap(int32(old), int32(state))
	}
}

func (g *bootstrapGuard) hasData() bool {
	state := g.broker()
	return state == coordinator.BrokerHasData || state == noBroker && g.inDataDir
}

// refusal says why the node takes no part in forming a cluster, or is empty.
func (g *bootstrapGuard) refusal() string {
	switch state := g.broker(); {
	case g.hasData():
		return "its broker has data, whose metadata must first be moved to Raft with 'rillog migrate'"
	case state == coordinator.BrokerOpening:
		return "its broker is still opening"
	case state == noBroker && !g.called.Load() && time.Now().Before(g.deadline):
		return "it waits for its broker to open"
	}
	return ""
}

// stopIfClusterWouldBeEmpty stops a node whose broker has data, once every peer has said
// that it belongs to no cluster. None of them can form one, so all would wait for ever.
func (c *Coordinator) stopIfClusterWouldBeEmpty() {
	for c.disk.stable.cluster() == "" && c.guard.broker() != coordinator.BrokerEmpty {
		if c.guard.hasData() && c.noPeerHasCluster() {
			c.fail(fmt.Errorf("%w: the broker has data, but neither %s nor any peer holds metadata, and a new cluster would be empty; "+
				"move the metadata to this directory with 'rillog migrate', or give the Raft directory that holds it", rillog.ErrInconsistentClusterID, c.cfg.Dir))
			return
		}
		if !chans.Sleep(c.ctx, c.cfg.retryPause()) {
			return
		}
	}
}

func (c *Coordinator) noPeerHasCluster() bool {
	for _, id := range slices.Sorted(maps.Keys(c.cfg.Peers)) {
		if id == c.cfg.ID {
			continue
		}
		if got, err := c.probe(c.ctx, id, c.cfg.Peers[id]); err != nil || got.Cluster != "" {
			return false
		}
	}
	return true
}
