package raft

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/chans"
)

// office is one spell of this node as Raft's leader.
type office struct {
	// ctx ends with the spell.
	ctx  context.Context
	node *Coordinator
	raft *hraft.Raft
	// work goes to the one goroutine that calls the library, which may block.
	work chan func()
	// settled is closed once all entries of earlier leaders are applied.
	settled chan struct{}
	// changing is held during a change of nodes.
	changing semaphore

	mu sync.Mutex
	// renewals is by session epoch. It is not logged: a new leader gives every
	// session its full time.
	renewals map[int64]renewal
}

type renewal struct {
	at time.Time
	// index is what the member's node must have applied to renew again, so that
	// a member that hears nothing cannot stay controller.
	index uint64
}

func takeOffice(ctx context.Context, c *Coordinator, in *instance) *office {
	o := &office{
		ctx: ctx, node: c, raft: in.raft, work: make(chan func()), settled: make(chan struct{}),
		changing: newSemaphore(), renewals: map[int64]renewal{},
	}
	in.tasks.Go(func() {
		for {
			select {
			case do := <-o.work:
				do()
			case <-ctx.Done():
				return
			}
		}
	})
	in.tasks.Go(func() {
		if o.propose(ctx, command{Op: opLead}).err() != nil {
			return // only a leader that is stepping down fails
		}
		close(o.settled)
		in.tasks.Go(func() { o.replaceStrangers(in.transport.strangers) })
		in.tasks.Go(o.admitPeers)
		in.tasks.Go(o.buryTheDead)
		for chans.Sleep(ctx, c.cfg.SessionTimeout/10) {
			if silent := o.silent(); len(silent) > 0 {
				o.propose(ctx, command{Op: opEnd, Sessions: silent})
			}
		}
	})
	return o
}

// answer serves a call to the leader. The office is nil on any other node.
func (o *office) answer(ctx context.Context, req *request) outcome {
	if o == nil {
		return failure(errTryAgain)
	}
	ctx, cancel := within(ctx, o.ctx)
	defer cancel()
	select {
	case <-o.settled:
	case <-ctx.Done():
		return failure(errTryAgain)
	}
	switch {
	case req.Command != nil:
		if err := checkCommand(req.Command); err != nil {
			return failure(fmt.Errorf("%w: %w", rillog.ErrInvalidRequest, err))
		}
		return o.propose(ctx, *req.Command)
	case req.Heartbeat != nil:
		return failure(o.renew(req.Heartbeat))
	case req.Change != nil:
		err := o.change(ctx, *req.Change)
		if err != nil && ctx.Err() != nil {
			err = rillog.ErrOutcomeUnknown
		}
		return failure(err)
	}
	return outcome{Index: o.node.machine.index()}
}

func checkCommand(cmd *command) error {
	switch cmd.Op {
	case opBarrier, opEnd, opResign:
		return nil
	case opJoin:
		return checkMember(cmd.Member)
	case opCommit:
		if cmd.Token.Serial == 0 {
			return errors.New("a commit has no token")
		}
		return znode.CheckChanges(cmd.Changes)
	}
	return fmt.Errorf("unknown command %d", cmd.Op)
}

func (o *office) submit(ctx context.Context, do func()) bool {
	select {
	case o.work <- do:
		return true
	case <-ctx.Done():
		return false
	}
}

// propose logs a command, and waits until it is applied. Ctx must end with the office.
func (o *office) propose(ctx context.Context, cmd command) outcome {
	cmd.Ticket = o.node.newToken()
	data := seal(&cmd)
	if len(data) > maxCommand {
		return failure(fmt.Errorf("%w: a command of %d bytes", rillog.ErrInvalidRequest, len(data)))
	}
	result, forget := o.node.machine.expect(cmd.Ticket.Serial)
	defer forget()
	if !o.submit(ctx, func() { o.raft.Apply(data, 0) }) {
		return failure(errTryAgain)
	}
	select {
	case got := <-result:
		return got
	case <-ctx.Done():
	}
	// A leader that refuses an entry answers first, and then steps down.
	select {
	case got := <-result:
		return got
	default:
		return failure(rillog.ErrOutcomeUnknown)
	}
}

func (c *Coordinator) newToken() token { return token{Run: c.run, Serial: c.serial.Add(1)} }

func (o *office) renew(h *heartbeat) error {
	var (
		live  bool
		index uint64
	)
	o.node.machine.read(func(s *state) {
		_, live = s.session(h.Epoch)
		index = s.Index
	})
	switch {
	case o.node.disk.stalled():
		return errStalled
	case !live && uint64(h.Epoch) <= index:
		return rillog.ErrStaleBrokerEpoch
	case !live:
		return errTryAgain // a later leader logged the join
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if h.Applied < o.renewals[h.Epoch].index {
		return errBehind
	}
	o.renewals[h.Epoch] = renewal{at: time.Now(), index: index}
	return nil
}

// silent lists the sessions whose time is up.
func (o *office) silent() (epochs []int64) {
	var members []coordinator.Member
	o.node.machine.read(func(s *state) { members = s.members() })
	o.mu.Lock()
	defer o.mu.Unlock()
	kept := make(map[int64]renewal, len(members))
	for _, m := range members {
		last, ok := o.renewals[m.Epoch]
		if !ok {
			last.at = time.Now()
		}
		if kept[m.Epoch] = last; time.Since(last.at) > o.node.cfg.SessionTimeout {
			epochs = append(epochs, m.Epoch)
		}
	}
	o.renewals = kept
	return epochs
}
