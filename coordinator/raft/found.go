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

// gather runs on the founder while it belongs to no cluster. It cannot tell a
// first start from an emptied disk, so it forms a cluster only once every peer
// has said that it has none, and consents. A majority would not do: the one peer
// that is out of reach may hold what the founder has lost.
func (c *Coordinator) gather() {
	if c.gate.acquire(c.life) != nil {
		return
	}
	defer c.gate.release()
	for began, reported := time.Now(), ""; ; {
		voters, exists, err := c.canvass()
		if err == nil || exists {
			if exists {
				err = c.start(false)
			} else {
				err = c.found(voters)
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
		if !chans.Sleep(c.life, c.cfg.retryPause()) {
			return
		}
	}
}

// refuseTwin stops a new node if another with its id runs at its address. No
// leader would ever call this one, so it would wait in silence.
func (c *Coordinator) refuseTwin() {
	if got, err := c.probe(c.life, c.cfg.ID, c.self.Address); err == nil && got.Run != c.run {
		c.fail(fmt.Errorf("%w: another node %d is running at %s", rillog.ErrDuplicateBrokerID, c.cfg.ID, c.self.Address))
	}
}

// canvass returns the first voters, or says that a cluster exists already.
func (c *Coordinator) canvass() (voters []peer, exists bool, err error) {
	voters = []peer{c.self}
	for _, id := range slices.Sorted(maps.Keys(c.cfg.Peers))[1:] {
		address := c.cfg.Peers[id]
		got, failed := c.probe(c.life, id, address)
		switch {
		case c.disk.stable.cluster() != "" || failed == nil && got.Cluster != "":
			return nil, true, nil
		case failed != nil:
			err = errors.Join(err, failed)
		case got.Objection != "":
			err = errors.Join(err, fmt.Errorf("node %d takes no part: %.200s", id, got.Objection))
		case got.Founder != c.cfg.ID:
			err = errors.Join(err, fmt.Errorf("node %d has other Peers, which begin with node %d", id, got.Founder))
		default:
			voters = append(voters, peer{Name: got.Name, Address: address})
		}
	}
	if objection := c.consent.objection(); objection != "" {
		err = errors.Join(err, fmt.Errorf("this node takes no part: %s", objection))
	}
	return voters, false, err
}

// found writes the first entry, and starts the library. The others get it as they
// get any entry. The library's own bootstrap cannot be repeated after a crash
// between its two writes.
func (c *Coordinator) found(voters []peer) error {
	var first hraft.Configuration
	for _, p := range voters {
		first.Servers = append(first.Servers, hraft.Server{Suffrage: hraft.Voter, ID: hraft.ServerID(p.Name), Address: p.raftAddress()})
	}
	err := c.disk.stable.bind(c.self.Name, func() error {
		if err := c.disk.align(); err != nil {
			return err
		}
		return c.disk.append([]*hraft.Log{{Index: 1, Term: 1, Type: hraft.LogConfiguration, Data: hraft.EncodeConfiguration(first)}})
	})
	if err != nil && !errors.Is(err, errOtherCluster) {
		return err
	}
	return c.start(err == nil)
}
