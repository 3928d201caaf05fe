package partition

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// A partition lists only its newest aborted transactions. Whether an older batch was aborted
// is read from the log: its producer's next marker says so, and stays for as long as the batch does.

// markerScanBytes is how much is read at a time in search of a marker.
const markerScanBytes = 64 << 10

// errLogChanged says that retention, compaction or a cut may have taken
// the marker of a batch since that was read. The caller reads again.
var errLogChanged = fmt.Errorf("%w: the log changed during the search for a marker", rillog.ErrOffsetOutOfRange)

// readStable reads batches of a view that may be old, with their aborted transactions.
func (p *Replica) readStable(ctx context.Context, view stableView, from int64, maxBytes int) ([]byte, abortIndex, error) {
	for {
		view.purges = p.log.Compacted().Purges
		batches, err := p.log.ReadExcerpt(ctx, log.Range{From: from, To: view.readable, MaxBytes: maxBytes})
		if err == nil {
			batches, err = view.dropUndecided(batches)
		}
		if err != nil {
			return nil, nil, err
		}
		batches, aborted, err := p.indexAborts(ctx, view, batches)
		if !errors.Is(err, errLogChanged) || p.log.Offsets().End < view.HighWatermark { // after a cut, the view is of no use
			return batches, aborted, err
		}
	}
}

// indexAborts finds the aborted transactions among batches, which were read after the view was taken.
// It cuts them short before the first whose marker cannot be read, and fails if that leaves none.
func (p *Replica) indexAborts(ctx context.Context, view stableView, batches []byte) ([]byte, abortIndex, error) {
	listed := view.aborted.around(batches)
	if len(batches) == 0 || batch.Batch(batches).BaseOffset() >= view.unlisted.to {
		return batches, listed, nil
	}
	index, size := abortIndex{}, 0
	for b := range batch.All(batches) {
		_, known := index.holding(b)
		if _, isListed := listed.holding(b); !known && !isListed {
			s, aborted, err := p.unlistedAbort(ctx, view, b)
			if err != nil && (size == 0 || errors.Is(err, errLogChanged)) {
				return nil, nil, err
			}
			if err != nil {
				break
			}
			if aborted {
				index[s.producer] = append(index[s.producer], s)
			}
		}
		size += len(b)
	}
	if p.log.Compacted().Purges != view.purges {
		return nil, nil, errLogChanged
	}
	for producer, spans := range listed {
		index[producer] = append(index[producer], spans...) // they ended after every unlisted one
	}
	return batches[:size], index, nil
}

// unlistedAbort is for a batch below the stable offset that no listed abort holds.
// If it was aborted all the same, the span runs from it to its marker.
func (p *Replica) unlistedAbort(ctx context.Context, view stableView, b batch.Batch) (s span, aborted bool, err error) {
	if !b.Transactional() || b.Control() || b.NextOffset() <= view.unlisted.from || b.BaseOffset() >= view.unlisted.to {
		return span{}, false, nil
	}
	id := b.Producer().ID
	o, cached := view.outcomes.find(id, b.BaseOffset())
	if !cached {
		o = outcome{span: span{id, b.BaseOffset(), b.NextOffset()}}
	}
	if o.result == scanUnfinished {
		o, err = p.scanForMarker(ctx, view, o)
		view.outcomes.add(o) // even if unfinished, so that requests that time out still get there
	}
	return span{id, b.BaseOffset(), o.marker}, o.result == scanAborted, err
}

// scanForMarker reads on until it can finish an outcome, and caches those of the other transactions that it
// passes. It then reads as far again, so that long transactions that overlap share a scan.
func (p *Replica) scanForMarker(ctx context.Context, view stableView, wanted outcome) (outcome, error) {
	type start struct{ offset, scanned int64 }
	open := map[int64]start{wanted.producer: {wanted.first, -wanted.cost}}
	var scanned, needed int64
	for next := wanted.marker; next < view.HighWatermark && scanned <= 2*needed; {
		batches, err := p.readAhead(ctx, next, view.HighWatermark)
		if err != nil && wanted.result == scanUnfinished {
			return wanted, err
		}
		if err != nil {
			break
		}
		for b := range batch.All(batches) {
			id := b.Producer().ID
			began, isOpen := open[id]
			next, scanned = b.NextOffset(), scanned+int64(len(b))
			if wanted.result == scanUnfinished {
				wanted.marker, wanted.cost, needed = next, wanted.cost+int64(len(b)), scanned
			}
			if m, ok := b.Marker(); ok && isOpen {
				delete(open, id)
				o := outcome{span{id, began.offset, b.BaseOffset()}, scanAborted, scanned - began.scanned}
				if m.Commit {
					o.result = scanCommitted
				}
				if o.first == wanted.first {
					wanted = o
				} else {
					view.outcomes.add(o)
				}
			} else if !isOpen && b.Transactional() && !b.Control() {
				open[id] = start{b.BaseOffset(), scanned}
			}
		}
	}
	if wanted.result == scanUnfinished {
		// Only the repair of a damaged log leaves records without a marker. They may have been committed, so they stay.
		wanted.marker, wanted.result = view.stable, scanCommitted
	}
	return wanted, nil
}

// readAhead returns at least one batch, or an error.
func (p *Replica) readAhead(ctx context.Context, from, to int64) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	batches, err := p.log.Read(ctx, log.Range{From: from, To: to, MaxBytes: markerScanBytes})
	if errors.Is(err, rillog.ErrOffsetOutOfRange) || err == nil && len(batches) == 0 {
		return nil, errLogChanged
	}
	return batches, err
}
