package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

// firstSendTimeout is the time that a broker has for an update. Each further try has that much more.
const firstSendTimeout = 30 * time.Second

// brokerUpdate is one round of commands for a broker, with its answers. It belongs to
// sendUpdates from when it is built until the answers are queued.
type brokerUpdate struct {
	stamp Stamp
	roles []partition.Role
	delta metadata.Delta
	stops []partition.Stop
	// queried holds the positions in roles of the replicas to ask where their logs end.
	queried []int

	roleErrs, stopErrs []error
	ends               []log.End
	endsErr            error
}

// sendUpdates is the goroutine of one send queue. It tries each update until the broker or the term is gone.
func (e *Engine) sendUpdates(ctx context.Context, q *sendQueue) {
	for {
		var u *brokerUpdate
		select {
		case u = <-q.updates:
		case <-ctx.Done():
			return
		}
		for try := 0; ; try++ {
			err := e.send(ctx, q.broker, u, time.Duration(try+1)*firstSendTimeout)
			if err == nil {
				break
			}
			if try == 0 && ctx.Err() == nil {
				e.cfg.Logger.Warn("controller cannot command a broker, and will keep trying", "broker", q.broker.ID, "error", err)
			}
			if !retryBackoff.Sleep(ctx, try) {
				return
			}
		}
		e.enqueue(ctx, brokerAnswered{q, u})
	}
}

// send keeps an order in which an image never shows a partition that its broker
// does not hold: roles, then the image, then stops.
func (e *Engine) send(ctx context.Context, to metadata.Broker, u *brokerUpdate, timeout time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	peer, err := e.host.Reach(to)
	if err != nil {
		return err
	}
	if len(u.roles) > 0 {
		u.roleErrs, err = peer.LeaderAndIsr(ctx, u.stamp, u.roles)
		if err := checkAnswer(len(u.roles), len(u.roleErrs), err); err != nil {
			return err
		}
	}
	if err := peer.UpdateMetadata(ctx, u.stamp, u.delta); err != nil {
		return err
	}
	if len(u.stops) > 0 {
		u.stopErrs, err = peer.StopReplica(ctx, u.stamp, u.stops)
		if err := checkAnswer(len(u.stops), len(u.stopErrs), err); err != nil {
			return err
		}
	}
	if len(u.queried) > 0 {
		refs := make([]partition.Ref, len(u.queried))
		for i, at := range u.queried {
			refs[i] = partition.Ref{TopicPartition: u.roles[at].TopicPartition, TopicID: u.roles[at].TopicID}
		}
		// A failed query is repeated by itself, and holds up no other update.
		u.ends, err = peer.LogEnds(ctx, u.stamp, refs)
		u.endsErr = checkAnswer(len(refs), len(u.ends), err)
	}
	return nil
}

func checkAnswer(asked, answered int, err error) error {
	if err == nil && asked != answered {
		return fmt.Errorf("%w: %d answers to %d commands", rillog.ErrUnknownServer, answered, asked)
	}
	return err
}
