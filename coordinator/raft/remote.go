package raft

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/secure/tlsfiles"
	"github.com/rillog/rillog/internal/wire"
)

// remoteTimeout bounds each exchange of a Remote with one node.
const remoteTimeout = 30 * time.Second

// Remote manages a cluster's nodes from a process that is not one of them. Each
// call makes a connection of its own.
type Remote struct {
	// Addrs lists the HOST:PORT of some nodes' listeners. They are tried in
	// turn, until one has reached the leader.
	Addrs []string
	// TLS is for nodes that use it. Its certificate must be among their Principals.
	TLS *rillog.TLS
	// Dial connects to a node. Nil means TCP.
	Dial rillog.DialFunc
}

// Nodes is [Coordinator.Nodes].
func (r Remote) Nodes(ctx context.Context) ([]Node, error) { return r.send(ctx, &adminRequest{}) }

// AddNode is [Coordinator.AddNode].
func (r Remote) AddNode(ctx context.Context, n Node) error {
	_, err := r.send(ctx, &adminRequest{Change: &nodeChange{Node: n}})
	return err
}

// RemoveNode is [Coordinator.RemoveNode].
func (r Remote) RemoveNode(ctx context.Context, id int32) error {
	_, err := r.send(ctx, &adminRequest{Change: &nodeChange{Node: Node{ID: id}, Remove: true}})
	return err
}

func (r Remote) send(ctx context.Context, e *adminRequest) ([]Node, error) {
	if len(r.Addrs) == 0 {
		return nil, fmt.Errorf("%w: no address of a raft node is given", rillog.ErrInvalidConfig)
	}
	var auth *mutualTLS
	if r.TLS != nil {
		files, err := tlsfiles.Load(*r.TLS, nil)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
		}
		auth = &mutualTLS{files: files}
	}
	p := newPool(auth.dial(wire.OrTCP(r.Dial)), remoteTimeout)
	defer p.close()
	var failures error
	for _, address := range r.Addrs {
		nodes, err := e.sendTo(ctx, p, address)
		if err == nil {
			return nodes, nil
		}
		failures = errors.Join(failures, fmt.Errorf("raft node at %s: %w", address, err))
		if !errors.Is(err, rillog.ErrNetwork) && !errors.Is(err, errTryAgain) && !errors.Is(err, rillog.ErrOutcomeUnknown) {
			break
		}
	}
	return nil, errors.Join(failures, ctx.Err())
}

func (e *adminRequest) sendTo(ctx context.Context, p *pool, address string) ([]Node, error) {
	got, err := p.exchange(ctx, address, &request{Probe: &probe{}})
	if err != nil {
		return nil, err
	}
	if got.Status == nil || got.Status.Cluster == "" {
		return nil, fmt.Errorf("%w: it belongs to no cluster yet", errTryAgain)
	}
	got, err = p.exchange(ctx, address, &request{Cluster: got.Status.Cluster, To: got.Status.Name, Admin: e})
	switch {
	case errors.Is(err, errNoReply) && e.Change != nil:
		return nil, fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, err)
	case err != nil:
		return nil, err
	}
	return got.Nodes, got.Outcome.err()
}

func (c *Coordinator) handleAdmin(ctx context.Context, e *adminRequest) (nodes []Node, err error) {
	switch {
	case e.Change == nil:
		nodes, err = c.Nodes(ctx)
	case e.Change.Remove:
		err = c.RemoveNode(ctx, e.Change.ID)
	default:
		err = c.AddNode(ctx, e.Change.Node)
	}
	if err != nil && ctx.Err() != nil && !errors.Is(err, rillog.ErrOutcomeUnknown) {
		err = fmt.Errorf("%w: no quorum of voters has answered in %v", errTryAgain, c.cfg.SessionTimeout)
	}
	return nodes, err
}
