package watch

import (
	"context"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/internal/tree"
	"github.com/rillog/rillog/log"
)

// Inspect checks the directory of a coordinator that is closed, for broker.Verify. It is wiring, and may change.
func Inspect(ctx context.Context, fsys rillog.FS, dir string) (*log.Inspection, error) {
	return tree.Inspect(ctx, fsys, dir)
}

// ReadKeys loads a tree in which [Inspect] found only harmless damage, and returns a
// lookup that gives nil for a missing key. It is wiring, and may change.
func ReadKeys(ctx context.Context, fsys rillog.FS, dir string, inspection *log.Inspection) (func(key string) []byte, error) {
	return tree.ReadKeys(ctx, fsys, dir, inspection)
}

// Anchor is for a coordinator that was just opened from the file of [coordinator.Info.Freeze]. Afterwards
// the loss of that file is damage, and does not look like an empty tree. It is wiring, and may change.
func (c *Coordinator) Anchor(ctx context.Context) error { return c.handle.Anchor(ctx) }
