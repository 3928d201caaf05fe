package statelog

import (
	"context"
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

// Partition is what a Log needs of a replica that leads.
type Partition interface {
	Append(context.Context, partition.AppendRequest) (partition.Appended, error)
	End(context.Context, partition.MarkerRequest) (partition.Appended, error)
	Barrier(partition.Appended) (log.Barrier, bool)
	Await(context.Context, partition.Appended) error
	Fetch(context.Context, partition.FetchRequest) (partition.Fetched, error)
}

// OnPartition is the Log of p, whose first offset is start. It fails once the
// leader epoch is over.
func OnPartition(p Partition, start int64, leaderEpoch int32, wall clock.Wall) Log {
	return partitionLog{p, start, leaderEpoch, wall}
}

type partitionLog struct {
	p     Partition
	start int64
	epoch int32
	wall  clock.Wall
}

func (l partitionLog) Commit(ctx context.Context, writes [][]Record) ([]error, error) {
	var (
		refused = make([]error, len(writes))
		now     = l.wall()
		last    *partition.Appended
		waits   []func()
	)
	for i, records := range writes {
		if len(records) == 0 {
			continue
		}
		appended, err := l.append(ctx, records, now)
		switch {
		case err == nil:
			last = &appended
			if then := records[0].Then; then != nil {
				if after, ok := l.p.Barrier(appended); ok {
					waits = append(waits, then(ctx, after))
				}
			}
		case errors.Is(err, rillog.ErrOutcomeUnknown):
			return nil, err
		default:
			refused[i] = err
		}
	}
	if last == nil {
		return refused, nil
	}
	for _, wait := range waits {
		wait()
	}
	return refused, l.p.Await(ctx, *last)
}

func (l partitionLog) append(ctx context.Context, records []Record, now int64) (partition.Appended, error) {
	if earlier := records[0].Appended; earlier != nil {
		return *earlier, nil
	}
	if end := records[0].Ending; end != nil {
		return l.p.End(ctx, partition.MarkerRequest{Marker: end.Marker, Bumped: end.Bumped, LeaderEpoch: l.epoch})
	}
	var builder batch.Builder
	for _, r := range records {
		batch.Add(&builder, now, r.Key, r.Value, nil)
	}
	b, err := builder.Finish(batch.NoProducer(), batch.None, nil)
	if err != nil {
		return partition.Appended{}, err
	}
	req := partition.AppendRequest{Batch: b, LeaderEpoch: l.epoch, Internal: true}
	if in := records[0].Within; in != nil {
		b.SetProducer(batch.Producer{ID: in.ProducerID, Epoch: in.ProducerEpoch, Sequence: -1})
		b.SetTransactional()
		req.Guard = in.Guard
	}
	return l.p.Append(ctx, req)
}
