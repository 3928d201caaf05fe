package raft

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/vfs"
)

// bootstrapWhenPeersAgree runs on the bootstrap node while it belongs to no cluster. It cannot tell a
// first start from an emptied disk, so it forms a cluster only once every peer has said that it has none,
// and that its bootstrapGuard allows one. A majority would not do: the one peer that is out of reach may
// hold what this node has lost.
func (c *Coordinator) bootstrapWhenPeersAgree() {
	if c.instanceLock.acquire(c.ctx) != nil {
		return
	}
	defer c.instanceLock.release()
	for began, reported := time.Now(), ""; ; {
		voters, exists, err := c.probePeers()
		if err == nil || exists {
			if exists {
				err = c.start(false)
			} else {
				err = c.bootstrap(voters)
			}
			if err != nil {
				c.fail(vfs.Classify(err))
			}
			return
		}
		// Peers that start a little apart are no cause for a warning.
		if err.Error() != reported && time.Since(began) > c.cfg.SessionTimeout {
			reported = err.Error()
			c.cfg.Logger.Warn("raft cluster cannot form yet", "node", c.cfg.ID, "error", err)
		}
		if !chans.Sleep(c.ctx, c.cfg.retryPause()) {
			return
		}
	}
}

// stopIfDuplicateID stops a new node if another with its id runs at its address. No
// leader would ever call this one, so it would wait in silence.
func (c *Coordinator) stopIfDuplicateID() {
	if got, err := c.probe(c.ctx, c.cfg.ID, c.self.Address); err == nil && got.Run != c.runID {
		c.fail(fmt.Errorf("%w: another node %d is running at %s", rillog.ErrDuplicateBrokerID, c.cfg.ID, c.self.Address))
	}
}

// probePeers returns the first voters, or says that a cluster exists already.
func (c *Coordinator) probePeers() (voters []peer, exists bool, err error) {
	voters = []peer{c.self}
	for _, id := range slices.Sorted(maps.Keys(c.cfg.Peers))[1:] {
		address := c.cfg.Peers[id]
		got, failed := c.probe(c.ctx, id, address)
		switch {
		case c.disk.stable.cluster() != "" || failed == nil && got.Cluster != "":
			return nil, true, nil
		case failed != nil:
			err = errors.Join(err, failed)
		case got.BootstrapRefusal != "":
			err = errors.Join(err, fmt.Errorf("node %d takes no part: %.200s", id, got.BootstrapRefusal))
		case got.BootstrapNode != c.cfg.ID:
			err = errors.Join(err, fmt.Errorf("node %d has other Peers, which begin with node %d", id, got.BootstrapNode))
		default:
			voters = append(voters, peer{Name: got.Name, Address: address})
		}
	}
	if reason := c.guard.refusal(); reason != "" {
		err = errors.Join(err, fmt.Errorf("this node takes no part: %s", reason))
	}
	return voters, false, err
}

// bootstrap writes the first entry, and starts the library. The others get it as they
// get any entry. The library's own bootstrap cannot be repeated after a crash
// between its two writes.
func (c *Coordinator) bootstrap(voters []peer) error {
	var first hraft.Configuration
	for _, p := range voters {
		first.Servers = append(first.Servers, hraft.Server{Suffrage: hraft.Voter, ID: hraft.ServerID(p.Name), Address: p.raftAddress()})
	}
	err := c.disk.stable.setCluster(c.self.Name, func() error {
		if err := c.disk.alignWithSnapshot(); err != nil {
			return err
		}
		return c.disk.append([]*hraft.Log{{Index: 1, Term: 1, Type: hraft.LogConfiguration, Data: hraft.EncodeConfiguration(first)}})
	})
	if err != nil && !errors.Is(err, errOtherCluster) {
		return err
	}
	return c.start(err == nil)
}
