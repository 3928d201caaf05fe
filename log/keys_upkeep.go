package log

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log/internal/keyindex"
)

const (
	// A merge takes from mergeLeast to mergeMost files, and gives one that is at least mergeGrowth times
	// the largest. So an entry is written a few times, and a segment has a few dozen files at most.
	mergeLeast, mergeMost = 8, 32
	mergeGrowth           = 6
)

// startUpkeep runs upkeep once more, on a goroutine that ends when there is nothing to do.
func (k *keyIndex) startUpkeep() {
	s := k.log.store
	if k.wanted.Add(1) > 1 || s.beginIndexing() != nil {
		return
	}
	go func() {
		x := s.indexing
		defer x.work.Done()
		for asked := k.wanted.Load(); asked > 0 && x.slots.Acquire(x.ctx, 1) == nil; asked = k.wanted.Add(-asked) {
			err := k.upkeep(x.ctx)
			x.slots.Release(1)
			// The next write asks again, and a lookup reports what still stands in its way.
			if err != nil && x.ctx.Err() == nil && !errors.Is(err, rillog.ErrClosed) && !errors.Is(err, rillog.ErrOffsetNotAvailable) {
				s.logger.Warn("the index by key is not up to date", "log", k.log.name, "error", err)
			}
		}
	}()
}

func (k *keyIndex) upkeep(ctx context.Context) error {
	for k.enabled.Load() {
		if _, _, err := k.pinCurrent(ctx); err != nil {
			return err
		}
		k.log.unpin()
		if err := k.flush(ctx); err != nil && !errors.Is(err, errRewritten) {
			return err
		}
		st := k.state.Load()
		inputs := k.dueForMerge(st)
		if inputs == nil {
			return nil
		}
		if err := k.merge(ctx, st.rewrites, inputs); err != nil && !errors.Is(err, errRewritten) {
			return err
		}
	}
	return k.clear(ctx)
}

// dueForMerge picks adjacent files of one segment, or nil. A segment that is sealed ends up with one.
func (k *keyIndex) dueForMerge(st *keyState) []*keyPart {
	for rest := st.parts; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[0].run != nil && rest[n].run != nil && rest[n].base == rest[0].base && rest[n].From == rest[n-1].Next {
			n++
		}
		files := rest[:n]
		rest = rest[n:]
		if alike := k.alike(files); alike != nil {
			return alike
		}
		if n > 1 && len(rest) > 0 && rest[0].base != files[0].base {
			return files[max(0, n-mergeMost):]
		}
	}
	return nil
}

// alike finds the first files of which none is a large share.
func (k *keyIndex) alike(files []*keyPart) []*keyPart {
	for first := 0; first+mergeLeast <= len(files); first++ {
		var total, largest int64
		end := 0
		for i, p := range files[first:min(first+mergeMost, len(files))] {
			size := max(p.run.Entries, int64(k.log.store.tuning.keyEntries))
			if total, largest = total+size, max(largest, size); i+1 >= mergeLeast && total >= mergeGrowth*largest {
				end = first + i + 1
			}
		}
		if end > 0 {
			return files[first:end]
		}
	}
	return nil
}

// merge holds no lock while it writes, so lookups go on with the inputs.
func (k *keyIndex) merge(ctx context.Context, rewrites int64, inputs []*keyPart) error {
	runs, merged := make([]*keyindex.Run, len(inputs)), *inputs[len(inputs)-1]
	for i, p := range inputs {
		runs[i] = p.run
	}
	merged.From = inputs[0].From
	written, err := k.writeFile(ctx, rewrites, &merged, func(to io.Writer, file io.ReaderAt) (*keyindex.Run, error) {
		return keyindex.Merge(untilDone{ctx, to}, file, runs)
	})
	if bad, ok := errors.AsType[*keyindex.InputError](err); ok && isKeyDamage(err) {
		return k.discard(ctx, rewrites, inputs[slices.Index(runs, bad.Run)], err)
	}
	if err != nil {
		return err
	}
	k.updating <- struct{}{} // whatever becomes of ctx, since install must be called
	defer k.unlock()
	return k.install(ctx, rewrites, written, inputs)
}

// untilDone is a writer that fails once ctx has ended.
type untilDone struct {
	ctx context.Context
	to  io.Writer
}

func (w untilDone) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

// clear removes an index that was turned off.
func (k *keyIndex) clear(ctx context.Context) error {
	if err := k.lock(ctx); err != nil {
		return err
	}
	defer k.unlock()
	if _, err := k.log.pinKeys(ctx); err != nil {
		return err
	}
	defer k.log.unpin()
	k.state.Store(&keyState{rewrites: -1})
	files, err := k.log.listKeyFiles()
	for _, f := range files {
		k.log.removeKeyFile(f)
	}
	return err
}
