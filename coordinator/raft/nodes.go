package raft

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
)

// Node is one of the nodes that hold the log.
type Node struct {
	ID int32 `codec:"ID"`
	// Addr is a HOST:PORT, or empty for a node without a listener.
	Addr string `codec:"Addr"`
	// Voter says that the node counts towards the quorum, and may lead.
	Voter bool `codec:"Voter"`
}

// Nodes lists the cluster's nodes by id. It needs a quorum.
func (c *Coordinator) Nodes(ctx context.Context) ([]Node, error) {
	if err := c.Ready(ctx); err != nil {
		return nil, err
	}
	var nodes []Node
	// A node that is being replaced is there twice, and the later one counts.
	for _, p := range slices.Backward(c.machine.nodes()) {
		if !slices.ContainsFunc(nodes, func(n Node) bool { return n.ID == p.Name.id() }) {
			nodes = append(nodes, Node{ID: p.Name.id(), Addr: p.Address, Voter: p.Voter})
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes, nil
}

// AddNode adds a node, or changes the address or vote of the one with its id.
// The node must be running, and gets a vote only once it has caught up. After
// rillog.ErrOutcomeUnknown the change may be half made: call again.
func (c *Coordinator) AddNode(ctx context.Context, n Node) error {
	if err := checkNode(n.ID, n.Addr); err != nil {
		return fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
	}
	return c.changeNodes(ctx, nodeChange{Node: n})
}

// RemoveNode removes a node, running or not, and ends its sessions. It refuses
// to leave the cluster without a quorum of voters that answer. Removing a node
// that is not there is no error.
func (c *Coordinator) RemoveNode(ctx context.Context, id int32) error {
	return c.changeNodes(ctx, nodeChange{Node: Node{ID: id}, Remove: true})
}

func (c *Coordinator) changeNodes(ctx context.Context, change nodeChange) error {
	ctx, cancel := within(ctx, c.open)
	defer cancel()
	_, doubt, err := c.call(ctx, &request{Change: &change})
	if err != nil && doubt {
		err = fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, err)
	}
	if err != nil {
		return fmt.Errorf("change node %d: %w", change.ID, err)
	}
	return nil
}

func (o *office) change(ctx context.Context, change nodeChange) error {
	return o.exclusively(ctx, func() error {
		if change.Remove {
			if err := o.checkQuorumWithout(ctx, change.ID); err != nil {
				return err
			}
			return o.removeAll(ctx, change.ID, "")
		}
		return o.admit(ctx, change.Node)
	})
}

// exclusively runs a change while the machine's nodes are the library's.
func (o *office) exclusively(ctx context.Context, change func() error) error {
	if err := o.changing.acquire(ctx); err != nil {
		return err
	}
	defer o.changing.release()
	if err := o.propose(ctx, command{Op: opBarrier}).err(); err != nil {
		return err
	}
	// A node that began alone may have had no address, or another.
	if self := o.node.self; self.Address != "" {
		self.Voter = true
		if err := o.set(ctx, self); err != nil {
			return err
		}
	}
	return change()
}

// admit takes its steps in an order that the next leader can resume: a
// replaced node stays until the last, and with it the record of its vote.
func (o *office) admit(ctx context.Context, n Node) error {
	c := o.node
	if c.self.Address == "" {
		return fmt.Errorf("%w: node %d has no Listener, so it must stay alone", rillog.ErrInvalidConfig, c.cfg.ID)
	}
	got, err := c.probe(ctx, n.ID, n.Addr)
	switch {
	case err != nil:
		return err
	case got.Cluster != "" && got.Cluster != c.disk.stable.cluster():
		return errOtherCluster
	case n.ID == c.cfg.ID && got.Name != c.self.Name:
		return fmt.Errorf("%w: node %d is running, and leads", rillog.ErrDuplicateBrokerID, n.ID)
	case !n.Voter:
		if err := o.checkQuorumWithout(ctx, n.ID); err != nil {
			return err
		}
	}
	p := peer{Name: got.Name, Address: n.Addr}
	p.Voter = n.Voter && slices.ContainsFunc(c.machine.nodes(), func(q peer) bool { return q.Name == p.Name && q.Voter })
	if err := o.set(ctx, p); err != nil {
		return err
	}
	if n.Voter && !p.Voter {
		for target := c.machine.index(); got.Applied < target; {
			if !chans.Sleep(ctx, c.cfg.retryPause()) {
				return context.Cause(ctx)
			}
			if got, err = c.probe(ctx, n.ID, n.Addr); err != nil {
				return err
			}
			if got.Name != p.Name {
				return errTryAgain // its disk was emptied again
			}
		}
		if err := o.demoteLost(ctx, p); err != nil {
			return err
		}
		p.Voter = true
		if err := o.set(ctx, p); err != nil {
			return err
		}
	}
	return o.removeAll(ctx, n.ID, p.Name)
}

// demoteLost takes the vote from the earlier nodes with the successor's id that do not answer. If one
// kept it, a single machine would hold two of the votes, and take the quorum with it for good.
func (o *office) demoteLost(ctx context.Context, successor peer) error {
	for _, p := range o.node.machine.nodes() {
		if !p.Voter || p.Name.id() != successor.Name.id() {
			continue
		}
		if got, err := o.node.probe(ctx, p.Name.id(), p.Address); err == nil && got.Name == p.Name {
			continue
		}
		p.Voter = false
		if err := o.set(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

// checkQuorumWithout refuses to take a vote that the cluster cannot do without.
func (o *office) checkQuorumWithout(ctx context.Context, id int32) error {
	var voters, answering int
	for _, p := range o.node.machine.nodes() {
		if !p.Voter || p.Name.id() == id {
			continue
		}
		voters++
		if p.Name == o.node.self.Name {
			answering++
		} else if got, err := o.node.probe(ctx, p.Name.id(), p.Address); err == nil && got.Name == p.Name {
			answering++
		}
	}
	if answering <= voters/2 {
		return fmt.Errorf("%w: without node %d there would be %d voters, of which %d answer", rillog.ErrNotEnoughReplicas, id, voters, answering)
	}
	return nil
}

// set makes p one of the nodes, just as it is.
func (o *office) set(ctx context.Context, p peer) error {
	id, timeout := hraft.ServerID(p.Name), o.node.cfg.ElectionTimeout
	isSet := func(s *state) bool { return slices.Contains(s.Nodes, p) }
	if p.Voter {
		return o.step(ctx, isSet, func() { o.raft.AddVoter(id, p.raftAddress(), 0, timeout) })
	}
	// On a voter, AddNonvoter changes only the address.
	isPlaced := func(s *state) bool {
		return isSet(s) || slices.Contains(s.Nodes, peer{Name: p.Name, Address: p.Address, Voter: true})
	}
	if err := o.step(ctx, isPlaced, func() { o.raft.AddNonvoter(id, p.raftAddress(), 0, timeout) }); err != nil {
		return err
	}
	return o.step(ctx, isSet, func() { o.raft.DemoteVoter(id, 0, timeout) })
}

func (o *office) removeAll(ctx context.Context, id int32, except nodeName) error {
	for _, p := range o.node.machine.nodes() {
		if p.Name.id() != id || p.Name == except {
			continue
		}
		isGone := func(s *state) bool { return !s.hasNode(p.Name) }
		if err := o.step(ctx, isGone, func() { o.raft.RemoveServer(hraft.ServerID(p.Name), 0, o.node.cfg.ElectionTimeout) }); err != nil {
			return err
		}
	}
	return nil
}

// step makes one change of configuration, unless it is done, and waits for it.
func (o *office) step(ctx context.Context, done func(*state) bool, change func()) error {
	var already bool
	if o.node.machine.read(func(s *state) { already = done(s) }); already {
		return nil
	}
	if !o.submit(ctx, change) {
		return errTryAgain
	}
	// The wait outlasts the office, which a leader's own removal ends.
	wait, cancel := context.WithTimeout(o.node.life, 2*o.node.cfg.ElectionTimeout)
	defer cancel()
	if o.node.machine.await(wait, done) != nil {
		return rillog.ErrOutcomeUnknown
	}
	return nil
}
