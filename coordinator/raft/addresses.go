package raft

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/errno"
)

// A node is known by its name, and may come back at another address than the log has for it. Changing
// the log needs a quorum, so the nodes must find each other without it. An address counts once the
// node of that name has answered there.

// maxAddresses bounds the nodes in an addressBook. Past it the book begins afresh, which costs only a search.
const maxAddresses = 1024

// addressBook holds what this run has learned of where the other nodes are.
type addressBook struct {
	mu    sync.Mutex
	nodes map[nodeName]knownAddresses
}

type knownAddresses struct {
	// found is where the node has answered, or empty if a call there has failed since.
	found string
	// announced is where the node, or one that may replace it, last said that it is.
	announced string
}

func (b *addressBook) get(name nodeName) knownAddresses {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.nodes[name]
}

func (b *addressBook) update(name nodeName, change func(*knownAddresses)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	known, ok := b.nodes[name]
	if !ok && (b.nodes == nil || len(b.nodes) >= maxAddresses) {
		b.nodes = map[nodeName]knownAddresses{}
	}
	change(&known)
	b.nodes[name] = known
}

// forget has the next call search again, unless the node was found elsewhere meanwhile.
func (b *addressBook) forget(name nodeName, address string) {
	b.update(name, func(known *knownAddresses) {
		if known.found == address {
			known.found = ""
		}
	})
}

// candidates lists where a node may be, the operator's word first. It has at least one address.
func (c *Coordinator) candidates(p peer) []string {
	addresses := make([]string, 0, 3)
	for _, address := range [...]string{c.cfg.Peers[p.Name.id()], p.Address, c.addresses.get(p.Name).announced} {
		if address != "" && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) == 0 {
		return append(addresses, p.Address)
	}
	return addresses
}

// locate gives the address at which to call a node. After a call there fails, tell the book to forget it.
func (c *Coordinator) locate(ctx context.Context, p peer) (string, error) {
	candidates := c.candidates(p)
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	if found := c.addresses.get(p.Name).found; slices.Contains(candidates, found) {
		return found, nil
	}
	address, _, err := c.search(ctx, p)
	return address, err
}

var (
	// errAbsent reports that every address of a node refuses the connection, or has another node.
	errAbsent = fmt.Errorf("%w: the node is at none of its addresses", rillog.ErrNetwork)
	// errOtherNode reports an address at which a node of another name answers.
	errOtherNode = errors.New("another node answers")
)

// search asks for a node at all its candidates. Each has a head start on the next, so the order
// decides between two that answer, and a silent one holds up no other for long.
func (c *Coordinator) search(ctx context.Context, p peer) (string, *status, error) {
	type answer struct {
		address string
		status  *status
		err     error
	}
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithTimeout(ctx, c.cfg.ElectionTimeout)
	defer cancel()
	candidates := c.candidates(p)
	answers := make(chan answer, len(candidates))
	absent, failures := true, error(nil)
	for begun, failed := 0, 0; failed < len(candidates); {
		var headStart <-chan time.Time
		if begun < len(candidates) {
			address := candidates[begun]
			probes.Go(func() {
				got, err := c.statusAt(ctx, p.Name, address)
				answers <- answer{address, got, err}
			})
			begun, headStart = begun+1, time.After(c.cfg.retryPause()/2)
		}
		select {
		case <-headStart:
		case got := <-answers:
			if got.err == nil {
				c.addresses.update(p.Name, func(known *knownAddresses) { known.found = got.address })
				return got.address, got.status, nil
			}
			absent = absent && (errno.Refused(got.err) || errors.Is(got.err, errOtherNode))
			failed, failures = failed+1, errors.Join(failures, got.err)
		}
	}
	if absent {
		return "", nil, fmt.Errorf("node %d: %w: %w", p.Name.id(), errAbsent, failures)
	}
	return "", nil, fmt.Errorf("%w: node %d does not answer: %w", rillog.ErrNetwork, p.Name.id(), failures)
}

// statusAt probes one address for the node with a name.
func (c *Coordinator) statusAt(ctx context.Context, name nodeName, address string) (*status, error) {
	got, err := c.pool.exchangeOrRetry(ctx, address, &request{Probe: &probe{}})
	switch {
	case err != nil:
		return nil, err
	case got.Status == nil || got.Status.Name != name:
		return nil, fmt.Errorf("%w at %s", errOtherNode, address)
	}
	return got.Status, nil
}

