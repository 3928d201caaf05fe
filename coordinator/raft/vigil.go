package raft

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/errno"
)

// Timeouts must be long enough for a busy machine. A process that has ended
// gives evidence that a slow one never does: its connections break and its port
// refuses, or another run answers there. That only saves the wait. If it is
// wrong, terms and epochs fence the node as they do after a timeout.

// outlive reports whether a run of the node at an address ended before ctx did.
// An empty run is set to the first that answers.
func (c *Coordinator) outlive(ctx context.Context, address string, run *string) bool {
	for wait := time.Duration(0); ctx.Err() == nil; {
		got, err := c.pool.exchange(ctx, address, &request{Probe: &probe{Hold: *run}})
		switch {
		case errno.Refused(err):
			return true
		case err != nil || got.Status == nil || got.Status.Run == "":
			// A dying process may still accept a connection or two.
			chans.Sleep(ctx, wait)
			wait = min(2*wait+time.Millisecond, c.cfg.ElectionTimeout)
		case *run != "" && got.Status.Run != *run:
			return true
		default:
			*run, wait = got.Status.Run, 0
		}
	}
	return false
}

// buryTheDead ends the sessions of each run that ends.
func (o *office) buryTheDead() {
	type life struct{ address, run string }
	var vigils sync.WaitGroup
	defer vigils.Wait()
	for kept := map[life]context.CancelFunc{}; o.ctx.Err() == nil; {
		wanted := map[life]bool{}
		changed := o.node.machine.read(func(s *state) {
			for _, r := range s.Sessions {
				if i := slices.IndexFunc(s.Nodes, func(p peer) bool { return p.Name == r.Node }); i >= 0 && r.Token.Run != o.node.run {
					wanted[life{s.Nodes[i].Address, r.Token.Run}] = true
				}
			}
		})
		for l, cancel := range kept {
			if !wanted[l] {
				cancel()
				delete(kept, l)
			}
		}
		for l := range wanted {
			if kept[l] == nil {
				ctx, cancel := context.WithCancel(o.ctx)
				kept[l] = cancel
				vigils.Go(func() { o.keepVigil(ctx, l.address, l.run) })
			}
		}
		select {
		case <-changed:
		case <-o.ctx.Done():
		}
	}
}

func (o *office) keepVigil(ctx context.Context, address, run string) {
	c := o.node
	// Only a node that was alone has no address, so that is an earlier run of this one.
	for address == "" || c.outlive(ctx, address, &run) {
		var epochs []int64
		c.machine.read(func(s *state) {
			for _, r := range s.Sessions {
				if r.Token.Run == run {
					epochs = append(epochs, r.Member.Epoch)
				}
			}
		})
		if len(epochs) > 0 {
			o.propose(ctx, command{Op: opEnd, Sessions: epochs})
		}
		if !chans.Sleep(ctx, c.cfg.retryPause()) {
			return
		}
	}
}

// succeed calls an election as soon as a majority has seen the leader of v die.
// Only the one of them with the longest log does, so that the vote is not split.
// Should that fail, the library's timers still run.
func (c *Coordinator) succeed(v *view, in *instance) {
	for run := ""; c.outlive(v.ctx, v.leader.Address, &run); {
		c.bereft.Store(v.term)
		for wait := time.Millisecond; wait < c.cfg.ElectionTimeout/2 && chans.Sleep(v.ctx, wait); wait *= 2 {
			if c.isHeir(v, in) {
				campaign(v, in)
				return
			}
		}
		// The others disagree, so the evidence must be seen again to count.
		c.bereft.CompareAndSwap(v.term, 0)
	}
}

func campaign(v *view, in *instance) {
	// The receiving half of a transfer of leadership makes voters
	// overlook the leader that they know. The library's fault is in the other half.
	call := &hraft.TimeoutNowRequest{RPCHeader: hraft.RPCHeader{ProtocolVersion: hraft.ProtocolVersionMax}}
	select {
	case in.transport.incoming <- hraft.RPC{Command: call, RespChan: make(chan hraft.RPCResponse, 1)}:
	case <-v.ctx.Done():
	}
}

func (c *Coordinator) isHeir(v *view, in *instance) bool {
	ctx, cancel := context.WithTimeout(v.ctx, c.cfg.retryPause())
	defer cancel()
	voters := slices.DeleteFunc(slices.Clone(in.raft.GetConfiguration().Configuration().Servers), func(s hraft.Server) bool { return s.Suffrage != hraft.Voter })
	answers := make([]*status, len(voters))
	var probes sync.WaitGroup
	for i, server := range voters {
		switch p := peerAt(server.Address); p.Name {
		case v.leader.Name:
		case c.self.Name:
			answers[i] = c.status()
		default:
			probes.Go(func() {
				if got, err := c.probe(ctx, p.Name.id(), p.Address); err == nil && got.Name == p.Name {
					answers[i] = got
				}
			})
		}
	}
	probes.Wait()
	bereft := slices.DeleteFunc(answers, func(s *status) bool { return s == nil || s.Bereft != v.term })
	if len(bereft) <= len(voters)/2 || v.ctx.Err() != nil {
		return false
	}
	heir := slices.MaxFunc(bereft, func(a, b *status) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(b.Name, a.Name)) })
	return heir.Name == c.self.Name
}
