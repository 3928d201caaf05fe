package watch

import (
	"context"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/internal/tree"
	"github.com/rillog/rillog/internal/hatch"
	"github.com/rillog/rillog/internal/rescue"
)

// treeHatch is for the broker, which checks and saves its coordinator.
type treeHatch = hatch.To[rescue.Tree]

// Examine is wiring for package broker, which checks the directory of a coordinator that is closed.
func Examine(ctx context.Context, fsys rillog.FS, dir string) (rescue.Survey, error) {
	return tree.Examine(ctx, fsys, dir)
}

// ReadKeys is wiring for package broker, which holds its logs against a coordinator that Examine found whole.
func ReadKeys(ctx context.Context, fsys rillog.FS, dir string, survey rescue.Survey) (rescue.Keys, error) {
	return tree.ReadKeys(ctx, fsys, dir, survey)
}
