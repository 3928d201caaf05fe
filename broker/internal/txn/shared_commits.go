package txn

import (
	"context"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

// No batch may be stored before its partition has joined the transaction, and no marker before the decision. Where
// the state's only replica is in this broker's journal, a barrier keeps that order, so each pair can share a commit.

// Joined says on what terms the batches that open a transaction on their partitions may be appended.
type Joined struct {
	// After must go with each append.
	After    log.Barrier
	appended chan struct{}
}

// Appended lets the commit begin. The transaction's next request waits until then. Later calls do nothing.
func (j *Joined) Appended() {
	if j.appended != nil {
		close(j.appended)
		j.appended = nil
	}
}

// addHere is AddPartitions. Given a Joined, it answers as soon as the record that adds them has a barrier.
func (c *Coordinator) addHere(ctx context.Context, req AddPartitions) ([]error, error) {
	if req.Joined == nil {
		return c.AddPartitions(ctx, req)(ctx)
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	barrier, appended := make(chan log.Barrier, 1), make(chan struct{})
	req.then = func(ctx context.Context, after log.Barrier) func() {
		barrier <- after
		stop()
		return func() { _ = chans.Await(ctx, appended) } // the commit says what the end of ctx means
	}
	errs, err := c.AddPartitions(ctx, req)(waiting)
	select {
	case after := <-barrier:
		*req.Joined = Joined{after, appended}
		return make([]error, len(req.Partitions)), nil
	default:
		close(appended)
		return errs, err
	}
}

// appendMarkers writes the markers that can share their decision's commit. The rest, and any that fails, are left to deliver.
func (c *Coordinator) appendMarkers(ctx context.Context, d delivery, after log.Barrier) (await func() []rillog.TopicPartition) {
	type marker struct {
		replica  *partition.Replica // nil unless it was appended
		appended partition.Appended
	}
	markers := make([]marker, len(d.partitions))
	d.After, d.LeaderEpoch = after, partition.AnyEpoch
	for i, tp := range d.partitions {
		p, err := c.host.Partition(tp)
		if err != nil || kafka.IsInternal(tp.Topic) || !p.SharesCommit(0) {
			continue
		}
		if appended, err := p.End(ctx, d.MarkerRequest); err == nil {
			markers[i] = marker{p, appended}
		}
	}
	return func() (left []rillog.TopicPartition) {
		for i, m := range markers {
			if m.replica == nil || m.replica.AwaitEnd(ctx, m.appended) != nil {
				left = append(left, d.partitions[i])
			}
		}
		return left
	}
}
