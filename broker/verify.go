package broker

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/datadir"
)

// Verify checks every batch, index, journal and snapshot in a data directory that
// is not in use, and changes nothing. For a lone broker it also names the logs that
// the metadata does not know. The error is for a check that could not be made.
//
// It also takes a store that package log wrote alone. A Raft coordinator's directory is for raft.Verify.
func Verify(ctx context.Context, dir string) ([]rillog.Damage, error) {
	return Dir{Path: dir}.Verify(ctx)
}

// Dir names a data directory together with its file system.
type Dir struct {
	Path string
	// FS holds Path. Nil means the operating system's.
	FS rillog.FS
	// Progress, if set, hears how many bytes are done. The total may be an estimate.
	Progress func(done, total int64)
}

// Verify is the function [Verify], on d.FS.
func (d Dir) Verify(ctx context.Context) ([]rillog.Damage, error) {
	found, err := datadir.Dir(d).Verify(ctx)
	if err != nil {
		err = fmt.Errorf("verify %q: %w", d.Path, err)
	}
	return found, err
}

// Repair carries out the remedies that [Verify] names, which may give up records
// for good. It returns the damage, and the paths under which it has kept the files
// that it replaced. If any damage has no remedy it changes nothing, and fails with
// rillog.ErrCorrupt. If it is interrupted, call it again. That call may uncover damage
// that Verify could not see: it then returns only that, unmended, with rillog.ErrCorrupt.
func Repair(ctx context.Context, dir string) (found []rillog.Damage, aside []string, err error) {
	return Dir{Path: dir}.Repair(ctx)
}

// Repair is the function [Repair], on d.FS.
func (d Dir) Repair(ctx context.Context) (found []rillog.Damage, aside []string, err error) {
	found, aside, err = datadir.Dir(d).Repair(ctx)
	if err != nil {
		err = fmt.Errorf("repair %q: %w", d.Path, err)
	}
	return found, aside, err
}
