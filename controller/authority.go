package controller

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Start is wiring for package broker. It makes a broker a member of the cluster and a
// candidate for controller, and does not wait for either.
func Start(ctx context.Context, coord coordinator.Coordinator, host metadata.Candidate) (metadata.Authority, error) {
	if _, err := topicconfig.Parse(host.TopicDefaults); err != nil {
		return nil, err
	}
	for _, n := range []int32{host.Partitions, host.OffsetsPartitions, host.TransactionPartitions} {
		if err := checkPartitionCount(int(cmp.Or(n, 1))); err != nil {
			return nil, fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
		}
	}
	if host.ReplicationFactor < 0 || host.LeaderRebalanceInterval < 0 {
		return nil, fmt.Errorf("%w: the default replication factor and the time between leader rebalances cannot be negative", rillog.ErrInvalidConfig)
	}
	if host.Logger == nil {
		host.Logger = slog.New(slog.DiscardHandler)
	}
	e := &engine{host: host, queue: make(chan queued, queueCapacity), stopped: make(chan none),
		failures: make(chan error, 1), leaving: make(chan coordinator.Session, 1),
		cluster: newCluster(host.TopicDefaults), timings: timings{},
		retry: time.NewTimer(retryInterval), rebalance: time.NewTimer(retryInterval)}
	e.retry.Stop()
	e.rebalance.Stop()
	e.life, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	e.running.Go(func() { e.keepJoined(coord) })
	go func() {
		e.drain()
		e.running.Wait()
		close(e.stopped)
	}()
	return e, nil
}

func (e *engine) Ready(ctx context.Context) error {
	for {
		image, replaced := e.host.View.Watch()
		if image.ControllerID != metadata.NoBroker {
			return e.awaitResumption(ctx)
		}
		select {
		case <-replaced:
		case err := <-e.failures:
			e.fail(err) // for the next caller
			return err
		case <-ctx.Done():
			return fmt.Errorf("wait for a controller: %w", ctx.Err())
		case <-e.life.Done():
			return rillog.ErrClosed
		}
	}
}

// awaitResumption lets a broker that is the controller finish what a crash
// interrupted, so that the names of deleted topics are free. A step that fails is
// left to the retry timer.
func (e *engine) awaitResumption(ctx context.Context) error {
	if e.host.View.Image().ControllerID != e.host.Self.ID {
		return nil
	}
	if _, err := ask(ctx, e, resume{}); err != nil && (ctx.Err() != nil || e.life.Err() != nil) {
		return e.interruption(ctx)
	}
	return nil
}

func (e *engine) Close(ctx context.Context) error {
	e.stop()
	select {
	case <-e.stopped:
	case <-ctx.Done():
		return fmt.Errorf("stop the controller: %w", ctx.Err())
	}
	select {
	case session := <-e.leaving:
		return session.Close(ctx)
	default:
		return nil
	}
}

func (e *engine) CreateTopic(ctx context.Context, t metadata.NewTopic) (*metadata.Topic, error) {
	return ask(ctx, e, createTopic(t))
}

func (e *engine) DeleteTopic(ctx context.Context, ref metadata.TopicRef) (metadata.TopicRef, error) {
	return ask(ctx, e, deleteTopic(ref))
}

func (e *engine) AddPartitions(ctx context.Context, g metadata.Growth) error {
	_, err := ask(ctx, e, addPartitions(g))
	return err
}

func (e *engine) AlterSettings(ctx context.Context, a metadata.Alteration) error {
	_, err := ask(ctx, e, alterSettings(a))
	return err
}

func (e *engine) ProducerIDs(ctx context.Context) (metadata.ProducerIDBlock, error) {
	return ask(ctx, e, reserveProducerIDs{e.host.Self.ID})
}

func (e *engine) EnsureInternalTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	return ask(ctx, e, ensureInternalTopic{name})
}

func (e *engine) ReadConsumerKeys(ctx context.Context, prefix string) (map[string][]byte, error) {
	return ask(ctx, e, readConsumerKeys{prefix})
}

func (e *engine) ClaimGroupKeys(ctx context.Context, by metadata.Tenure) (metadata.Ticket, error) {
	return ask(ctx, e, claimGroupKeys{by})
}

func (e *engine) WriteGroupKeys(ctx context.Context, by metadata.Ticket, values map[string][]byte) error {
	_, err := ask(ctx, e, writeGroupKeys{by, values})
	return err
}

func (e *engine) WriteShared(ctx context.Context, writes []metadata.SharedWrite) error {
	_, err := ask(ctx, e, writeShared(writes))
	return err
}

func (e *engine) AlterISR(ctx context.Context, from partition.BrokerSession, proposals []partition.Proposal) ([]partition.Verdict, error) {
	return ask(ctx, e, alterISR{from, proposals})
}

func (e *engine) Forfeit(ctx context.Context, from partition.BrokerSession, replicas []partition.Ref) ([]metadata.Forfeited, error) {
	return ask(ctx, e, forfeitReplicas{from, replicas})
}

func (e *engine) SetStanding(ctx context.Context, from partition.BrokerSession, s metadata.Standing) error {
	_, err := ask(ctx, e, setStanding{from, s})
	return err
}

func (e *engine) ElectLeaders(ctx context.Context, election metadata.Election) ([]metadata.Outcome, error) {
	return ask(ctx, e, electLeaders(election))
}

func (e *engine) Reassign(ctx context.Context, moves []metadata.Move) ([]metadata.Outcome, error) {
	return ask(ctx, e, reassign(moves))
}

func (e *engine) Told(ctx context.Context, broker int32) error {
	_, err := ask(ctx, e, awaitTold{broker})
	return err
}

func (e *engine) Stats(ctx context.Context) (metadata.Stats, error) { return ask(ctx, e, countStats{}) }
