package tree

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
)

// Used is the size of the tree's files. It does not ask the disk.
func (h *Handle) Used() int64 {
	s := h.tree.storage
	return s.store.Used() + s.stored.Load()
}

// Scrub checks the tree's files, and rewrites damaged ones from memory. It is not paced, since changes wait for it.
func (h *Handle) Scrub(ctx context.Context, _ log.Pace) (found []log.Finding) {
	if f := h.tree.scrub(ctx); f.Err != nil {
		found = append(found, f)
	}
	return append(found, h.tree.storage.store.ScrubStore(ctx)...)
}

func (t *Tree) scrub(ctx context.Context) log.Finding {
	if _, err := t.lockWriter(ctx); err != nil {
		return log.Finding{Name: logName, Err: err}
	}
	defer func() { <-t.writer }()
	s := t.storage
	if s.failed != nil {
		return log.Finding{Name: logName, Err: s.failed}
	}
	scrubLog := func() error {
		return s.store.Scrub(ctx, logName, func(context.Context, int) error { return nil })
	}
	f := log.Finding{Name: snapshotName}
	switch _, next, err := readSnapshot(s.fsys, s.snapshot); {
	case err != nil:
		f.Err = fmt.Errorf("%s: %w", s.snapshot, err)
	case next < s.log.Offsets().Start:
		f.Err = fmt.Errorf("%w: %s is missing or too old", rillog.ErrCorrupt, s.snapshot)
	default:
		f.Name, f.Err = logName, scrubLog()
	}
	if errors.Is(f.Err, rillog.ErrCorrupt) {
		err := s.saveSnapshot(ctx, t.encode(s.next))
		if err == nil {
			err = scrubLog() // a snapshot does not remove a stray segment
		}
		f.Err, f.Repaired = errors.Join(f.Err, err), err == nil
	}
	return f
}
