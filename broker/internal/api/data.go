package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/replica"
)

// Data serves the requests that read and write partitions.
type Data struct {
	Replicas *replica.Manager
	Sessions *replica.FetchSessions
	View     *metadata.View
	// LeaderOnly keeps consumers from reading followers.
	LeaderOnly bool
	// Transactions is asked before a transaction's first append to a partition. Nil refuses them all.
	Transactions TxnCoordinators
}

// Routes lists the requests served.
func (d Data) Routes() []Route {
	return []Route{
		async(d.produce),
		async(d.fetch),
		Direct(d.listOffsets),
		Direct(d.deleteRecords),
		Direct(d.describeLogDirs),
		Direct(d.offsetForLeaderEpoch),
		{key: wire.KeyReplicate, handle: d.replicate},
	}
}

// replicate takes a request in at once, since it may be meant to end the wait of the one before it.
func (d Data) replicate(_ context.Context, _ wire.Caller, req kmsg.Request) rillog.Reply {
	private, ok := req.(*wire.Private)
	if !ok {
		return refuse(fmt.Errorf("%w: %T for key %d", rillog.ErrInvalidRequest, req, req.Key()))
	}
	return d.Replicas.Replicate(private.Body)
}

func (d Data) partition(topic string, id int32) (*partition.Replica, error) {
	tp := rillog.TopicPartition{Topic: topic, Partition: id}
	p, err := d.Replicas.Partition(tp)
	return p, d.explain(tp, err)
}

// explain tells a partition that is elsewhere from one that does not exist.
func (d Data) explain(tp rillog.TopicPartition, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rillog.ErrClosed) && !errors.Is(err, rillog.ErrNotLeader):
		// The broker is closing or the log was removed: either way the client should look again.
		return fmt.Errorf("%w: %w", rillog.ErrNotLeader, err)
	case errors.Is(err, rillog.ErrNotLeader) && !errors.Is(err, rillog.ErrOutcomeUnknown) && !d.View.Exists(tp):
		return fmt.Errorf("%v: %w", tp, rillog.ErrUnknownTopicOrPartition)
	}
	return err
}
