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
func (f *Fetcher) Assign(keys []rillog.TopicPartition, committed map[rillog.TopicPartition]Stored, starts map[rillog.TopicPartition]Start) {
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
	f.reconsider()
}

// Stored is a committed offset, and the leader epoch of the record before it or -1.
type Stored struct {
	Offset int64
	Epoch  int32
}

func (f *Fetcher) resume(key rillog.TopicPartition, at Stored) {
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
			handed := c.handed.Load()
			f.forfeited = f.forfeited || c.resolved && handed != c.origin && handed != c.committed
			f.spoiled = f.spoiled || c.resolved && handed != c.clean.Load()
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

// Settle says which Shape of the view the assignment is complete for, or -1 for none.
func (f *Fetcher) Settle(shape int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settled = shape
	f.cond.Broadcast()
}

// Freeze stops the reader until Thaw, and waits for the application to put
// down the records that it holds. The reader stays stopped after an error.
func (f *Fetcher) Freeze(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.frozen = true
	f.interrupt()
	return f.await(ctx, func() bool { return !f.held })
}

// Thaw lets the reader go on.
func (f *Fetcher) Thaw() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.frozen = false
	f.cond.Broadcast()
}

// Bar stops the reader before its next record, or lets it go on. It does not wait.
func (f *Fetcher) Bar(barred bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.barred = barred
	f.interrupt()
}

// Activity is a sample of the application's progress, taken so that reading needs no clock.
type Activity struct {
	Waiting bool
	turns   uint64
	offset  int64
}

// Activity differs from an earlier sample if the application has asked for a record since.
func (f *Fetcher) Activity() Activity {
	f.mu.Lock()
	defer f.mu.Unlock()
	a := Activity{Waiting: f.waiting > 0, turns: f.turns}
	if c := f.reader.cursor; c != nil {
		a.offset = c.handed.Load()
	}
	return a
}

// AwaitDemand returns once the application has seen any report, and waits for more.
func (f *Fetcher) AwaitDemand(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.assigned = false
	return f.await(ctx, func() bool { return f.waiting > 0 && f.reported == nil })
}
