package peer

import (
	"context"
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

// forwarder is the metadata.Authority of the whole cluster.
type forwarder struct {
	// engine is the controller of this broker, active or not.
	engine metadata.Authority
	m      *Member
	// urgent and ordinary hold a token for each call to another broker.
	urgent, ordinary chan none
}

func errorOf(_ none, err error) error { return err }

func (f *forwarder) Ready(ctx context.Context) error { return f.m.Ready(ctx) }
func (f *forwarder) Close(ctx context.Context) error { return f.m.Close(ctx) }

// Told also waits for this broker to be alive again, if it is between sessions.
func (f *forwarder) Told(ctx context.Context, broker int32) error {
	for try := 0; ; try++ {
		err := errorOf(forward(ctx, f, told, broker))
		if broker != f.m.cfg.Self.ID || !errors.Is(err, rillog.ErrBrokerNotAvailable) || f.pause(ctx, nil, try) != nil {
			return err
		}
	}
}

func (f *forwarder) Confirm(ctx context.Context) error {
	return errorOf(forward(ctx, f, confirm, none{}))
}

func (f *forwarder) Stats(ctx context.Context) (metadata.Stats, error) {
	return forward(ctx, f, stats, none{})
}

func (f *forwarder) CreateTopic(ctx context.Context, t metadata.NewTopic) (*metadata.Topic, error) {
	return forward(ctx, f, createTopic, t)
}

func (f *forwarder) DeleteTopic(ctx context.Context, ref metadata.TopicRef) (metadata.TopicRef, error) {
	return forward(ctx, f, deleteTopic, ref)
}

func (f *forwarder) AddPartitions(ctx context.Context, g metadata.Growth) error {
	return errorOf(forward(ctx, f, addPartitions, g))
}

func (f *forwarder) AlterSettings(ctx context.Context, a metadata.Alteration) error {
	return errorOf(forward(ctx, f, alterSettings, a))
}

func (f *forwarder) ElectLeaders(ctx context.Context, e metadata.Election) ([]metadata.Outcome, error) {
	return forward(ctx, f, electLeaders, e)
}

func (f *forwarder) Reassign(ctx context.Context, moves []metadata.Move) ([]metadata.Outcome, error) {
	return forward(ctx, f, reassign, moves)
}

func (f *forwarder) WriteShared(ctx context.Context, writes []metadata.SharedWrite) error {
	return errorOf(forward(ctx, f, writeShared, writes))
}

func (f *forwarder) ProducerIDs(ctx context.Context) (metadata.ProducerIDBlock, error) {
	return forward(ctx, f, producerIDs, none{})
}

func (f *forwarder) EnsureInternalTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	if t := f.m.cfg.View.Image().Topic(name); t != nil && kafka.IsInternal(name) {
		return t, nil
	}
	return forward(ctx, f, ensureTopic, name)
}

func (f *forwarder) ReadConsumerKeys(ctx context.Context, prefix string) (map[string][]byte, error) {
	return forward(ctx, f, readKeys, prefix)
}

func (f *forwarder) ClaimGroupKeys(ctx context.Context, by metadata.Tenure) (metadata.Ticket, error) {
	return forward(ctx, f, claimKeys, by)
}

func (f *forwarder) WriteGroupKeys(ctx context.Context, by metadata.Ticket, values map[string][]byte) error {
	return errorOf(forward(ctx, f, writeKeys, groupKeys{by, values}))
}

func (f *forwarder) AlterISR(ctx context.Context, from partition.BrokerSession, proposals []partition.Proposal) ([]partition.Verdict, error) {
	return forward(ctx, f, alterISR, report[[]partition.Proposal]{from, proposals})
}

func (f *forwarder) Forfeit(ctx context.Context, from partition.BrokerSession, replicas []partition.Ref) ([]metadata.Forfeited, error) {
	return forward(ctx, f, forfeit, report[[]partition.Ref]{from, replicas})
}

func (f *forwarder) SetStanding(ctx context.Context, from partition.BrokerSession, s metadata.Standing) error {
	return errorOf(forward(ctx, f, setStanding, report[metadata.Standing]{from, s}))
}
