package controller

import (
	"context"
	"slices"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// Queued counts the events that wait.
func Queued(a metadata.Authority) int { return len(a.(*engine).queue) }

// Settled reports whether a is the controller of exactly these lives, and has nothing left to decide or send.
func Settled(ctx context.Context, a metadata.Authority, lives []partition.BrokerSession) bool {
	yes, err := ask(ctx, a.(*engine), settled(lives))
	return yes && err == nil
}

type settled []partition.BrokerSession

func (lives settled) run(r *reign) (bool, condition, error) {
	return !r.hasBacklog() && len(r.cluster.members) == len(lives) && !slices.ContainsFunc(lives, func(l partition.BrokerSession) bool {
		o := r.outboxes[l.ID]
		return o == nil || o.broker.Epoch != l.Epoch || !o.idle()
	}), nil, nil
}

// Stored is a key's value, as far as the coordinator has told the controller.
func Stored(ctx context.Context, a metadata.Authority, key string) (string, error) {
	return ask(ctx, a.(*engine), stored(key))
}

type stored string

func (key stored) run(r *reign) (string, condition, error) {
	return string(r.cluster.keys.told[string(key)].Value), nil, nil
}
