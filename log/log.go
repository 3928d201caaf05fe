package log

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/vfs"
)

var errRemoved = fmt.Errorf("%w: the log was removed", rillog.ErrClosed)

// Log is one sequence of records, numbered by offset. It is safe for concurrent use.
type Log struct {
	store     *Store
	id        int64
	name, dir string

	// writeLock is taken to change the log, and held across I/O. Its holder
	// alone uses the fields of this group, and may read those under mu freely.
	writeLock   chans.Mutex
	loaded      bool
	savedActive bool         // recovery has set aside a copy of the last segment
	holds       []hold       // by position
	unflushed   indexEntries // of the last segment
	unsynced    int64        // records that no commit will sync yet
	flushTimer  *time.Timer  // set while flush.ms is counting

	// Guarded by the store's mutex: the log's latest commit, and its index in that.
	round      *round
	roundIndex int

	// mu is never held across I/O. Changing m, cfg or the tail also takes the write lock.
	mu  sync.Mutex
	m   manifest // its last segment is up to date, not as stored
	cfg Config
	// tail holds the last segment's bytes from tailAt on, which the journal
	// has and the file may not.
	tail       []byte
	tailAt     int64
	activePath string
	hooks      Hooks
	// stable is the prefix of the last segment that is synced in its own file.
	// The checkpoint sets it without the write lock.
	stable segment
	// Invariant: m.start <= durable <= m.end().
	durable int64
	// readers counts reads without the write lock. None starts while draining is set.
	readers  int
	draining chan struct{}
	hints    *hints
	// cuts counts truncations and resets, each of which cancels a compaction under way.
	cuts int64
	// rewrites counts those and the swaps of compaction, after each of which a position may hold another record.
	rewrites int64

	// keys is nil until the index by key is first turned on.
	keys atomic.Pointer[keyIndex]

	compacting, tombstonesHeld atomic.Bool
	// inherited says that the last segment has not been synced since it was loaded. Changing it takes the write lock.
	inherited atomic.Bool
	// watermark goes into each manifest and journal entry. It never passes the end of what they make durable.
	watermark atomic.Int64
	// mayHaveLost says that flagUnsynced is from an earlier process, and must outlive this one too.
	mayHaveLost atomic.Bool
}

// Offsets are a log's bounds. Start <= Durable <= End.
type Offsets struct {
	// Start is the first offset that can be read.
	Start int64
	// Durable is the first offset that a power cut could still take.
	Durable int64
	// End is the offset that the next record gets.
	End int64
}

// Offsets returns the log's bounds at one moment.
func (l *Log) Offsets() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Offsets{Start: l.m.start, Durable: l.durable, End: l.m.end()}
}

// Size is the number of bytes in the log's segments.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.size()
}

func (m *manifest) size() (total int64) {
	for i := range m.segments {
		total += m.segments[i].size
	}
	return total
}

// Err is nil while the log takes writes.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.m.pendingOp >= opRemove {
		return errRemoved
	}
	return l.store.Err()
}

// EpochAt is the leader epoch in which an offset was written, or -1.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return epochAt(l.m.epochs, offset)
}

// EpochEnd returns the newest leader epoch that is not above the given one, or
// -1, and the offset at which the next epoch began, or else the log's end.
func (l *Log) EpochEnd(epoch int32) (found int32, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found = -1
	for _, e := range l.m.epochs {
		if e.epoch > int64(epoch) {
			return found, e.offset
		}
		found = int32(e.epoch)
	}
	return found, l.m.end()
}

// SetHooks replaces the log's hooks.
func (l *Log) SetHooks(h Hooks) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = h
}

func (l *Log) advanceDurable(durable int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable = max(l.durable, durable)
}

func (l *Log) callSyncedHook() {
	l.mu.Lock()
	hook := l.hooks.Synced
	l.mu.Unlock()
	if hook != nil {
		hook()
	}
}

// lock takes the write lock.
func (l *Log) lock(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := l.writeLock.Lock(ctx); err != nil {
		return err
	}
	switch {
	case l.store.closing.Load():
		l.unlock()
		return rillog.ErrClosed
	case l.m.pendingOp == opRemoved:
		l.unlock()
		return errRemoved
	}
	return nil
}

func (l *Log) unlock() { l.writeLock.Unlock() }

// exclusively runs work with the write lock. Work that has begun always finishes,
// even if the caller has stopped waiting, so it never leaves a change half made.
func (l *Log) exclusively(ctx context.Context, work func() error) error {
	if err := l.lock(ctx); err != nil {
		return err
	}
	return l.runAndUnlock(work).wait(ctx)
}

// change is like exclusively, but reports ErrOutcomeUnknown if ctx ends while the work runs.
func (l *Log) change(ctx context.Context, work func() error) error {
	if err := l.lock(ctx); err != nil {
		return err
	}
	t := l.runAndUnlock(work)
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return outcomeUnknown(context.Cause(ctx))
	}
}

func (l *Log) runAndUnlock(work func() error) *task {
	t := newTask()
	go func() {
		err := vfs.Classify(work())
		l.unlock()
		t.finish(err)
	}()
	return t
}

func outcomeUnknown(cause error) error { return fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, cause) }

// quiesce waits out the work that began before the store closed.
func (l *Log) quiesce() {
	_ = l.writeLock.Lock(context.Background())
	defer l.unlock()
	l.stopFlushTimer()
}
