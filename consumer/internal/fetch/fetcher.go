// Package fetch keeps a consumer's positions, fetches ahead of them in the
// background, and decodes what it fetched for one reader.
//
//	refreshLoop (metadata) -> cursors -> a source per broker -> queue of chunks -> Reader
package fetch

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
)

// Start is a place in a partition.
type Start struct {
	// Value is an offset if Exact, and else a timestamp as ListOffsets takes it.
	Value int64
	Exact bool
}

// The timestamps that stand for the ends of a log.
const (
	Earliest = -2
	Latest   = -1
)

// Config is complete: it has no defaults.
type Config struct {
	Topics []string
	Match  func(topic string) bool // may be nil
	// Chosen narrows Topics to these partitions, whose absence is an error.
	Chosen []rillog.TopicPartition
	// Assigned leaves the choice of partitions to Assign. Otherwise all are read.
	Assigned bool
	// Grouped makes a catch-up wait for SetAssignedLayout.
	Grouped bool
	Start   Start
	// Reset replaces a position that is out of range. Nil makes that an error.
	Reset *Start
	// ReadUncommitted reads open and aborted transactions too.
	ReadUncommitted bool
	// Rack lets leaders refer the consumer to followers there.
	Rack string
	// MaxUnfinished bounds the records that are not done. It is 0 if Track is not used.
	MaxUnfinished int

	MaxBytes, PartitionMaxBytes, MinBytes int32
	MaxWait, MetadataMaxAge               time.Duration
	Logger                                *slog.Logger
}

func (c *Config) isolation() int8 {
	if c.ReadUncommitted {
		return 0
	}
	return 1
}

// Fetcher is safe for concurrent use.
type Fetcher struct {
	client *client.Client
	cfg    Config
	reader Reader

	refreshing    chan struct{} // admits one Refresh, so that views apply in order
	needLeader    chan struct{} // tells refreshLoop that a cursor needs a leader
	listed        time.Time     // when all topics were last listed; it belongs to the Refresh under way
	layoutChanged chan struct{} // tells the group that the view's LayoutVersion has risen
	background    sync.WaitGroup

	// mu guards all below, and cond announces any change to it.
	mu       sync.Mutex
	cond     sync.Cond
	lifetime context.Context // nil before Run

	view View
	// initial has the partition counts of the first view, less deleted topics.
	initial map[string]int
	cursors map[rillog.TopicPartition]*cursor
	paused  map[rillog.TopicPartition]bool
	sources map[int32]*source

	// queue is in the order of arrival, so each partition's chunks are in order.
	queue    []chunk
	buffered int
	// ends bounds a catch-up, and is nil outside one.
	ends map[rillog.TopicPartition]end

	assigned       bool // the partitions to read are known
	assignedLayout int  // the LayoutVersion that the group's assignment is complete for, or -1
	suspended      bool // the reader must take no record
	fenced         bool // the same, because others may have the partitions
	reading        bool // between Begin and End
	held           bool // the application has records in hand
	waiting        int  // calls that wait for records or an assignment
	reads          uint64
	// unfinished counts the records of all cursors that are not done.
	unfinished int
	// Both say that a partition was revoked with records read but not committed. The
	// next read clears the first, and only Rewind the second.
	revokedUncommitted, revokedSinceRewind bool

	reported error // for the next read
	failed   error // for every read
}

// New starts nothing.
func New(c *client.Client, cfg Config) *Fetcher {
	f := &Fetcher{
		client: c, cfg: cfg, assignedLayout: -1,
		refreshing: make(chan struct{}, 1), needLeader: make(chan struct{}, 1), layoutChanged: make(chan struct{}, 1),
		cursors: map[rillog.TopicPartition]*cursor{}, paused: map[rillog.TopicPartition]bool{}, sources: map[int32]*source{},
	}
	f.cond.L = &f.mu
	f.reader.f = f
	return f
}

// Run fetches until ctx ends. It must be called before any method that does I/O.
func (f *Fetcher) Run(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lifetime = ctx
	context.AfterFunc(ctx, f.wake)
	f.background.Go(func() { f.refreshLoop(ctx) })
}

// Wait returns once Run's context has ended and nothing is left running.
func (f *Fetcher) Wait() {
	f.mu.Lock() // a source that is being started is counted before Wait begins
	f.queue, f.buffered = nil, 0
	f.mu.Unlock()
	f.background.Wait()
}

// Fail makes every read end with err. Only ErrClosed replaces an earlier failure.
func (f *Fetcher) Fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed == nil || err == rillog.ErrClosed { //nolint:errorlint // the consumer's own Close, not the connection's
		f.failed = err
	}
	f.interrupt()
}

// Report makes the next read end with err, unless an earlier report awaits it.
func (f *Fetcher) Report(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.report(err)
}

func (f *Fetcher) report(err error) {
	f.cfg.Logger.Warn("consumer has an error for its next read", "error", err)
	if f.reported == nil {
		f.reported = err
		f.interrupt()
	}
}

// takeReadError returns the failure, or else takes the report.
func (f *Fetcher) takeReadError() error {
	if f.failed != nil {
		return f.failed
	}
	err := f.reported
	f.reported = nil
	return err
}

// interrupt sends the reader back to Next before its next record.
func (f *Fetcher) interrupt() {
	f.reader.interrupted.Store(true)
	f.cond.Broadcast()
}

func (f *Fetcher) wake() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cond.Broadcast()
}

// await waits until done, which like await itself is called with mu held.
func (f *Fetcher) await(ctx context.Context, done func() bool) error {
	if done() {
		return nil
	}
	defer context.AfterFunc(ctx, f.wake)()
	for ctx.Err() == nil {
		if f.cond.Wait(); done() {
			return nil
		}
	}
	return ctx.Err()
}

// awaitAsReader is await on behalf of the application, which counts as alive meanwhile.
func (f *Fetcher) awaitAsReader(ctx context.Context, done func() bool) error {
	f.reads++
	f.waiting++
	defer func() { f.waiting-- }()
	if !f.assigned {
		f.cond.Broadcast()
	}
	return f.await(ctx, done)
}

func partitionError(key rillog.TopicPartition, err error) error {
	return fmt.Errorf("topic %q, partition %d: %w", key.Topic, key.Partition, err)
}
