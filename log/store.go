package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log/internal/filecache"
	"github.com/rillog/rillog/log/internal/journal"
	"github.com/rillog/rillog/log/internal/monitor"
)

// Store is a directory of logs. It is safe for concurrent use.
type Store struct {
	fs      rillog.FS
	monitor *monitor.FS // the same
	dir     string
	id      string
	salt    int64
	now     func() time.Time
	wall    clock.Wall // the same
	logger  *slog.Logger
	tuning  tuning
	lock    io.Closer
	files   *filecache.Cache
	coder   *batch.Coder

	// memory has memoryBytes, for decompression.
	memory      *semaphore.Weighted
	memoryBytes int64

	// guard, if set, may refuse a write.
	guard    atomic.Pointer[WriteGuard]
	capacity atomic.Int64
	// beforeRemove is set while a Snapshot needs the segments' files.
	beforeRemove atomic.Pointer[func(path string)]
	// checkpointBytes is the size of the checkpoint's file.
	checkpointBytes atomic.Int64

	cutTails cutTails
	outlines outlines
	indexing *keyIndexing

	spare spare
	// These three belong to the committer.
	lastCommit   lastCommit
	inherited    journal.Frame
	identifiedAt time.Time
	// journalIDs holds the journal's open files, by name. It does not change.
	journalIDs map[string]vfs.FileID
	// latest is the last commit to which a log has added, or nil.
	latest atomic.Pointer[round]
	// awaitsRoom is set while a commit cannot be written for lack of space.
	awaitsRoom atomic.Bool

	// failure is permanent: after a failed sync the kernel may have dropped the
	// pages, so a later success would prove nothing.
	failure atomic.Pointer[error]
	// vanished is the file whose loss has failed the store, if any.
	vanished atomic.Pointer[string]
	closing  atomic.Bool
	// changed does what stale does, for changes that are made without the mutex.
	changed atomic.Bool

	// mu guards the fields below. It is taken before a Log's, and never held across I/O.
	mu      sync.Mutex
	logs    map[string]*Log // by name in lower case
	nextID  int64
	journal *journal.Journal
	// volume and budget are 0 if there is none. journalLimit is tuning.journalBytes, scaled to them.
	volume, budget, journalLimit int64
	// open collects the next commit; syncing is the one under way, or nil.
	open, syncing *round
	appended      int64       // bytes since the last checkpoint began
	stale         bool        // something has changed since then
	checkpointing *task       // the checkpoint that is asked for or under way, or nil
	storeScrub    *storeScrub // for the next checkpoint, or nil

	commitWanted, checkpointWanted chan struct{}
	stop                           chan struct{} // closed to end the maintainer
	stopCommits                    chan struct{}
	committer, maintainer          sync.WaitGroup
	closed                         *task
}

// Open opens or creates a store, and recovers it after a crash. It fails with
// [rillog.ErrLocked] while the directory is open elsewhere. Other files in the
// directory are left alone.
func Open(ctx context.Context, dir string, opts StoreConfig) (*Store, error) {
	return open(ctx, dir, opts, defaultTuning())
}

