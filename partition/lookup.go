package partition

import (
	"cmp"
	"context"
	"time"

	"github.com/rillog/rillog/internal/kafka"
)

// LookupRequest asks a leader for the offset that goes with a time.
type LookupRequest struct {
	// Timestamp is in Unix milliseconds, or one of the negative values by which ListOffsets asks for the start, the end or the latest timestamp.
	Timestamp   int64
	LeaderEpoch int32
	// Stable looks only below the last stable offset.
	Stable bool
	// AnyReplica asks for the start or the end of this broker's own log, whether or not it leads.
	AnyReplica bool
}

// Found answers a Lookup. What is not known is -1.
type Found struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// EpochQuery asks a leader where Epoch ended.
type EpochQuery struct {
	Epoch, LeaderEpoch int32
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
	if err == nil && req.Stable && req.Timestamp != kafka.LookupStart {
		err = p.checkReplayed()
	}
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
	e, found, err := p.log.OffsetAt(ctx, at)
	if !found || e.Offset >= end {
		return none, cmp.Or(p.checkDamage(err), untrusted)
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
