package disk

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/datadir"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/errno"
	"github.com/rillog/rillog/log"
)

// firstScrub is soon enough for a broker that is restarted daily.
const firstScrub = 10 * time.Minute

// scrubber reads all of a broker's files now and then, to find damage before a reader does.
type scrubber struct {
	cfg           Config
	passes, bytes atomic.Int64

	mu sync.Mutex
	// damaged holds what failed its last scrub.
	damaged map[string]bool
}

func (s *scrubber) run(ctx context.Context) {
	for pause := min(firstScrub, s.cfg.ScrubInterval); chans.Sleep(ctx, pause); pause = s.cfg.ScrubInterval {
		s.scrub(ctx)
	}
}

func (s *scrubber) damagedNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.damaged))
}

func (s *scrubber) pace(ctx context.Context, bytes int) error {
	s.bytes.Add(int64(bytes))
	chans.Sleep(ctx, time.Duration(bytes)*time.Second/time.Duration(s.cfg.ScrubRate))
	return ctx.Err()
}

// scrub reads everything once.
func (s *scrubber) scrub(ctx context.Context) {
	found := map[string]bool{}
	note := func(what string, err error) {
		switch {
		case errors.Is(err, rillog.ErrCorrupt), errno.BadSector(err):
			s.cfg.Logger.Error("the scrub found damage", "in", what, "error", err)
			found[what] = true
			s.mu.Lock()
			defer s.mu.Unlock()
			s.damaged[what] = true
		case err != nil && ctx.Err() == nil && !errors.Is(err, rillog.ErrClosed):
			s.cfg.Logger.Warn("the scrub could not finish", "in", what, "error", err)
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.damaged[what] { // nothing has shown it to be repaired
				found[what] = true
			}
		}
	}
	noteAll := func(dir string, findings []log.Finding) {
		for _, f := range findings {
			if what := path.Join(dir, f.Name); f.Repaired {
				s.cfg.Logger.Warn("the scrub found damage, and wrote the file again", "in", what, "error", f.Err)
			} else {
				note(what, f.Err)
			}
		}
	}
	held := map[string]bool{}
	for _, tp := range s.cfg.Replicas.Held() {
		held[tp.String()] = true
		note(tp.String(), s.scrubPartition(ctx, tp))
	}
	for _, name := range s.cfg.Store.Names() {
		if !held[name] {
			note(name, s.cfg.Store.Scrub(ctx, name, s.pace))
		}
	}
	if info := coordinator.Describe(s.cfg.Coordinator); info.Files != nil {
		noteAll(reportedDir(info), info.Files.Scrub(ctx, s.pace))
	}
	identity := datadir.ScrubIdentity(s.cfg.Store, s.cfg.View.Image().ClusterID != "")
	note(identity.Name, identity.Err)
	noteAll("", s.cfg.Store.ScrubStore(ctx))
	if ctx.Err() == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.damaged = found
		s.passes.Add(1)
	}
}

func (s *scrubber) scrubPartition(ctx context.Context, tp rillog.TopicPartition) error {
	p, err := s.cfg.Replicas.Partition(tp)
	switch {
	case errors.Is(err, rillog.ErrNotLeader):
		return nil // it has gone, or is being replaced already
	case err != nil:
		return err
	}
	return p.Scrub(ctx, s.pace)
}

// reportedDir is the directory in which a coordinator's damaged files are said to be, wherever they are.
func reportedDir(info coordinator.Info) string {
	if info.Name == "watch" {
		return datadir.CoordinatorDir
	}
	return cmp.Or(info.Name, "custom")
}
