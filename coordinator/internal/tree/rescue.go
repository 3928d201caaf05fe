package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/rescue"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log"
)

// Examine checks the files of a tree that is closed. Damage has a remedy only
// if the tree loses nothing by it, since each transaction builds on those before.
func Examine(ctx context.Context, fsys rillog.FS, dir string) (rescue.Survey, error) {
	survey, err := log.Examine(ctx, dir, log.StoreConfig{FS: fsys})
	if err != nil {
		return nil, err
	}
	found, path := survey.Damage(), filepath.Join(dir, snapshotName)
	_, next, err := readSnapshot(vfs.OrOS(fsys), path)
	switch start, end := survey.Bounds(logName); {
	case errors.Is(err, rillog.ErrCorrupt):
		found = append(found, rillog.Damage{File: path, Problem: err.Error()})
	case err != nil:
		return nil, errors.Join(err, survey.Close())
	case survey.ID() != "" && (next < start || next > end):
		found = append(found, rillog.Damage{File: path,
			Problem: fmt.Sprintf("the snapshot is missing or ends at %d, but the log holds offsets from %d up to %d", next, start, end)})
	}
	for i := range found {
		d := &found[i]
		if d.Harmless = d.Harmless || d.First < d.Next && d.Next <= next; !d.Harmless {
			d.Remedy = ""
		}
	}
	return rescue.Amended{Survey: survey, Found: found}, nil
}

// ReadKeys loads the tree in dir, in whose survey all damage must be harmless. It writes nothing.
func ReadKeys(ctx context.Context, fsys rillog.FS, dir string, survey rescue.Survey) (rescue.Keys, error) {
	ns, next, err := readSnapshot(vfs.OrOS(fsys), filepath.Join(dir, snapshotName))
	if err == nil {
		err = survey.Values(ctx, logName, next, func(entry []byte) error { return replay(ns, bytes.Clone(entry)) })
	}
	if err != nil {
		return nil, err
	}
	return func(key string) []byte {
		if n := ns.byPath[key]; n != nil {
			return n.data
		}
		return nil
	}, nil
}

// readSnapshot gives an empty tree and 0 if there is no snapshot.
func readSnapshot(fsys rillog.FS, path string) (ns *nodes, next int64, err error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return newNodes(), 0, nil
	}
	if err != nil {
		return nil, 0, vfs.Classify(err)
	}
	return decodeSnapshot(data)
}

// holdWriter takes the writer's token, and reports how many handles are open.
func (t *Tree) holdWriter(ctx context.Context) (handles int, err error) {
	select {
	case t.writer <- struct{}{}:
	case <-t.done:
		return 0, rillog.ErrClosed
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.handles, nil
}

// encode needs the writer's token.
func (t *Tree) encode(next int64) []byte {
	t.freeze()
	defer t.thaw()
	return encodeSnapshot(t.nodes, next)
}

// Freeze implements rescue.Tree.
func (h *Handle) Freeze(ctx context.Context, during func() error) (name string, data []byte, err error) {
	t := h.tree
	handles, err := t.holdWriter(ctx)
	if err != nil {
		return "", nil, err
	}
	defer func() { <-t.writer }()
	if handles > 1 {
		return "", nil, fmt.Errorf("%w: the coordinator is shared, so the broker is one of a cluster", rillog.ErrPolicyViolation)
	}
	if err := during(); err != nil {
		return "", nil, err
	}
	return snapshotName, t.encode(0), nil
}

// Anchor implements rescue.Tree. A log that starts at 0 passes for the whole
// history, so it is moved on. This is not safe from a crash: the restore's mark is.
func (h *Handle) Anchor(ctx context.Context) error {
	t := h.tree
	if _, err := t.holdWriter(ctx); err != nil {
		return err
	}
	defer func() { <-t.writer }()
	s := t.storage
	if err := s.log.Reset(ctx, s.next+1); err != nil {
		return err
	}
	s.next++
	return s.saveSnapshot(ctx, t.encode(s.next))
}

// Used implements rescue.Tree.
func (h *Handle) Used() int64 {
	s := h.tree.storage
	return s.store.Used() + s.stored.Load()
}

// Scrub implements rescue.Tree. It keeps no pace, since changes wait for it.
func (h *Handle) Scrub(ctx context.Context, _ log.Pace) (found []rescue.Finding) {
	if f := h.tree.scrub(ctx); f.Err != nil {
		found = append(found, f)
	}
	return append(found, h.tree.storage.store.Audit(ctx)...)
}

func (t *Tree) scrub(ctx context.Context) rescue.Finding {
	if _, err := t.holdWriter(ctx); err != nil {
		return rescue.Finding{Name: logName, Err: err}
	}
	defer func() { <-t.writer }()
	s := t.storage
	if s.failed != nil {
		return rescue.Finding{Name: logName, Err: s.failed}
	}
	scrubLog := func() error {
		return s.store.Scrub(ctx, logName, func(context.Context, int) error { return nil })
	}
	f := rescue.Finding{Name: snapshotName}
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
		f.Err, f.Mended = errors.Join(f.Err, err), err == nil
	}
	return f
}
