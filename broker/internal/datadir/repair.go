package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log"
)

// Repair carries out the remedies that Verify names. It returns the damage, and the files that it set aside.
func (d Dir) Repair(ctx context.Context) (found []rillog.Damage, aside []string, err error) {
	in, err := d.inspect(ctx)
	if err != nil {
		return nil, nil, err
	}
	found = in.damage
	aside, err = in.repair(ctx)
	if err = errors.Join(err, in.close()); err == nil && in.partial() {
		found, err = log.Reverify(ctx, found, d.Verify)
	}
	return found, aside, err
}

func (in *inspection) repair(ctx context.Context) (aside []string, err error) {
	if i := slices.IndexFunc(in.damage, func(d rillog.Damage) bool { return d.Remedy == "" }); i >= 0 {
		advice := "restore a backup"
		if !in.onlyCopy {
			advice = "a broker in a cluster copies its data back from the others"
		}
		return nil, fmt.Errorf("%w: there is no remedy here for %v; %s", rillog.ErrCorrupt, in.damage[i], advice)
	}
	for _, step := range []func(context.Context) ([]string, error){in.logs.Repair, in.repairTree, in.setUnknownAside, in.setIdentityAside} {
		moved, err := step(ctx)
		if aside = append(aside, moved...); err != nil {
			return aside, err
		}
	}
	return aside, nil
}

func (in *inspection) repairTree(ctx context.Context) (aside []string, err error) {
	if in.tree == nil {
		return nil, nil
	}
	return in.tree.Repair(ctx)
}

func (in *inspection) setUnknownAside(ctx context.Context) (aside []string, err error) {
	if len(in.unknown) == 0 {
		return nil, nil
	}
	// The store must be unlocked to be opened. The tree's lock still keeps a broker from starting.
	if err := in.logs.Close(); err != nil {
		return nil, err
	}
	store, err := log.Open(ctx, in.dir.Path, log.StoreConfig{FS: in.dir.FS})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.Close(ctx)) }()
	for _, name := range in.unknown {
		path, err := store.SetAside(ctx, name)
		if err != nil {
			return aside, fmt.Errorf("set %s aside: %w", name, err)
		}
		if path != "" {
			aside = append(aside, path)
		}
	}
	return aside, nil
}

func (in *inspection) setIdentityAside(context.Context) (aside []string, err error) {
	if in.badIdentity == "" {
		return nil, nil
	}
	moved, err := vfs.SetAside(in.fsys, in.badIdentity)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, vfs.Classify(err)
	}
	return []string{moved}, nil
}
