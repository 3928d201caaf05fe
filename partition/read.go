package partition

import (
	"context"
	"errors"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// Fetch returns whole batches, and does not wait for any.
func (p *Replica) Fetch(ctx context.Context, req FetchRequest) (Fetched, error) {
	if _, err := p.asSource(req); err != nil {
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
		got.Batches, err = p.log.ReadWith(ctx, r.From, r.To, r.MaxBytes, r.Strict, req.Allocator)
	} else {
		got.Batches, got.Gap, err = p.readRecords(ctx, r, offsets, req)
	}
	if err != nil {
		// Retention or a change of role may have overtaken the read.
		offsets, roleErr := p.asSource(req)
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
	return got, p.checkDamage(err)
}

// FetchRequest asks a leader for batches.
type FetchRequest struct {
	Offset      int64
	MaxBytes    int
	LeaderEpoch int32
	// Strict keeps to MaxBytes even if no batch fits.
	Strict bool
	// Uncommitted reads the log as it is stored: past the high watermark, and with its empty batches.
	Uncommitted bool
	// Stable reads only up to the last stable offset, and lists what was aborted.
	Stable bool
	// Allocator, if set, holds the batches.
	Allocator log.Allocator

	// follower is set by FetchAsFollower.
	follower bool
}

// Fetched holds whole batches, and the offsets that held when they were read.
type Fetched struct {
	Batches                 []byte
	LogStart, HighWatermark int64
	LastStable              int64
	Aborted                 []Aborted
	// Gap says that no record is left to read, and that Batches only moves the reader to the end.
	Gap bool
}

// Aborted tells a reader to drop a producer's records from First up to its next abort marker.
type Aborted struct {
	ProducerID, First int64
}