func open(ctx context.Context, dir string, opts StoreConfig, t tuning) (*Store, error) {
	if dir == "" || opts.MaxOpenFiles < 0 || opts.DecompressBytes < 0 {
		return nil, fmt.Errorf("%w: a store needs a directory, and MaxOpenFiles and DecompressBytes cannot be negative", rillog.ErrInvalidConfig)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	s := &Store{
		fs: vfs.OrOS(opts.FS), dir: dir, wall: clock.Of(opts.Clock), now: opts.Clock, tuning: t,
		logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		logs:   map[string]*Log{}, open: newRound(), closed: newTask(),
		commitWanted: make(chan struct{}, 1), checkpointWanted: make(chan struct{}, 1),
		stop: make(chan struct{}), stopCommits: make(chan struct{}),
	}
	s.memoryBytes = cmp.Or(opts.DecompressBytes, defaultDecompressBytes)
	s.memory, s.coder = semaphore.NewWeighted(s.memoryBytes), batch.NewBoundedCoder(1, s.ReserveMemory)
	if s.now == nil {
		s.now = time.Now
	}
	if opts.FS == nil {
		// Files are opened long after now, when the host may have changed directory.
		abs, err := filepath.Abs(dir)
		if err != nil {
			return nil, fmt.Errorf("open %s: %w", dir, vfs.Classify(err))
		}
		s.dir = abs
	}
	yielding := &filecache.Yielding{FS: s.fs, Traits: vfs.TraitsOf(s.fs)}
	s.monitor = monitor.Watch(yielding)
	s.fs = s.monitor
	s.files = filecache.New(s.fs, opts.openFiles(yielding.DescriptorLimit()), func(err error) { _ = s.fail(err) })
	yielding.Cache, s.files.Traits = s.files, yielding.Traits
	if err := s.recover(ctx); err != nil {
		_ = s.release() // the first error is the cause
		if ctx.Err() == nil {
			err = vfs.Classify(err)
		}
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	s.measureVolume()
	s.indexing = newKeyIndexing(ctx)
	s.committer.Go(s.commitLoop)
	s.maintainer.Go(s.maintain)
	return s, nil
}

// ID is a random name that the directory keeps for life.
func (s *Store) ID() string { return s.id }

// Dir is the store's directory. On the operating system's FS it is absolute.
func (s *Store) Dir() string { return s.dir }

// FS is the file system that holds Dir. It is never nil.
func (s *Store) FS() rillog.FS { return s.monitor.FS }

// Clock is the clock that the store goes by. It is never nil.
func (s *Store) Clock() func() time.Time { return s.now }

// Err is nil while the store takes writes. After a failed sync, or once its
// files have vanished, it is an [rillog.ErrStorage] until the store is opened again; reads go on.
func (s *Store) Err() error {
	if s.closing.Load() {
		return rillog.ErrClosed
	}
	return s.failed()
}

func (s *Store) failed() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) fail(cause error) error {
	// The cause is not wrapped: even if it is a full disk, making room will not help.
	err := fmt.Errorf("%w: %s takes no writes until it is opened again: %s", rillog.ErrStorage, s.dir, cause.Error())
	if s.failure.CompareAndSwap(nil, &err) {
		s.logger.Error("storage failed", "dir", s.dir, "error", cause)
	}
	return s.failed()
}

func (s *Store) syncFile(path string) error {
	_ = s.files.Sync(path) // a failure reaches s.fail
	return s.failed()
}

func (s *Store) syncDir(dir string) error {
	err := s.fs.SyncDir(dir)
	if err != nil && !vfs.IsOutOfFiles(err) { // then no sync was tried, so a later one counts
		return s.fail(err)
	}
	return err
}

// Close makes everything durable and releases the directory. If ctx ends first,
// closing goes on in the background. It may be called more than once.
//
// A ctx that was cancelled before the call gives it 5 seconds. A deadline still holds.
func (s *Store) Close(ctx context.Context) error {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	s.mu.Lock()
	first := s.closing.CompareAndSwap(false, true)
	s.mu.Unlock()
	if first {
		go func() { s.closed.finish(vfs.Classify(s.shutDown())) }()
	}
	return s.closed.wait(ctx)
}

func (s *Store) shutDown() error {
	close(s.stop)
	s.indexing.stop()
	s.indexing.work.Wait()
	s.maintainer.Wait()
	for _, l := range s.allLogs() {
		l.mu.Lock()
		if l.m.flags&flagUnsynced != 0 && !l.mayHaveLost.Load() {
			s.changed.Store(true) // the last checkpoint is the mark of a clean stop
		}
		l.mu.Unlock()
	}
	err := s.runCheckpoint()
	if errors.Is(err, rillog.ErrDiskFull) {
		err = nil // the journal holds what the segments lack
	}
	for _, l := range s.allLogs() {
		l.quiesce()
	}
	close(s.stopCommits)
	s.committer.Wait()
	if err == nil {
		err = s.journal.Shrink()
	}
	return cmp.Or(err, s.release())
}

func (s *Store) release() error {
	err := s.files.Close()
	if s.journal != nil {
		err = errors.Join(err, s.journal.Close())
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}
