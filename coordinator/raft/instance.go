package raft

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog"
)

// instance is one life of the library. A node starts another after it has been
// sent a snapshot: the library would still believe in the log that the snapshot
// replaced, and ask for the snapshot again for ever.
type instance struct {
	raft      *hraft.Raft
	transport *transport
	end       context.CancelFunc
	tasks     sync.WaitGroup
}

// compaction says when to take a snapshot, and how many entries to keep behind it.
type compaction struct{ every, keep uint64 }

func (c *Coordinator) raftConfig() *hraft.Config {
	when, timeout := c.cfg.compaction, c.cfg.ElectionTimeout
	logger := hclog.NewNullLogger()
	if c.cfg.Logger.Enabled(c.life, slog.LevelDebug) {
		logger = hclog.New(&hclog.LoggerOptions{Output: debugWriter{c.cfg.Logger}, Level: hclog.Warn, DisableTime: true})
	}
	return &hraft.Config{
		ProtocolVersion: hraft.ProtocolVersionMax, LocalID: hraft.ServerID(c.self.Name), Logger: logger,
		HeartbeatTimeout: timeout, ElectionTimeout: timeout, LeaderLeaseTimeout: timeout - timeout/10, CommitTimeout: timeout / 20,
		MaxAppendEntries: maxAppend, SnapshotInterval: 5 * timeout, SnapshotThreshold: when.every, TrailingLogs: when.keep,
		NoSnapshotRestoreOnStart: true, NoLegacyTelemetry: true,
	}
}

type debugWriter struct{ logger *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.logger.Debug("raft library", "says", strings.TrimSpace(string(line)))
	return len(line), nil
}

// start makes an instance. It calls an election at once if told to hurry, or if
// no other node has a vote. The pre-vote keeps that from upsetting a leader.
func (c *Coordinator) start(hurry bool) error {
	if err := c.disk.align(); err != nil {
		return err
	}
	ctx, end := context.WithCancel(c.life)
	in := &instance{transport: newTransport(ctx, c), end: end}
	var err error
	// On a goroutine of its own, since a store may end it.
	in.tasks.Go(func() {
		logs := &logStore{disk: c.disk, floor: c.disk.snapshots.latest()}
		in.raft, err = hraft.NewRaft(c.raftConfig(), c.machine, logs, c.disk.stable, c.disk.snapshots, in.transport)
	})
	in.tasks.Wait()
	if in.raft == nil {
		end()
		if err == nil {
			err = context.Cause(c.life)
		}
		return err
	}
	c.instance = in

	otherVoters := false
	for _, server := range in.raft.GetConfiguration().Configuration().Servers {
		if p := peerAt(server.Address); p.Name != c.self.Name {
			if c.cfg.Listener == nil {
				return fmt.Errorf("%w: the cluster also has node %d, so this one needs a Listener", rillog.ErrInvalidConfig, p.Name.id())
			}
			otherVoters = otherVoters || server.Suffrage == hraft.Voter
		}
	}
	in.tasks.Go(func() { c.watchLeader(ctx, in) })
	if otherVoters && !hurry {
		return nil
	}
	// A shorter timeout makes the library look at its timer now.
	shorter := in.raft.ReloadableConfig()
	shorter.HeartbeatTimeout -= time.Millisecond
	return in.raft.ReloadConfig(shorter)
}

func (c *Coordinator) stop() {
	if in := c.instance; in != nil {
		c.instance = nil
		in.end()
		_ = in.raft.Shutdown().Error() // it only waits
		in.tasks.Wait()
	}
}

// view is this node's belief about who leads. Its context ends with the belief.
type view struct {
	ctx context.Context
	end context.CancelFunc
	// leader has no name while none is known.
	leader peer
	term   uint64
	// office is set if this node is the leader.
	office *office
}

func newView(life context.Context, leader peer, term uint64) *view {
	v := &view{leader: leader, term: term}
	v.ctx, v.end = context.WithCancel(life)
	return v
}

func (c *Coordinator) currentView() *view {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view
}

func (c *Coordinator) setView(v *view) {
	c.mu.Lock()
	old := c.view
	c.view = v
	c.mu.Unlock()
	old.end()
}

// watchLeader keeps the view current. A notice only means to look again, so the
// library may drop those that find the channel full.
func (c *Coordinator) watchLeader(ctx context.Context, in *instance) {
	defer func() { c.setView(newView(c.life, peer{}, 0)) }()
	notices := make(chan hraft.Observation, 1)
	in.raft.RegisterObserver(hraft.NewObserver(notices, false, func(o *hraft.Observation) bool {
		_, ok := o.Data.(hraft.LeaderObservation)
		return ok
	}))
	for {
		address, _ := in.raft.LeaderWithID()
		leader, term := peerAt(address), in.raft.CurrentTerm()
		if old := c.currentView(); old.leader != leader || old.term != term {
			v := newView(c.life, leader, term)
			if leader.Name == c.self.Name {
				v.office = takeOffice(v.ctx, c, in)
			} else if leader.Name != "" {
				in.tasks.Go(func() { c.succeed(v, in) })
			}
			c.setView(v)
		}
		select {
		case <-notices:
		case <-ctx.Done():
			return
		}
	}
}
