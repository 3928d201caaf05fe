package partition

import (
	"github.com/rillog/rillog/internal/batch"
)

// LastStableOffset ends the records that read-committed consumers see. It is
// the high watermark, or the start of the oldest transaction without a committed marker.
func (p *Replica) LastStableOffset() int64 { return p.stableView().readable }

// stableView is a partition's bounds and aborted transactions at one moment.
type stableView struct {
	Offsets
	stable   int64
	aborted  aborts
	unlisted offsetRange
	outcomes *outcomeCache
	// purges is how often compaction had dropped markers or tombstones. It is set only with unlisted.
	purges int64
	// readable is stable, unless producersErr hides how transactions ended. Readers then
	// go on until they meet it, rather than take the log for shorter than it is.
	readable     int64
	producersErr error
	// rewinds, closed and leading are the replica's.
	rewinds         int64
	closed, leading bool
}

func (p *Replica) stableView() stableView {
	p.mu.Lock()
	defer p.mu.Unlock()
	v := stableView{Offsets: p.offsets(), aborted: p.producers.aborted, producersErr: p.producersErr}
	v.rewinds, v.closed, v.leading = p.rewinds.Load(), p.closeErr != nil, p.leads()
	if v.unlisted = p.producers.unlisted; v.unlisted != (offsetRange{}) {
		v.outcomes, v.purges = p.outcomes, p.log.Compacted().Purges
	}
	v.stable = p.producers.stable(v.Offsets)
	if v.readable = v.stable; v.producersErr != nil {
		v.readable = v.HighWatermark
	}
	return v
}

// dropUndecided cuts batches short before the first whose outcome producersErr hides, and fails if that leaves none.
func (v stableView) dropUndecided(batches []byte) ([]byte, error) {
	if v.producersErr == nil {
		return batches, nil
	}
	var size int
	for b := range batch.All(batches) {
		if b.Transactional() && !b.Control() && b.BaseOffset() >= v.stable {
			break
		}
		size += len(b)
	}
	if size == 0 && len(batches) > 0 {
		return nil, v.producersErr
	}
	return batches[:size], nil
}
