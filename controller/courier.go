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

// firstPatience is the time that a broker has for a parcel. Each further try has that much more.
const firstPatience = 30 * time.Second

// parcel belongs to the courier from when it is packed until its answer is queued.
type parcel struct {
	stamp metadata.Stamp
	roles []partition.Role
	delta metadata.Delta
	stops []partition.Stop
	// surveyed holds the positions in roles of the replicas to ask where their logs end.
	surveyed []int

	roleErrs, stopErrs []error
	ends               []log.End
	surveyErr          error
}

// carry is the courier of one outbox. It tries each parcel until the broker or the reign is gone.
func (e *engine) carry(ctx context.Context, o *outbox) {
	for {
		var p *parcel
		select {
		case p = <-o.parcels:
		case <-ctx.Done():
			return
		}
		for try := 0; ; try++ {
			err := e.send(ctx, o.broker, p, time.Duration(try+1)*firstPatience)
			if err == nil {
				break
			}
			if try == 0 && ctx.Err() == nil {
				e.host.Logger.Warn("controller cannot command a broker, and will keep trying", "broker", o.broker.ID, "error", err)
			}
			if !pause(ctx, try) {
				return
			}
		}
		e.enqueue(ctx, brokerAnswered{o, p})
	}
}

// send keeps an order in which an image never shows a partition that its broker
// does not hold: roles, then the image, then stops.
func (e *engine) send(ctx context.Context, to metadata.Broker, p *parcel, patience time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	peer, err := e.host.Reach(to)
	if err != nil {
		return err
	}
	if len(p.roles) > 0 {
		p.roleErrs, err = peer.LeaderAndIsr(ctx, p.stamp, p.roles)
		if err := checkAnswer(len(p.roles), len(p.roleErrs), err); err != nil {
			return err
		}
	}
	if err := peer.UpdateMetadata(ctx, p.stamp, p.delta); err != nil {
		return err
	}
	if len(p.stops) > 0 {
		p.stopErrs, err = peer.StopReplica(ctx, p.stamp, p.stops)
		if err := checkAnswer(len(p.stops), len(p.stopErrs), err); err != nil {
			return err
		}
	}
	if len(p.surveyed) > 0 {
		refs := make([]partition.Ref, len(p.surveyed))
		for i, at := range p.surveyed {
			refs[i] = partition.Ref{TopicPartition: p.roles[at].TopicPartition, TopicID: p.roles[at].TopicID}
		}
		// A failed survey is repeated by itself, and holds up no other news.
		p.ends, err = peer.Survey(ctx, p.stamp, refs)
		p.surveyErr = checkAnswer(len(refs), len(p.ends), err)
	}
	return nil
}

func checkAnswer(asked, answered int, err error) error {
	if err == nil && asked != answered {
		return fmt.Errorf("%w: %d answers to %d orders", rillog.ErrUnknownServer, answered, asked)
	}
	return err
}
