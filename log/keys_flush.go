package log

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rillog/rillog/log/internal/keyindex"
)

const (
	// maxUnwrittenKeys bounds the entries in memory while no file can be written.
	maxUnwrittenKeys = 1 << 19
	keyRetryInterval = time.Second
)

// mayGrow needs updating.
func (k *keyIndex) mayGrow(p *keyPart) bool {
	t := &k.log.store.tuning
	return p.memory != nil && p != k.flushing && p.memory.Len() < t.keyEntries && p.End-p.firstPosition < t.keyBytes
}

// due lists the parts in memory that will not grow, and that nobody is writing. It needs updating.
func (k *keyIndex) due(st *keyState) (parts []*keyPart) {
	for i, p := range st.parts {
		if p.memory != nil && p != k.flushing && (!k.mayGrow(p) || i+1 < len(st.parts) && st.parts[i+1].From == p.Next) {
			parts = append(parts, p)
		}
	}
	return parts
}

// writeDue leaves one part to the goroutine, so that no lookup waits for a sync. If that has fallen behind or failed, it writes them
// itself. A failure is reported only once too much has piled up, so that lookups work on a full disk. It needs updating.
func (k *keyIndex) writeDue(ctx context.Context) error {
	st, unwritten := k.state.Load(), 0
	due := k.due(st)
	if len(due) == 1 && k.writeErr == nil {
		k.startUpkeep()
		return nil
	}
	for _, p := range due {
		if k.writeErr == nil || !time.Now().Before(k.retryAt) {
			written, err := k.writeMemory(ctx, st.rewrites, p)
			if err := k.finishFlush(ctx, st.rewrites, p, written, err); err != nil {
				return err
			}
		}
		if k.writeErr != nil {
			unwritten += p.memory.Len()
		}
	}
	if unwritten > maxUnwrittenKeys {
		return fmt.Errorf("the index by key of %s cannot be written, and is too large for memory: %w", k.log.name, k.writeErr)
	}
	return nil
}

// flush is the goroutine's. It holds no lock while it writes, so the index goes on growing.
func (k *keyIndex) flush(ctx context.Context) error {
	if err := k.lock(ctx); err != nil {
		return err
	}
	defer k.unlock()
	st := k.state.Load()
	due := k.due(st)
	if len(due) == 0 || k.writeErr != nil {
		return nil
	}
	k.flushing = due[0]
	k.unlock()
	written, err := k.writeMemory(ctx, st.rewrites, due[0])
	k.updating <- struct{}{} // whatever becomes of ctx, since install must be called
	k.flushing = nil
	return k.finishFlush(ctx, st.rewrites, due[0], written, err)
}

func (k *keyIndex) writeMemory(ctx context.Context, rewrites int64, p *keyPart) (writtenPart, error) {
	return k.writeFile(ctx, rewrites, p, func(to io.Writer, file io.ReaderAt) (*keyindex.Run, error) {
		return p.memory.Write(to, file, p.Span)
	})
}

// finishFlush takes the results of writeMemory. A failure of the disk goes to writeErr, and is not returned. It needs updating.
func (k *keyIndex) finishFlush(ctx context.Context, rewrites int64, p *keyPart, written writtenPart, err error) error {
	if err == nil {
		err = k.install(ctx, rewrites, written, []*keyPart{p})
	}
	if errors.Is(err, errRewritten) || err != nil && ctx.Err() != nil {
		return err
	}
	if err != nil && k.writeErr == nil && !k.log.store.closing.Load() {
		k.log.store.logger.Warn("cannot write the index by key; it is kept in memory meanwhile", "log", k.log.name, "error", err)
	}
	if k.writeErr, k.retryAt = err, time.Now().Add(keyRetryInterval); err == nil {
		k.startUpkeep()
	}
	return nil
}
