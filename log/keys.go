package log

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log/internal/keyindex"
)

// The index by key is derived from the segments, and no write waits for it. A lookup first indexes what the log
// has gained, and a goroutine does the same while nobody looks, and merges the files. Whatever
// rewrites a segment removes that part of the index, and any part that is missing is built again.

// keyIndex is one log's index by key.
type keyIndex struct {
	log     *Log
	enabled atomic.Bool
	// state is replaced, never changed, and only by the holder of updating.
	state    atomic.Pointer[keyState]
	updating chan struct{}
	// writeErr, guarded by updating, is why the last file could not be written. No other is tried before retryAt.
	writeErr error
	retryAt  time.Time
	// flushing, guarded by updating, is the part in memory that the goroutine is writing.
	flushing *keyPart
	// buildingSince, guarded by updating, is set while so much is missing that lookups wait noticeably.
	buildingSince time.Time

	// written counts the bytes that the log has taken since the goroutine was last asked for.
	written atomic.Int64
	// wanted counts the calls for the goroutine that it has yet to answer. It runs while there are any.
	wanted atomic.Int64
}

// keyState is the index at one moment.
type keyState struct {
	// rewrites is the log's count when the parts were matched with its files, or -1 before that.
	rewrites int64
	// parts are in order of offset, and may have gaps. There is none from the log's start up to end.
	parts []*keyPart
	end   int64
}

// beforeGap leaves out the parts from which a history would go on without the records between.
func (st *keyState) beforeGap() []*keyPart {
	return st.parts[:sort.Search(len(st.parts), func(i int) bool { return st.parts[i].From > st.end })]
}

// keyPart indexes some batches of one segment, in a file or else in memory.
type keyPart struct {
	keyindex.Span
	base        int64
	segmentPath string
	run         *keyindex.Run
	memory      *keyindex.Memory
	// firstPosition is where the batches of a part in memory begin.
	firstPosition int64
}

// keyIndexing is what a store's indexes by key share.
type keyIndexing struct {
	// ctx ends when the store closes, which then waits for work.
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup
	// slots bounds the goroutines at work, and so their memory.
	slots *semaphore.Weighted
	// coder has memory of its own, since a lookup's caller may hold some of the store's.
	coder *batch.Coder
	// serial names the files that are being written.
	serial atomic.Int64
}

func newKeyIndexing(ctx context.Context) *keyIndexing {
	x := &keyIndexing{slots: semaphore.NewWeighted(2)}
	x.ctx, x.stop = context.WithCancel(context.WithoutCancel(ctx))
	memory := semaphore.NewWeighted(batch.MaxSize)
	x.coder = batch.NewBoundedCoder(1, func(ctx context.Context, bytes int64) (func(), error) {
		bytes = min(bytes, batch.MaxSize)
		return func() { memory.Release(bytes) }, memory.Acquire(ctx, bytes)
	})
	return x
}

// beginIndexing keeps the store open until work.Done is called.
func (s *Store) beginIndexing() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		return rillog.ErrClosed
	}
	s.indexing.work.Add(1)
	return nil
}

// IndexKeys turns the index by key on or off. It reads nothing: the index is loaded, or built, when it is first
// needed. Turning it off removes its files. Calls must not overlap. It is wiring, and may change.
func (l *Log) IndexKeys(on bool) {
	k := l.keys.Load()
	if k == nil && on {
		k = &keyIndex{log: l, updating: make(chan struct{}, 1)}
		k.state.Store(&keyState{rewrites: -1})
		l.keys.Store(k)
	}
	if k != nil && k.enabled.Swap(on) && !on {
		k.startUpkeep()
	}
}

// StartIndexing has the index by key, if it is on, brought up to date in the background. It is wiring, and may change.
func (l *Log) StartIndexing() {
	if k := l.keys.Load(); k != nil && k.enabled.Load() {
		k.startUpkeep()
	}
}

func (l *Log) keyIndex() (*keyIndex, error) {
	if k := l.keys.Load(); k != nil && k.enabled.Load() {
		return k, nil
	}
	return nil, fmt.Errorf("%w: %s has no index by key", rillog.ErrInvalidRequest, l.name)
}

// noteWritten keeps the index from falling far behind a log in which nobody looks anything up, such as a follower's.
func (k *keyIndex) noteWritten(bytes int) {
	if k.written.Add(int64(bytes)) >= k.log.store.tuning.keyBytes/16 {
		k.written.Store(0)
		k.log.StartIndexing()
	}
}

// keyBounds is the log as it was when it was pinned.
type keyBounds struct{ rewrites, start, end int64 }

// pinKeys registers a reader, so that no segment is rewritten or removed until unpin.
func (l *Log) pinKeys(ctx context.Context) (keyBounds, error) {
	for {
		if l.store.closing.Load() {
			return keyBounds{}, rillog.ErrClosed
		}
		l.mu.Lock()
		if l.draining == nil && l.m.pendingOp == opNone {
			l.readers++
			at := keyBounds{l.rewrites, l.m.start, l.m.end()}
			l.mu.Unlock()
			return at, nil
		}
		l.mu.Unlock()
		// Whoever is changing the files has the write lock, unless an error made it give up.
		if err := l.exclusively(ctx, func() error {
			if l.m.pendingOp == opNone {
				return nil
			}
			return l.usable()
		}); err != nil {
			return keyBounds{}, err
		}
	}
}

// errRewritten says that work on the index was overtaken by a change of the segments, and must begin again.
var errRewritten = errors.New("the segments changed while they were indexed")

// pinUnchanged is pinKeys, unless segments were rewritten since that count, or the records below next were all deleted.
func (l *Log) pinUnchanged(ctx context.Context, rewrites, next int64) error {
	at, err := l.pinKeys(ctx)
	if err == nil && (at.rewrites != rewrites || next <= at.start) {
		l.unpin()
		return errRewritten
	}
	return err
}

func (k *keyIndex) lock(ctx context.Context) error {
	select {
	case k.updating <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (k *keyIndex) unlock() { <-k.updating }

// publish replaces the state. It needs updating.
func (k *keyIndex) publish(rewrites int64, parts []*keyPart) *keyState {
	st := &keyState{rewrites: rewrites, parts: parts, end: k.log.Offsets().Start}
	for len(st.parts) > 0 && st.parts[0].Next <= st.end {
		st.parts = st.parts[1:]
	}
	for _, p := range st.parts {
		if p.From > st.end {
			break
		}
		st.end = p.Next
	}
	k.state.Store(st)
	return st
}

// replace publishes new parts in the place of adjacent old ones, and reports false if those are gone. It needs updating.
func (k *keyIndex) replace(old []*keyPart, with ...*keyPart) bool {
	st := k.state.Load()
	i := slices.Index(st.parts, old[0])
	if i < 0 || !slices.Equal(st.parts[i:min(i+len(old), len(st.parts))], old) {
		return false
	}
	k.publish(st.rewrites, slices.Concat(st.parts[:i], with, st.parts[i+len(old):]))
	return true
}

// keyBytes is the size of the files of the index by key, once that is loaded.
func (l *Log) keyBytes() (total int64) {
	if k := l.keys.Load(); k != nil {
		for _, p := range k.state.Load().parts {
			if p.run != nil {
				total += p.run.Size()
			}
		}
	}
	return total
}
