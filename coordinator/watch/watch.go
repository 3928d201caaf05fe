// Package watch is the embedded coordinator, and a broker's default. It keeps a
// tree of znodes, as ZooKeeper does, in a directory of this process, and opens
// no socket. Its sessions have no timeout, so a suspended process loses nothing.
//
// A lone broker opens its own. To form a cluster in one process, open a tree and
// give each broker a handle from [Coordinator.Share].
package watch

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/tree"
	"github.com/rillog/rillog/coordinator/internal/watcher"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/shutdown"
)

// Config says where the coordinator keeps its tree.
type Config struct {
	// Dir is a directory for the coordinator alone, created if it is missing.
	// It holds the only copy of the cluster's metadata.
	Dir string
	// Logger receives warnings. Nil discards them.
	Logger *slog.Logger
	// FS holds Dir. Nil means the operating system's.
	FS rillog.FS
}

// Coordinator is one handle on a tree, and a [coordinator.Coordinator]. It is
// safe for concurrent use.
type Coordinator struct {
	handle *tree.Handle
	wall   clock.Wall
	logic  *watcher.Coordinator
	// network is the same for all handles on the tree.
	network *rillog.LocalNetwork
}

// Open loads the tree in cfg.Dir, or starts an empty one. It fails with
// rillog.ErrLocked, rillog.ErrCorrupt or rillog.ErrNewerFormat if the directory
// is in use, damaged or from a later version.
func Open(ctx context.Context, cfg Config) (*Coordinator, error) {
	if cfg.Dir == "" {
		return nil, fmt.Errorf("%w: the watch coordinator needs a Dir", rillog.ErrInvalidConfig)
	}
	t, err := tree.Open(ctx, tree.Config{Dir: cfg.Dir, Logger: cfg.Logger, FS: cfg.FS})
	if err != nil {
		return nil, fmt.Errorf("open the coordinator in %s: %w", cfg.Dir, err)
	}
	return newCoordinator(t.Handle(), clock.System, new(rillog.LocalNetwork)), nil
}

func newCoordinator(h *tree.Handle, wall clock.Wall, network *rillog.LocalNetwork) *Coordinator {
	return &Coordinator{network: network, handle: h, wall: wall, logic: watcher.New(h, wall)}
}

// Describe implements [coordinator.Describer].
func (c *Coordinator) Describe() coordinator.Info {
	return coordinator.Info{Name: "watch", LocalNetwork: c.network, Files: c.handle, Freeze: c.handle.Freeze}
}

// Share returns another handle on the same tree, with sessions and a Close of its own.
// Brokers that are given such handles form a cluster, and need no listeners.
func (c *Coordinator) Share() (*Coordinator, error) {
	h, err := c.handle.Share()
	if err != nil {
		return nil, err
	}
	return newCoordinator(h, c.wall, c.network), nil
}

// Expire ends this handle's sessions, as ZooKeeper would after a silence. They
// see [coordinator.ErrSessionExpired], and the handle can start new ones.
func (c *Coordinator) Expire() { c.handle.Expire() }

// Join registers a member and makes it a candidate for controller.
func (c *Coordinator) Join(ctx context.Context, m coordinator.Member) (coordinator.Session, error) {
	return c.logic.Join(ctx, m)
}

// Close ends this handle's sessions. Closing the last handle releases the directory.
//
// A ctx that was cancelled before the call gives it 5 seconds. A deadline still holds.
func (c *Coordinator) Close(ctx context.Context) error {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	return c.logic.Close(ctx)
}
