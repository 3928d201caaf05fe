package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/log"
)

// Read yields the committed records from an offset up to the last stable offset
// that held when it began, without those of aborted transactions. It stops after an error.
func (p *Replica) Read(ctx context.Context, from int64) iter.Seq2[log.Entry, error] {
	return func(yield func(log.Entry, error) bool) {
		if err := p.read(ctx, from, func(e log.Entry) bool { return yield(e, nil) }); err != nil {
			yield(log.Entry{Offset: -1}, p.inspect(err))
		}
	}
}

func (p *Replica) read(ctx context.Context, from int64, visit func(log.Entry) bool) error {
	if _, _, _, err := p.asLeader(AnyEpoch); err != nil {
		return err
	}
	view := p.stableView()
	if err := p.checkWatermark(view.Offsets); err != nil {
		return err
	}
	for first := true; first || from < view.readable; first = false {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		batches, aborted, err := p.readStable(ctx, view, from)
		if err != nil || len(batches) == 0 {
			return err
		}
		for b := range batch.All(batches) {
			if _, dropped := aborted.holding(b); !dropped && !b.Control() {
				records, err := b.Records(p.coder, batch.MaxSize)
				if err != nil {
					return err
				}
				for r := new(batch.Record); records.Next(r); {
					if r.Offset >= from && !visit(log.Entry{
						Offset: r.Offset, Timestamp: time.UnixMilli(r.Timestamp), Key: r.Key, Value: r.Value, Headers: batch.Headers(r),
					}) {
						return nil
					}
				}
				if err := records.Err(); err != nil {
					return err
				}
			}
			from = b.NextOffset()
		}
	}
	return nil
}

// Fetch returns whole batches, and does not wait for any.
func (p *Replica) Fetch(ctx context.Context, req FetchRequest) (Fetched, error) {
	if _, _, _, err := p.asLeader(req.LeaderEpoch); err != nil {
		return Fetched{LogStart: -1, HighWatermark: -1, LastStable: -1}, err
	}
	offsets := p.stableView()
	got := Fetched{LogStart: offsets.Start, HighWatermark: offsets.HighWatermark, LastStable: offsets.readable}
	r := log.Range{From: req.Offset, To: offsets.HighWatermark, MaxBytes: req.MaxBytes, Strict: req.Strict}
	switch {
	case req.Uncommitted:
		r.To = offsets.End
	case req.Stable:
		r.To = offsets.readable
	}
	if req.Strict && req.MaxBytes < batch.HeaderSize && offsets.Start <= req.Offset && req.Offset <= offsets.End {
		return got, nil
	}
	var err error
	if req.Uncommitted {
		got.Batches, err = p.log.Lend(ctx, r.From, r.To, r.MaxBytes, r.Strict, req.Loans)
	} else {
		got.Batches, got.Gap, err = p.readRecords(ctx, r, offsets, req)
	}
	if err != nil {
		// Retention or a change of role may have overtaken the read.
		offsets, _, _, roleErr := p.asLeader(req.LeaderEpoch)
		if got.LogStart, got.HighWatermark = offsets.Start, offsets.HighWatermark; roleErr != nil {
			return got, roleErr
		}
	}
	if req.Stable && err == nil {
		var aborted abortIndex
		if got.Batches, aborted, err = p.indexAborts(ctx, offsets, got.Batches); errors.Is(err, errLogChanged) {
			return p.Fetch(ctx, req)
		}
		got.Aborted = aborted.among(got.Batches)
	}
	return got, p.inspect(err)
}

// Lookup finds an offset by time, among the committed records.
func (p *Replica) Lookup(ctx context.Context, req LookupRequest) (Found, error) {
	none := Found{Offset: -1, Timestamp: -1, LeaderEpoch: -1}
	if req.AnyReplica && req.Timestamp == kafka.LookupEnd {
		return Found{Offset: p.Offsets().End, Timestamp: -1, LeaderEpoch: p.Role().LeaderEpoch}, nil
	}
	if req.AnyReplica && req.Timestamp == kafka.LookupStart {
		start := p.Offsets().Start
		return Found{Offset: start, Timestamp: -1, LeaderEpoch: p.log.EpochAt(start)}, nil
	}
	offsets, _, epoch, err := p.asLeader(req.LeaderEpoch)
	if err != nil {
		return none, err
	}
	end, untrusted := offsets.HighWatermark, p.checkWatermark(offsets)
	if req.Stable {
		end = p.LastStableOffset()
	}
	at := time.UnixMilli(req.Timestamp)
	switch req.Timestamp {
	case kafka.LookupEnd:
		if untrusted != nil {
			return none, untrusted
		}
		return Found{Offset: end, Timestamp: -1, LeaderEpoch: epoch}, nil
	case kafka.LookupStart:
		return Found{Offset: offsets.Start, Timestamp: -1, LeaderEpoch: p.log.EpochAt(offsets.Start)}, nil
	case kafka.LookupLatestTimestamp:
		var dated bool
		if at, dated = p.log.LatestTimestamp(); !dated {
			return none, nil
		}
	}
	e, found, err := p.log.EntryAt(ctx, at)
	if !found || e.Offset >= end {
		return none, cmp.Or(p.inspect(err), untrusted)
	}
	return Found{Offset: e.Offset, Timestamp: e.Timestamp.UnixMilli(), LeaderEpoch: p.log.EpochAt(e.Offset)}, nil
}

// EpochEnd finds the newest epoch not above the one asked for, and where it
// ends, so that a reader can tell whether its log has diverged.
func (p *Replica) EpochEnd(req EpochQuery) (Found, error) {
	offsets, _, current, err := p.asLeader(req.LeaderEpoch)
	switch {
	case err != nil || req.Epoch < 0 || req.Epoch > current:
		return Found{Offset: -1, Timestamp: -1, LeaderEpoch: -1}, err
	case req.Epoch == current:
		return Found{Offset: offsets.End, Timestamp: -1, LeaderEpoch: current}, nil
	}
	epoch, end := p.log.EpochEnd(req.Epoch)
	if epoch < 0 {
		epoch = req.Epoch
	}
	return Found{Offset: max(end, offsets.Start), Timestamp: -1, LeaderEpoch: epoch}, nil
}

func (p *Replica) outOfRange(offset int64, o Offsets) error {
	return fmt.Errorf("%w: %v has committed up to %d, not %d", rillog.ErrOffsetOutOfRange, p.name, o.HighWatermark, offset)
}