// answers reports whether a node of the cluster is running, wherever that is.
func (c *Coordinator) answers(ctx context.Context, p peer) bool {
	_, _, err := c.search(ctx, p)
	return err == nil
}

// awaitAddress gives the address at which to watch a node's process, or none if it is known not to run.
func (c *Coordinator) awaitAddress(ctx context.Context, p peer) string {
	if p.Address == "" || len(c.candidates(p)) == 1 {
		return p.Address
	}
	for {
		address, _, err := c.search(ctx, p)
		if err == nil || errors.Is(err, errAbsent) {
			return address
		}
		if !chans.Sleep(ctx, c.cfg.retryPause()) {
			return p.Address
		}
	}
}

// announce tells the other nodes where this one is, for as long as it knows no leader.
// They may have been running since before it moved, and then their Peers do not say.
func (c *Coordinator) announce(v *leaderView, in *instance) {
	for pause := c.cfg.retryPause(); c.self.Address != "" && chans.Sleep(v.ctx, pause); pause = c.cfg.ElectionTimeout {
		cluster := c.disk.stable.cluster()
		addresses := slices.Collect(maps.Values(c.cfg.Peers))
		for _, server := range in.raft.GetConfiguration().Configuration().Servers {
			if p := peerAt(server.Address); p.Name != c.self.Name {
				addresses = append(addresses, p.Address)
			}
		}
		slices.Sort(addresses)
		ctx, cancel := context.WithTimeout(v.ctx, c.cfg.ElectionTimeout)
		var calls sync.WaitGroup
		for _, address := range slices.Compact(addresses) {
			if address != c.self.Address {
				calls.Go(func() {
					_, _ = c.pool.exchangeOrRetry(ctx, address, &request{Cluster: cluster, Probe: &probe{From: &c.self}}) // it is repeated
				})
			}
		}
		calls.Wait()
		cancel()
	}
}

// noteAnnouncement takes what announce sent.
func (c *Coordinator) noteAnnouncement(req *request) {
	const longest = 512
	from := req.Probe.From
	if from == nil || req.Cluster != "" && req.Cluster != c.disk.stable.cluster() ||
		len(from.Name)+len(from.Address) > longest || checkNode(from.Name.id(), from.Address) != nil {
		return
	}
	// A node that names no cluster may be in this one: the log has it before it is sent its first entry.
	c.addresses.update(from.Name, func(known *knownAddresses) { known.announced = from.Address })
	c.noteSuccessor(*from, c.machine.nodes())
}

// noteSuccessor has the other nodes with p's id looked for at p's address too. If such a node
// answers nowhere, the leader then comes upon p, and takes it for that node with an emptied disk.
func (c *Coordinator) noteSuccessor(p peer, among []peer) {
	for _, old := range among {
		if old.Name != p.Name && old.Name.id() == p.Name.id() {
			c.addresses.update(old.Name, func(known *knownAddresses) { known.announced = p.Address })
		}
	}
}

// recordMoves puts in the log the new address of each node that has left its old one, this node included.
func (l *leadership) recordMoves() {
	c := l.node
	for {
		nodes := c.machine.nodes()
		for i, p := range nodes {
			c.noteSuccessor(p, nodes[:i]) // an earlier leader may have left a replacement half done
			address := c.addresses.get(p.Name).found
			if p.Name == c.self.Name {
				address = c.self.Address
			}
			if address != "" && address != p.Address {
				l.recordMove(p, address)
			}
		}
		if !chans.Sleep(l.ctx, c.cfg.ElectionTimeout) {
			return
		}
	}
}

func (l *leadership) recordMove(old peer, address string) {
	c := l.node
	if old.Address != "" {
		ctx, cancel := context.WithTimeout(l.ctx, c.cfg.ElectionTimeout)
		defer cancel()
		if _, err := c.statusAt(ctx, old.Name, old.Address); err == nil {
			return // both addresses lead to it
		}
	}
	err := l.withNodeChangeLock(l.ctx, func() error {
		if !slices.Contains(c.machine.nodes(), old) {
			return nil
		}
		return l.setNode(l.ctx, peer{Name: old.Name, Address: address, Voter: old.Voter})
	})
	if err == nil { // else it is tried again, and calls reach the node meanwhile
		c.cfg.Logger.Info("raft node has a new address", "node", old.Name.id(), "address", address, "was", old.Address)
	}
}
