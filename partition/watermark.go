package partition

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/log"
)

// Offsets are a partition's bounds. Start <= HighWatermark <= End.
type Offsets struct {
	// Start is the first offset that can be read.
	Start int64
	// HighWatermark ends the committed records, the only ones that consumers see.
	HighWatermark int64
	// End is the offset that the next record gets.
	End int64
}

// Offsets returns the partition's bounds at one moment.
func (p *Replica) Offsets() Offsets {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offsets()
}

// offsets needs mu.
func (p *Replica) offsets() Offsets { return p.boundsOf(p.log.Offsets()) }

// boundsOf keeps the high watermark within the log, which changes without mu.
func (p *Replica) boundsOf(o log.Offsets) Offsets {
	return Offsets{Start: o.Start, HighWatermark: min(max(p.watermark, o.Start), o.End), End: o.End}
}

// advanceHighWatermark is the one place where records become committed. Call it, with mu
// held, after whatever may commit some: a sync, a follower's fetch, a leader's reply, or a
// change of the ISR or the role. It returns the new bounds, and wakes no watcher.
func (p *Replica) advanceHighWatermark() Offsets {
	o := p.log.Offsets()
	committed := o.Durable
	if !p.role.Config.Durable() {
		committed = o.End
	}
	switch {
	case len(p.role.Replicas) <= 1:
	case p.tracker != nil && p.leads():
		committed = p.tracker.watermark(committed)
	default:
		committed = min(committed, p.leaderWatermark)
	}
	if committed = max(committed, o.Start); committed > p.watermark {
		if p.watermark = committed; len(p.role.Replicas) > 1 {
			p.log.SetWatermark(committed)
		}
		p.producers.dropCommitted(committed)
		p.announceWatermark()
	}
	return p.boundsOf(o)
}

// advanceAndNotify follows a change that watchers may be waiting for. It takes mu.
func (p *Replica) advanceAndNotify() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advanceHighWatermark()
	p.notify()
}

// checkWatermark refuses to go by a high watermark that may be below one that an earlier leader gave out.
func (p *Replica) checkWatermark(o Offsets) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if o.HighWatermark < p.trustedFrom {
		return fmt.Errorf("%w: the new leader of %v is waiting for its followers", rillog.ErrOffsetNotAvailable, p.name)
	}
	return nil
}

// Watch sends to wake, without blocking, at each change of the high watermark
// or the role, until Unwatch. The channel needs a buffer of one.
func (p *Replica) Watch(wake chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, wake)
}

// Unwatch undoes one Watch.
func (p *Replica) Unwatch(wake chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.watchers, wake); i >= 0 {
		p.watchers = slices.Delete(p.watchers, i, i+1)
	}
}

// notify wakes the watchers. It needs mu.
func (p *Replica) notify() {
	for _, wake := range p.watchers {
		chans.Nudge(wake)
	}
	for _, l := range p.listeners {
		l.ReplicaChanged()
	}
}
