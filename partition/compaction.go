package partition

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// compactionState is the log.ProducerState of one compaction.
type compactionState struct {
	p      *Replica
	view   stableView
	listed func() abortIndex
}

func (p *Replica) compactionState(view stableView) compactionState {
	return compactionState{p, view, sync.OnceValue(func() abortIndex { return view.aborted.within(view.Start, view.stable) })}
}

// Aborted need not watch for purges: the pass drops only markers that are behind the batch that it asks about.
func (l compactionState) Aborted(ctx context.Context, b []byte) (bool, error) {
	if _, aborted := l.listed().holding(b); aborted {
		return true, nil
	}
	_, aborted, err := l.p.unlistedAbort(ctx, l.view, b)
	return aborted, err
}

// Latest counts only what is committed, since a cut may take the rest.
func (l compactionState) Latest(raw []byte, followed bool) bool {
	b := batch.Batch(raw)
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	known := l.p.producers.byID[b.Producer().ID]
	if known == nil {
		return false
	}
	marked := known.marker < l.p.watermark
	if b.Control() {
		return known.marker == b.BaseOffset() || !marked && !followed
	}
	for _, s := range slices.Backward(known.recent) {
		if s.first < l.p.watermark {
			return s.first == b.BaseOffset()
		}
	}
	return !followed && b.Producer().Sequence >= 0 && (len(known.recent) > 0 || !marked)
}

func (l compactionState) Cleaned(below int64) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	// A follower may have started over since the pass, and copied aborted records again.
	l.p.producers.forgetAborts(min(below, l.p.log.Compacted().Below))
}

// Compact keeps only each key's last record, if the topic asks for that and it is due.
func (p *Replica) Compact(ctx context.Context, pass CleanupPass) error {
	cfg := p.Role().Config
	if !cfg.Compact {
		return nil
	}
	view := p.stableView()
	// A follower starts over when a tombstone goes that it has not reached, so one that is under way may finish first.
	p.mu.Lock()
	p.log.HoldTombstones(p.copying(view.stable))
	p.mu.Unlock()
	return p.checkDamage(p.log.Compact(ctx, log.Compaction{
		Now:           time.UnixMilli(pass.Now),
		TombstoneAge:  millis(cfg.DeleteRetentionMs),
		MinAge:        millis(cfg.MinCompactionLagMs),
		MaxAge:        millis(cfg.MaxCompactionLagMs),
		MinDirtyShare: cfg.MinCleanableDirtyRatio,
		Producers:     p.compactionState(view),
	}, view.stable))
}

// copying reports whether a follower is on its way through the records below an offset. It needs mu.
func (p *Replica) copying(below int64) bool {
	return slices.ContainsFunc(p.followers, func(f *SessionPartition) bool {
		return p.tracker.endOf(f.Follower.ID) < below && !slices.Contains(p.role.ISR, f.Follower.ID)
	})
}
