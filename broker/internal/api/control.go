package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Commanded is the part of a broker's replicas that the controller drives.
type Commanded interface {
	Assign(ctx context.Context, roles []partition.Role) []error
	Stop(ctx context.Context, stops []partition.Stop) []error
	Survey(ctx context.Context, replicas []partition.Ref) ([]log.End, error)
	Configure(topic string, config *topicconfig.Config)
}

// Control is the metadata.Peer that carries out the controller's messages on
// this broker, one at a time and apart from data requests.
type Control struct {
	view     *metadata.View
	replicas Commanded
	// turn is held for the whole of a message, so that a deposed controller's
	// cannot land after its successor's. It guards last.
	turn chan struct{}
	last metadata.Stamp
}

// NewControl returns the only writer of the view's images.
func NewControl(view *metadata.View, replicas Commanded) *Control {
	return &Control{view: view, replicas: replicas, turn: make(chan struct{}, 1)}
}

// Greet implements metadata.Peer.
func (c *Control) Greet(context.Context, metadata.Stamp) (metadata.Level, error) {
	return metadata.LatestLevel, nil
}

// LeaderAndIsr implements metadata.Peer.
func (c *Control) LeaderAndIsr(ctx context.Context, s metadata.Stamp, roles []partition.Role) (errs []error, err error) {
	err = c.obey(ctx, s, func() { errs = c.replicas.Assign(ctx, roles) })
	return errs, err
}

// StopReplica implements metadata.Peer.
func (c *Control) StopReplica(ctx context.Context, s metadata.Stamp, stops []partition.Stop) (errs []error, err error) {
	err = c.obey(ctx, s, func() { errs = c.replicas.Stop(ctx, stops) })
	return errs, err
}

// Survey implements metadata.Peer.
func (c *Control) Survey(ctx context.Context, s metadata.Stamp, replicas []partition.Ref) (ends []log.End, err error) {
	refusal := c.obey(ctx, s, func() { ends, err = c.replicas.Survey(ctx, replicas) })
	return ends, errors.Join(refusal, err)
}

// UpdateMetadata implements metadata.Peer. Settings are in force before they are shown.
func (c *Control) UpdateMetadata(ctx context.Context, s metadata.Stamp, d metadata.Delta) error {
	return c.obey(ctx, s, func() {
		for name, t := range d.Topics {
			if t != nil && t.Config != nil {
				c.replicas.Configure(name, t.Config)
			}
		}
		c.view.Apply(s.ControllerID, d)
	})
}

func (c *Control) obey(ctx context.Context, s metadata.Stamp, act func()) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.ControllerEpoch < c.last.ControllerEpoch {
		return fmt.Errorf("%w: the message has epoch %d, and the latest is %d", rillog.ErrStaleControllerEpoch, s.ControllerEpoch, c.last.ControllerEpoch)
	}
	if current := c.view.BrokerEpoch(); s.BrokerEpoch < current {
		return fmt.Errorf("%w: the message is for epoch %d, and this is %d", rillog.ErrStaleBrokerEpoch, s.BrokerEpoch, current)
	}
	if s.ControllerEpoch == c.last.ControllerEpoch && s.BrokerEpoch == c.last.BrokerEpoch && s.Sequence < c.last.Sequence {
		return fmt.Errorf("%w: message %d comes after message %d", rillog.ErrStaleControllerEpoch, s.Sequence, c.last.Sequence)
	}
	c.last = s
	act()
	return nil
}
