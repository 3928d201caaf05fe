package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/partition"
)

type cleanupFunc func(*partition.Replica, context.Context, partition.CleanupPass) error

// startCleanup runs retention and compaction apart, so that a long compaction cannot delay the freeing of space.
func (m *Manager) startCleanup() {
	start := func(name string, every time.Duration, run cleanupFunc, after func()) {
		now := clock.NewCautious(clock.Of(m.store.Clock()))
		m.work.Go(func() { m.repeat(name, every, now, run, after) })
	}
	start("retention", m.cfg.RetentionCheckInterval, (*partition.Replica).ApplyRetention, m.strayReporter())
	start("compaction", m.cfg.CompactionCheckInterval, (*partition.Replica).Compact, m.endSilentSessions)
}

func (m *Manager) repeat(name string, every time.Duration, now *clock.Cautious, run cleanupFunc, after func()) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-ticker.C:
		}
		pass := partition.CleanupPass{Now: now.Now(), Removed: m.reportRemoval}
		for _, tp := range m.Held() {
			p, err := m.Partition(tp)
			if err != nil {
				continue
			}
			if err := run(p, m.ctx, pass); err != nil && !errors.Is(err, rillog.ErrClosed) {
				m.cfg.Logger.Warn(name+" failed", "partition", tp.String(), "error", err)
			}
		}
		after()
	}
}

func (m *Manager) reportRemoval(r partition.Removal) {
	m.cfg.Logger.Info(RemovalMessage, "partition", r.String(),
		"first_offset", r.From, "last_offset", r.To-1, "bytes", r.Bytes, "setting", r.Setting)
	if r.Leading && m.broker.Removed != nil {
		m.broker.Removed(r)
	}
}

// strayReporter names the logs that the cluster does not assign here. They are
// left as they are: if it is the metadata that is wrong, they are needed again.
func (m *Manager) strayReporter() func() {
	var reported []string
	return func() {
		if m.broker.View.Image().ClusterID == "" {
			return
		}
		strays, assigned := m.store.Names(), map[string]bool{}
		for _, tp := range m.Held() {
			assigned[tp.String()] = true
		}
		strays = slices.DeleteFunc(strays, func(name string) bool { return assigned[name] })
		if len(strays) > 0 && !slices.Equal(strays, reported) {
			m.cfg.Logger.Warn("logs that are not assigned to this broker are kept, and not served", "logs", len(strays), "first", strays[0])
		}
		reported = strays
	}
}

// RemovalMessage is how a Removal is logged.
const RemovalMessage = "retention removed records"
