package broker

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/archive"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/errno"
	"github.com/rillog/rillog/internal/rescue"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/replica"
)

// firstScrub is soon enough for a broker that is restarted daily.
const firstScrub = 10 * time.Minute

// keeper looks after the data directory: its size, its soundness and its backups.
type keeper struct {
	cfg      Storage
	fsys     rillog.FS
	dir      string
	logger   *slog.Logger
	store    rescue.Store
	replicas *replica.Manager
	view     *metadata.View
	// freeze is coordinator.Info.Freeze, which is nil unless the coordinator is the embedded one.
	freeze func(ctx context.Context, during func() error) (name string, data []byte, err error)
	// metadata is nil unless the coordinator has files, which are reported as in metadataDir.
	metadata    coordinator.Files
	metadataDir string
	// logs names all that the store holds.
	logs   func() []string
	budget *budget

	passes, scrubbed atomic.Int64
	mu               sync.Mutex
	// damaged holds what failed its last scrub.
	damaged map[string]bool
}

func (a *assembly) startKeeper(ctx context.Context) {
	k := &keeper{
		cfg: a.cfg.Storage.withDefaults(), fsys: a.store.FS(), dir: a.cfg.Dir, logger: a.cfg.Logger,
		store: a.store, logs: a.store.Names, replicas: a.replicas, view: a.view, damaged: map[string]bool{},
	}
	info := coordinator.Describe(a.cfg.Coordinator)
	k.freeze, k.metadata, k.metadataDir = info.Freeze, info.Files, backendName(info)
	if k.freeze != nil {
		k.metadataDir = coordinatorDir
	}
	k.budget = &budget{limit: k.cfg.BudgetBytes, minFree: k.cfg.MinFreeBytes, logger: k.logger, used: k.used,
		space: func() (int64, int64, bool) { return k.fsys.Space(k.dir) }}
	k.store.Guard(k.budget.admit, k.cfg.BudgetBytes)
	a.broker.keeper = k

	backups := archive.NewServer(ctx, a.broker.Backup)
	a.serve(api.Private(wire.KeyBackup, backups.Handle))
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var work sync.WaitGroup
	if !k.cfg.DisableScrub {
		work.Go(func() {
			for pause := min(firstScrub, k.cfg.ScrubInterval); chans.Sleep(life, pause); pause = k.cfg.ScrubInterval {
				k.scrub(life)
			}
		})
	}
	a.onClose(func(context.Context) error {
		end()
		backups.Close()
		work.Wait()
		return nil
	})
}

// used is what counts against the budget.
func (k *keeper) used() int64 {
	if k.metadata == nil {
		return k.store.Used()
	}
	return k.store.Used() + k.metadata.Used()
}

func (k *keeper) pace(ctx context.Context, bytes int) error {
	k.scrubbed.Add(int64(bytes))
	chans.Sleep(ctx, time.Duration(bytes)*time.Second/time.Duration(k.cfg.ScrubRate))
	return ctx.Err()
}

// scrub reads everything once.
func (k *keeper) scrub(ctx context.Context) {
	found := map[string]bool{}
	note := func(what string, err error) {
		switch {
		case errors.Is(err, rillog.ErrCorrupt), errno.BadSector(err):
			k.logger.Error("the scrub found damage", "in", what, "error", err)
			found[what] = true
			k.mu.Lock()
			defer k.mu.Unlock()
			k.damaged[what] = true
		case err != nil && ctx.Err() == nil && !errors.Is(err, rillog.ErrClosed):
			k.logger.Warn("the scrub could not finish", "in", what, "error", err)
			k.mu.Lock()
			defer k.mu.Unlock()
			if k.damaged[what] { // nothing has shown it to be mended
				found[what] = true
			}
		}
	}
	noteAll := func(dir string, findings []rescue.Finding) {
		for _, f := range findings {
			if what := path.Join(dir, f.Name); f.Mended {
				k.logger.Warn("the scrub found damage, and wrote the file again", "in", what, "error", f.Err)
			} else {
				note(what, f.Err)
			}
		}
	}
	held := map[string]bool{}
	for _, tp := range k.replicas.Held() {
		held[tp.String()] = true
		note(tp.String(), k.scrubPartition(ctx, tp))
	}
	for _, name := range k.logs() {
		if !held[name] {
			note(name, k.store.Scrub(ctx, name, k.pace))
		}
	}
	if k.metadata != nil {
		noteAll(k.metadataDir, k.metadata.Scrub(ctx, k.pace))
	}
	// A new directory has no identity until it joins its cluster.
	joined := k.view.Image().ClusterID != ""
	if _, data, err := readIdentity(k.fsys, k.dir); joined || data != nil || !errors.Is(err, rillog.ErrCorrupt) {
		note(identityFile, err)
	}
	noteAll("", k.store.Audit(ctx))
	if ctx.Err() == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.damaged = found
		k.passes.Add(1)
	}
}

func (k *keeper) scrubPartition(ctx context.Context, tp rillog.TopicPartition) error {
	p, err := k.replicas.Partition(tp)
	switch {
	case errors.Is(err, rillog.ErrNotLeader):
		return nil // it has gone, or is being replaced already
	case err != nil:
		return err
	}
	return p.Scrub(ctx, k.pace)
}

// storageStats is the state of the data directory.
type storageStats struct {
	// FreeBytes is -1 if it is not known, and BudgetBytes 0 if there is none.
	UsedBytes, BudgetBytes, FreeBytes int64
	// Full says that writes are refused.
	Full                       bool
	ScrubPasses, ScrubbedBytes int64
	// Damaged names the partitions and files that failed their last scrub.
	Damaged []string
}

func (k *keeper) stats() storageStats {
	g := k.budget.gauge()
	k.mu.Lock()
	defer k.mu.Unlock()
	return storageStats{
		UsedBytes: k.used(), BudgetBytes: k.cfg.BudgetBytes, FreeBytes: g.free, Full: k.budget.full(g),
		ScrubPasses: k.passes.Load(), ScrubbedBytes: k.scrubbed.Load(), Damaged: slices.Sorted(maps.Keys(k.damaged)),
	}
}
