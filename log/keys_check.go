package log

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log/internal/keyindex"
)

// checkKeyFile reads all of a part's file afresh.
func checkKeyFile(fsys rillog.FS, path string, progress func(bytes int) error) error {
	f, err := fsys.OpenRead(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // nothing was written
	size, err := f.Size()
	if err != nil {
		return err
	}
	run, err := keyindex.Open(f, size)
	if err != nil {
		return err
	}
	return run.Check(progress)
}

// scrubKeys has the damaged and missing parts of the index by key built again.
func (l *Log) scrubKeys(ctx context.Context, pace Pace) error {
	k, err := l.keyIndex()
	if err != nil {
		return nil // it has no such index
	}
	defer k.startUpkeep()
	if err := k.step(ctx); err != nil && ctx.Err() != nil { // this loads it; the batches have been checked already
		return err
	}
	st := k.state.Load()
	for _, p := range st.parts {
		if p.run == nil {
			continue
		}
		// The pauses come afterwards, so that the file is not held open when its segment goes.
		err := checkKeyFile(l.store.fs, l.keyPath(p.file()), func(int) error { return ctx.Err() })
		if isKeyDamage(err) {
			err = k.discard(ctx, st.rewrites, p, err)
		}
		if err != nil && !errors.Is(err, errRewritten) {
			return err
		}
		if err := pace(ctx, int(p.run.Size())); err != nil {
			return err
		}
	}
	return nil
}

// inspectKeyFiles checks a segment's part of the index by key. A file that is missing is no damage.
func (s *Inspection) inspectKeyFiles(ctx context.Context, p *inspectedSegment) error {
	for _, path := range p.keyFiles {
		err := checkKeyFile(s.fs, path, func(int) error { return ctx.Err() })
		if isKeyDamage(err) {
			p.dropKeys = true
			s.note(rillog.Damage{File: path, Problem: "the index by key fails its checksum", Harmless: true, Remedy: "remove it, to be built again"})
		} else if err != nil {
			return err
		}
	}
	return nil
}

// stageKeyRemoval stages an empty file for each of the index by key that a repair removes.
func (s *Inspection) stageKeyRemoval(p *inspectedSegment) error {
	if !p.dropKeys && !p.rewrite {
		return nil
	}
	for _, path := range p.keyFiles {
		if err := s.stageBytes(path, nil); err != nil {
			return err
		}
	}
	return nil
}

func isKeyFile(path string) bool {
	_, ok := parseKeyFile(filepath.Base(path))
	return ok
}
