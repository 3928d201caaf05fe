// Package problem watches for what keeps a broker from serving. It logs each
// cause once with its remedy, and again when it ends.
package problem

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/logsum"
)

const (
	pollInterval = 2 * time.Second
	// gracePeriod is how long a cause must last. An election or a restart is over sooner.
	gracePeriod = 4 * time.Second
)

// Problem has the fields of broker.Problem, which describes them.
type Problem struct {
	Kind          string
	Cause, Remedy string
	Since         time.Time
}

// finding is a cause at one poll.
type finding struct {
	kind *kind
	// subject tells causes of one kind apart.
	subject string
	cause   string
}

type findingKey struct{ kind, subject string }

type tracked struct {
	finding
	since  time.Time
	logged bool
}

// tracker follows the findings of one goroutine's checks.
type tracker struct {
	logger *slog.Logger

	mu      sync.Mutex
	current map[findingKey]tracked
}

// update takes all that a poll has found. Problems of the kinds that it could not look for
// have not ended, and stay as they were logged. Only the tracker's goroutine calls it.
func (t *tracker) update(now time.Time, found []finding, unknown []*kind) {
	next := make(map[findingKey]tracked, len(found))
	for _, f := range found {
		key := findingKey{f.kind.name, f.subject}
		p, known := t.current[key]
		if p.finding = f; !known {
			p.since = now
		}
		if !p.logged && now.Sub(p.since) >= gracePeriod {
			p.logged = true
			t.logger.Error(f.kind.summary, "problem", f.kind.name, "cause", f.cause, "remedy", f.kind.remedy)
		}
		next[key] = p
	}
	for key, p := range t.current {
		switch _, lasts := next[key]; {
		case lasts || !p.logged:
		case slices.Contains(unknown, p.kind):
			next[key] = p
		default:
			// A warning, so that a log which shows the problem shows its end.
			t.logger.Warn("a problem has ended", "problem", p.kind.name, "cause", p.cause, "lasted", now.Sub(p.since).Round(time.Second))
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = next
}

func (t *tracker) problems() (all []Problem) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for p := range maps.Values(t.current) {
		if p.logged {
			all = append(all, Problem{p.kind.name, p.cause, p.kind.remedy, p.since})
		}
	}
	return all
}

// Monitor is safe for concurrent use.
type Monitor struct {
	// The checks of files can hang with the disk, so they have a goroutine apart from those that would report that.
	state, files tracker
	stop         context.CancelFunc
	work         sync.WaitGroup
}

// Start begins to watch a broker. It takes only values from ctx.
func Start(ctx context.Context, cfg Config) *Monitor {
	m := &Monitor{state: tracker{logger: cfg.Logger}, files: tracker{logger: cfg.Logger}}
	ctx, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	state, files := stateChecks{Config: cfg}, fileChecks{Config: cfg}
	m.work.Go(func() {
		for chans.Tick(ctx, pollInterval) {
			found, unknown := state.run()
			m.state.update(time.Now(), found, unknown)
			logsum.Flush(ctx, cfg.Logger, false)
		}
	})
	m.work.Go(func() {
		for chans.Tick(ctx, pollInterval) {
			found := files.run(ctx)
			m.files.update(time.Now(), found, nil)
		}
	})
	return m
}

// Problems lists those that have been logged and have not ended, by kind.
func (m *Monitor) Problems() []Problem {
	all := append(m.state.problems(), m.files.problems()...)
	slices.SortFunc(all, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Cause, b.Cause)) })
	return all
}

// Close ends the checks, and waits for them.
func (m *Monitor) Close(context.Context) error {
	m.stop()
	m.work.Wait()
	return nil
}
