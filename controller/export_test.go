package controller

import (
	"context"
	"slices"

	"github.com/rillog/rillog/partition"
)

// Queued counts the events that wait.
func Queued(e *Engine) int { return len(e.queue) }

// Settled reports whether e is the controller of exactly these sessions, and has nothing left to decide or send.
func Settled(ctx context.Context, e *Engine, sessions []partition.BrokerSession) bool {
	yes, err := submit(ctx, e, "settled", func(ac *activeController) (bool, condition, error) {
		return !ac.hasBacklog() && len(ac.cluster.members) == len(sessions) && !slices.ContainsFunc(sessions, func(s partition.BrokerSession) bool {
			q := ac.sendQueues[s.ID]
			return q == nil || q.broker.Epoch != s.Epoch || !q.idle()
		}), nil, nil
	})
	return yes && err == nil
}

// Stored is a key's value, as far as the controller has observed it in the coordinator.
func Stored(ctx context.Context, e *Engine, key string) (string, error) {
	return submit(ctx, e, "stored", func(ac *activeController) (string, condition, error) {
		return string(ac.cluster.keys.observed[key].Value), nil, nil
	})
}
