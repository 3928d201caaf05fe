package fetch

import (
	"context"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// Assign adds partitions, at their committed offsets where they have one, or
// else at their starts. The view must be at least as new as the assignment.
func (f *Fetcher) Assign(keys []rillog.TopicPartition, committed map[rillog.TopicPartition]CommittedOffset, starts map[rillog.TopicPartition]Start) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range keys {
		if stored, ok := committed[key]; ok {
			f.resume(key, stored)
		} else if start, ok := starts[key]; ok {
			f.open(key, start)
		} else {
			f.open(key, f.startOf(key))
		}
	}
	f.assigned = true
	f.replanFetches()
}

// CommittedOffset is a committed offset, and the leader epoch of the record before it or -1.
type CommittedOffset struct {
	Offset int64
	Epoch  int32
}

func (f *Fetcher) resume(key rillog.TopicPartition, at CommittedOffset) {
	f.open(key, Start{Value: at.Offset, Exact: true})
	c := f.cursors[key]
	c.committed = at.Offset
	c.history.add(at.Epoch, at.Offset-1)
}

// Unassign takes partitions away. With none left, the fetcher awaits an assignment.
func (f *Fetcher) Unassign(keys []rillog.TopicPartition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range keys {
		if c := f.cursors[key]; c != nil {
			position := c.position.Load()
			f.revokedUncommitted = f.revokedUncommitted || c.resolved && position != c.startOffset && position != c.committed
			f.revokedSinceRewind = f.revokedSinceRewind || c.resolved && position != c.committedThrough.Load()
			f.drop(c)
		}
	}
	f.assigned = len(f.cursors) > 0
}

// Assignment lists the partitions being read, in order.
func (f *Fetcher) Assignment() []rillog.TopicPartition {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.SortedFunc(maps.Keys(f.cursors), kafka.ComparePartitions)
}

// SetAssignedLayout says for which LayoutVersion the group's assignment is complete, or -1 for none.
func (f *Fetcher) SetAssignedLayout(layoutVersion int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.assignedLayout = layoutVersion
	f.cond.Broadcast()
}

// SuspendReads stops the reader until ResumeReads, and waits until the application has
// finished the records that it holds. The reader stays stopped after an error.
func (f *Fetcher) SuspendReads(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.suspended = true
	f.interrupt()
	return f.await(ctx, func() bool { return !f.held })
}

// ResumeReads lets the reader go on.
func (f *Fetcher) ResumeReads() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.suspended = false
	f.cond.Broadcast()
}

// SetFenced stops the reader before its next record, since other members may have
// the partitions, or lets it go on. It does not wait.
func (f *Fetcher) SetFenced(fenced bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fenced = fenced
	f.interrupt()
}

// Activity is a sample of the application's progress, taken so that reading needs no clock.
type Activity struct {
	Waiting bool
	reads   uint64
	offset  int64
}

// Activity differs from an earlier sample if the application has asked for a record since.
func (f *Fetcher) Activity() Activity {
	f.mu.Lock()
	defer f.mu.Unlock()
	a := Activity{Waiting: f.waiting > 0, reads: f.reads}
	if c := f.reader.cursor; c != nil {
		a.offset = c.position.Load()
	}
	return a
}

// AwaitRead returns once the application has taken any reported error, and is waiting for records.
func (f *Fetcher) AwaitRead(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.assigned = false
	return f.await(ctx, func() bool { return f.waiting > 0 && f.reported == nil })
}
